/// How one of a policy's rules came out in a namespace. `sakeeper explain` shows it, and `plan`
/// warns of a rule that applies nowhere. Report these when
/// [`Request::explain`](super::Request) is set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleResult {
    /// The same in every namespace.
    pub name: String,
    /// The condition that failed. `None`: the rule applies.
    pub unmet: Option<String>,
    /// Why parts of a rule that applies want nothing.
    pub remarks: Vec<String>,
    /// Whether it is fine for the rule to apply nowhere.
    pub optional: bool,
}

impl RuleResult {
    /// A rule that applies, unless a condition is `unmet`.
    pub fn new(name: impl Into<String>, unmet: Option<String>) -> Self {
        Self { name: name.into(), unmet, remarks: Vec::new(), optional: false }
    }
}
