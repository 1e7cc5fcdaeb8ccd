//! What a plan has to tell people, beside its changes.

use super::text::printable;
use super::{ObjectId, PolicyName};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Reason {
    PolicyFailed,
    PolicyProblem,
    /// A policy of the same priority wins, or one of another controller.
    Conflict,
    BindingConflict,
    SecretConflict,
    ObjectConflict,
    /// The cluster does not serve a wanted object's kind, or we cannot watch it.
    ResourceUnavailable,
    WriteFailed,
    Fight,
    /// A policy of a higher priority wins, which is what priorities are for. Only `explain` tells it.
    Overridden,
    /// The namespace is in `--protected-namespaces`. Only `explain` tells it.
    Protected,
    RemovalHeld,
    AccountKept,
    /// Something of ours stays, though it is not wanted.
    Leftover,
    /// A source cannot be copied. That is no namespace's fault, so it is told once for all.
    SourceMissing,
    /// A wanted binding's role does not exist. Only commands look, since a controller reads no roles.
    RoleMissing,
    /// A policy still asks for a binding whose time is over. Only `plan` tells it.
    Expired,
}

impl Reason {
    /// Whether someone else's object has a name that we need.
    pub fn is_name_taken(self) -> bool {
        matches!(self, Self::BindingConflict | Self::SecretConflict | Self::ObjectConflict)
    }

    /// Whether it is just as the operator has set things up, so that only `explain` tells it.
    pub fn is_by_design(self) -> bool {
        matches!(self, Self::Overridden | Self::Protected)
    }

    /// Whether the namespace lacks something that it should have.
    pub fn is_failure(self) -> bool {
        !matches!(
            self,
            Self::Overridden
                | Self::Protected
                | Self::RemovalHeld
                | Self::AccountKept
                | Self::Leftover
                | Self::SourceMissing
                | Self::RoleMissing
                | Self::Expired
        )
    }
}

/// Something to tell people about a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Note {
    pub reason: Reason,
    pub message: String,
    /// Whom it concerns, where there are several policies. If it is empty, it concerns them all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyName>,
    /// The object that could not be written.
    #[serde(skip)]
    pub object: Option<Box<ObjectId>>,
}

impl Note {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self {
            reason,
            message: printable(&message.to_string()),
            policies: Vec::new(),
            object: None,
        }
    }

    /// The same note as one that concerns these policies, with their names before its message.
    pub fn of(self, policies: &[PolicyName]) -> Self {
        let message = match policies {
            [] => self.message,
            _ => printable(&format!("policy {}: {}", policies.join(", "), self.message)),
        };
        Self { message, policies: policies.to_vec(), ..self }
    }

    pub fn concerns(&self, policy: &str) -> bool {
        self.policies.is_empty() || self.names(policy)
    }

    pub fn names(&self, policy: &str) -> bool {
        self.policies.iter().any(|name| **name == *policy)
    }

    /// The reverse of [`Self::of`].
    pub fn without_names(&self) -> Self {
        let names = printable(&format!("policy {}: ", self.policies.join(", ")));
        let message = self.message.strip_prefix(&names).unwrap_or(&self.message).to_owned();
        Self { message, policies: Vec::new(), ..self.clone() }
    }
}
