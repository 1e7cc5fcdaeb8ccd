/// A copy of a Secret that a policy wants. It needs the controller's `--allow-secret`.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// assert_eq!(SecretCopy::of("infra/registry").name, "registry");
/// assert_eq!(SecretCopy::of("infra/registry").named("pull").name, "pull");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretCopy {
    /// The copy's name.
    pub name: String,
    /// `NAMESPACE/NAME`.
    pub source: String,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

impl SecretCopy {
    /// A copy of `NAMESPACE/NAME`, under the same name.
    pub fn of(source: impl Into<String>) -> Self {
        let source = source.into();
        let name = source.rsplit('/').next().unwrap_or_default().to_owned();
        Self { name, source, reason: String::new() }
    }

    /// Gives the copy another name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Says why the copy is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }
}
