use super::{Role, Subject};

/// What the flags let a policy reach.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// The only namespaces to watch. Empty: all.
    pub namespaces: Vec<String>,
    pub roles: Vec<Role>,
    /// Patterns.
    pub subjects: Vec<Subject>,
    /// Whether to watch RoleBindings even with no role to bind, so as to delete ours.
    pub revoke_bindings: bool,
    /// Whether an empty list allows everything, as it does for commands that write nothing.
    pub lenient: bool,
}

impl Grants {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|listed| listed == namespace)
    }

    pub fn allows(&self, role: &Role) -> bool {
        self.roles.contains(role) || (self.lenient && self.roles.is_empty())
    }

    pub fn allows_subject(&self, subject: &Subject, namespace: &str) -> bool {
        subject.is_account_of(namespace)
            || self.subjects.iter().any(|grant| grant.permits(subject))
            || (self.lenient && self.subjects.is_empty())
    }
}
