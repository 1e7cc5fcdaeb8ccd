use super::{Binding, ConfigMapCopy, CopyOptions, Object, SecretCopy, Subject};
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
    /// The bindings with this name and role, and of their subjects these, until its expiry.
    Binding(Binding),
    /// The copies with this name and source.
    Secret(SecretCopy),
    /// The copies of ConfigMaps with this name.
    ConfigMap(ConfigMapCopy),
    /// The objects with this kind and name, as they are.
    Object(Object),
}

impl Kept {
    /// Stands for a text that could not be computed. See [`Self::computed`].
    pub const UNKNOWN: &str = "\0";

    /// The part that stays whatever failed: an account's labels, pull secrets and automount, and
    /// an object, which may be a guardrail.
    pub fn harmless(self) -> Option<Self> {
        match self {
            Self::Fields(mut account) => {
                account.annotations.clear();
                account.roles.clear();
                Some(Self::Fields(account))
            }
            Self::Object(object) => {
                Some(Self::Object(Object::new(object.api_version, object.kind, object.name)))
            }
            _ => None,
        }
    }

    /// The part that gives access, without each annotation, role, subject and copy that has
    /// [`Self::UNKNOWN`] in it.
    pub fn computed(self) -> Option<Self> {
        match self {
            Self::Fields(account) | Self::Values(account) => {
                computed_account(account).map(Self::Values)
            }
            Self::Binding(binding) => computed_binding(binding).map(Self::Binding),
            Self::Secret(copy) if is_exact_copy(&copy.name, &copy.source, &copy.options) => {
                Some(Self::Secret(copy))
            }
            Self::ConfigMap(copy) if is_exact_copy(&copy.name, &copy.source, &copy.options) => {
                Some(Self::ConfigMap(copy))
            }
            Self::Secret(_) | Self::ConfigMap(_) | Self::Object(_) | Self::Everything => None,
        }
    }
}

/// The annotations and roles that are known in full. `None` if there are none.
fn computed_account(account: Account) -> Option<Account> {
    let mut kept = Account::amend(account.name);
    kept.annotations = account.annotations;
    kept.annotations.retain(|_, value| !value.contains(Kept::UNKNOWN));
    kept.roles = account.roles;
    kept.roles.retain(is_exact_role);
    let is_empty = kept.annotations.is_empty() && kept.roles.is_empty();
    if is_empty || !is_exact(&kept.name) {
        return None;
    }
    Some(kept)
}

/// The binding with the subjects that are known in full. `None` if there are none.
fn computed_binding(binding: Binding) -> Option<Binding> {
    if !is_exact(&binding.name) || !is_exact_role(&binding.role) {
        return None;
    }
    let mut kept = Binding::new(binding.name, binding.role);
    kept.expires_at = binding.expires_at;
    kept.subjects = binding.subjects;
    kept.subjects.retain(is_exact_subject);
    if kept.subjects.is_empty() {
        return None;
    }
    Some(kept)
}

/// Whether a name is known in full. One with a wildcard would keep more than was computed.
fn is_exact(name: &str) -> bool {
    !name.contains(Kept::UNKNOWN) && !name.contains(Glob::WILDCARDS)
}

/// A copy is kept whole, so every part of it has to be known.
fn is_exact_copy(name: &str, source: &str, options: &CopyOptions) -> bool {
    let keys = options.keys.iter().flatten();
    let mut texts = keys.chain(options.labels.values()).chain(options.annotations.values());
    is_exact(name) && is_exact(source) && !texts.any(|text| text.contains(Kept::UNKNOWN))
}

fn is_exact_role(role: &Role) -> bool {
    match role {
        Role::ClusterRole(name) | Role::Role(name) => is_exact(name),
    }
}

fn is_exact_subject(subject: &Subject) -> bool {
    match subject {
        Subject::User(name) | Subject::Group(name) => is_exact(name),
        Subject::Account { namespace: None, name } => is_exact(name),
        Subject::Account { namespace: Some(namespace), name } => {
            is_exact(namespace) && is_exact(name)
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

impl From<ConfigMapCopy> for Kept {
    fn from(copy: ConfigMapCopy) -> Self {
        Self::ConfigMap(copy)
    }
}

impl From<Object> for Kept {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}
