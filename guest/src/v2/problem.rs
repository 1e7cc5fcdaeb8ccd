use super::{Binding, SecretCopy, Subject};
use crate::{Account, Glob, Role};

/// Something that could not be decided. While there is one, no account is deleted in the
/// namespace and what it keeps stays. All else that the decision leaves out is withdrawn.
///
/// Say what to keep by what you would have wanted, with `*` for the parts that you do not know. A
/// tenant who can cause the problem can keep all of that, so keep no access by a pattern:
///
/// ```
/// # use sakeeper_guest::v2::*;
/// let problem = Problem::new("the namespace has no team label")
///     .keeping(Account::new("app").pull_secret("registry-*"))
///     .keeping(Binding::to_cluster_role("team", "edit").group("oidc:on-call"));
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
    /// The roles that this sets, and its annotations for as long as they have these values.
    Values(Account),
    /// The bindings with this name and role, and of their subjects these.
    Binding(Binding),
    /// The copies with this name and source.
    Secret(SecretCopy),
}

impl Kept {
    /// Stands for a text that could not be computed. See [`Self::computed`].
    pub const UNKNOWN: &str = "\0";

    /// The part that gives nobody access: an account's labels, pull secrets and automount.
    pub fn harmless(self) -> Option<Self> {
        let Self::Fields(mut account) = self else { return None };
        account.annotations.clear();
        account.roles.clear();
        Some(Self::Fields(account))
    }

    /// The rest, less each annotation, role, subject and copy that has [`Self::UNKNOWN`] in it.
    pub fn computed(self) -> Option<Self> {
        // A wildcard in a name would keep more than was computed.
        let is_exact =
            |name: &String| !name.contains(Self::UNKNOWN) && !name.contains(Glob::WILDCARDS);
        let is_exact_role = |(Role::ClusterRole(name) | Role::Role(name)): &Role| is_exact(name);
        match self {
            Self::Fields(account) | Self::Values(account) => {
                let mut kept = Account::amend(account.name);
                kept.annotations = account.annotations;
                kept.annotations.retain(|_, value| !value.contains(Self::UNKNOWN));
                kept.roles = account.roles.into_iter().filter(is_exact_role).collect();
                let has_any = !kept.annotations.is_empty() || !kept.roles.is_empty();
                (has_any && is_exact(&kept.name)).then_some(Self::Values(kept))
            }
            Self::Binding(binding) => {
                let mut kept = Binding::new(binding.name, binding.role);
                kept.subjects = binding.subjects;
                kept.subjects.retain(|subject| match subject {
                    Subject::User(name) | Subject::Group(name) => is_exact(name),
                    Subject::Account { namespace, name } => {
                        namespace.iter().chain([name]).all(is_exact)
                    }
                });
                let is_known = is_exact(&kept.name) && is_exact_role(&kept.role);
                (is_known && !kept.subjects.is_empty()).then_some(Self::Binding(kept))
            }
            Self::Secret(copy) => {
                (is_exact(&copy.name) && is_exact(&copy.source)).then_some(Self::Secret(copy))
            }
            Self::Everything => None,
        }
    }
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
