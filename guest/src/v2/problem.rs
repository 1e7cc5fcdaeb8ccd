use super::{Binding, SecretCopy};
use crate::Account;

/// Something that could not be decided. While there is one, no account is deleted in the
/// namespace and what it keeps stays. All else that the decision leaves out is withdrawn.
///
/// Say what to keep by what you would have wanted, with `*` for the parts that you do not know:
///
/// ```
/// # use sakeeper_guest::v2::*;
/// let problem = Problem::new("the namespace has no team label")
///     .keeping(Account::new("app").annotation("owner", "*"))
///     .keeping(Binding::to_cluster_role("*-edit", "edit").group("oidc:*"));
/// assert_eq!(problem.keeps.len(), 2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The namespace's tenants see it as an Event.
    pub message: String,
    /// What stays, if it is there.
    pub keeps: Vec<Kept>,
}

/// What a problem keeps. Names and keys are [patterns](crate::Glob), and values do not matter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kept {
    /// All that the policy has made in the namespace. A tenant who can cause such a problem can
    /// stop every revocation there.
    Everything,
    /// The keys, pull secrets, automount and roles that this sets, on the accounts that it names.
    Fields(Account),
    /// The bindings with this name and role, and of their subjects these.
    Binding(Binding),
    /// The copies with this name and source.
    Secret(SecretCopy),
}

impl Problem {
    /// A problem that keeps nothing yet.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), keeps: Vec::new() }
    }

    /// Adds to what it keeps.
    pub fn keeping(mut self, kept: impl Into<Kept>) -> Self {
        self.keeps.push(kept.into());
        self
    }
}

impl From<Account> for Kept {
    fn from(account: Account) -> Self {
        Self::Fields(account)
    }
}

impl From<Binding> for Kept {
    fn from(binding: Binding) -> Self {
        Self::Binding(binding)
    }
}

impl From<SecretCopy> for Kept {
    fn from(copy: SecretCopy) -> Self {
        Self::Secret(copy)
    }
}
