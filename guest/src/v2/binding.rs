use crate::merge::join_reasons;
use crate::{Role, StringMap, Time};

/// Whom a binding grants its role to. All but the namespace's own accounts need the controller's
/// `--allow-subject`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Subject {
    /// A user.
    User(String),
    /// A group.
    Group(String),
    /// A ServiceAccount.
    Account {
        /// `None`: the namespace that is being decided on.
        namespace: Option<String>,
        /// Its name.
        name: String,
    },
}

/// A RoleBinding that a policy wants.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// let binding = Binding::to_cluster_role("team-edit", "edit")
///     .group("oidc:web")
///     .account("ci")
///     .account_in("argocd", "controller");
/// assert_eq!(binding.subjects.len(), 3);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// Its name.
    pub name: String,
    /// The role that it grants.
    pub role: Role,
    /// With none, it is not created.
    pub subjects: Vec<Subject>,
    /// Labels to set.
    pub labels: StringMap,
    /// Annotations to set.
    pub annotations: StringMap,
    /// From then on it is not wanted, and no problem keeps it.
    pub expires_at: Option<Time>,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

impl Binding {
    /// A binding with no subjects yet.
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            subjects: Vec::new(),
            labels: StringMap::new(),
            annotations: StringMap::new(),
            expires_at: None,
            reason: String::new(),
        }
    }

    /// A binding that grants a ClusterRole, within the namespace.
    pub fn to_cluster_role(name: impl Into<String>, role: impl Into<String>) -> Self {
        Self::new(name, Role::ClusterRole(role.into()))
    }

    /// A binding that grants a Role of the namespace.
    pub fn to_role(name: impl Into<String>, role: impl Into<String>) -> Self {
        Self::new(name, Role::Role(role.into()))
    }

    /// Adds a subject.
    pub fn subject(mut self, subject: Subject) -> Self {
        self.subjects.push(subject);
        self
    }

    /// Adds a user.
    pub fn user(self, name: impl Into<String>) -> Self {
        self.subject(Subject::User(name.into()))
    }

    /// Adds a group.
    pub fn group(self, name: impl Into<String>) -> Self {
        self.subject(Subject::Group(name.into()))
    }

    /// Adds an account of the namespace.
    pub fn account(self, name: impl Into<String>) -> Self {
        self.subject(Subject::Account { namespace: None, name: name.into() })
    }

    /// Adds an account of another namespace.
    pub fn account_in(self, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        self.subject(Subject::Account { namespace: Some(namespace.into()), name: name.into() })
    }

    /// Sets a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Ends the binding at this time.
    pub fn expires_at(mut self, time: Time) -> Self {
        self.expires_at = Some(time);
        self
    }

    /// Says why the binding is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }

    /// Merges a later binding of the same name into this one. If it has another role it replaces
    /// this one, so that no subject gets a role that was meant for others. The earlier of two
    /// expiries counts, so that no subject outlasts its own.
    pub fn merge(&mut self, later: Self) {
        if later.role != self.role {
            *self = later;
            return;
        }
        self.expires_at = self.expires_at.into_iter().chain(later.expires_at).min();
        self.subjects.extend(later.subjects);
        self.labels.extend(later.labels);
        self.annotations.extend(later.annotations);
        join_reasons(&mut self.reason, &later.reason);
    }
}
