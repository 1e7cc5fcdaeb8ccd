/// How a command that ran to its end came out. The number is the exit code.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Clean = 0,
    /// Changes to make, failing tests, or a refused policy.
    Findings = 1,
    Error = 2,
}

impl Exit {
    pub fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Clean }
    }
}
