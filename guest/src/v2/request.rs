use crate::{Namespace, StringMap};
use std::collections::BTreeSet;

/// All that a policy is told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The namespace being decided on.
    pub namespace: Namespace,
    /// The accounts that others created there, sorted by name.
    pub existing: Vec<ExistingAccount>,
    /// Set only for a policy that takes its accounts [batched](AccountInput::Batched).
    pub batch: Option<Batch>,
    /// Past these the call fails.
    pub limits: Limits,
    /// Whether someone wants to know [how each rule came out](super::RuleResult).
    pub explain: bool,
}

impl Request {
    /// A request for a test, with the controller's default limits.
    pub fn new(namespace: Namespace) -> Self {
        let limits =
            Limits { fuel: 400_000_000, memory: 128 << 20, decision_size: 4 << 20, accounts: 1000 };
        Self { namespace, existing: Vec::new(), batch: None, limits, explain: false }
    }

    /// Whether what this call wants of an account counts. A policy may skip the others.
    pub fn covers(&self, account: &str) -> bool {
        let Some(batch) = &self.batch else { return true };
        if account < batch.start.as_str() {
            return false;
        }
        match &batch.end {
            Some(end) => account < end.as_str(),
            None => true,
        }
    }

    /// Whether this call's scope, bindings and copies count. A policy may otherwise skip them.
    pub fn covers_namespace(&self) -> bool {
        self.batch.as_ref().is_none_or(|batch| batch.start.is_empty())
    }
}

/// An account that someone else created, as it would be without sakeeper's changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExistingAccount {
    /// Its name.
    pub name: String,
    /// Its labels. Whoever may edit the account chooses them.
    pub labels: StringMap,
    /// Its annotations. Whoever may edit the account chooses them.
    pub annotations: StringMap,
    /// Its own pull secrets, if [`Inputs::account_fields`] asks for them.
    pub image_pull_secrets: Vec<String>,
    /// Its own `automountServiceAccountToken`, likewise.
    pub automount_token: Option<bool>,
}

impl ExistingAccount {
    /// An account with only a name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// The range of account names that a call answers for. See [`Request::covers`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Inclusive. It is empty in the first batch.
    pub(crate) start: String,
    /// Exclusive. The last batch has none.
    pub(crate) end: Option<String>,
}

/// What one call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// About so many wasm instructions.
    pub fuel: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// Bytes in the decision.
    pub decision_size: u64,
    /// Accounts to create in the namespace.
    pub accounts: u32,
}

/// Keys of labels or annotations. `None`: all of them.
pub type Keys = Option<BTreeSet<String>>;

/// What a policy reads. It is given no more, so nothing else that a tenant writes can exhaust its
/// limits. The default is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// Which of the namespace's labels.
    pub namespace_labels: Keys,
    /// Which of its annotations.
    pub namespace_annotations: Keys,
    /// Whether it reads accounts, and how.
    pub accounts: AccountInput,
    /// Which of an account's labels.
    pub account_labels: Keys,
    /// Which of its annotations.
    pub account_annotations: Keys,
    /// Whether it reads an account's pull secrets and `automountServiceAccountToken`.
    pub account_fields: bool,
}

impl Inputs {
    /// The whole namespace, and no account.
    pub fn namespace_only() -> Self {
        Self { accounts: AccountInput::Unread, ..Self::default() }
    }
}

/// How a policy is given the accounts that exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccountInput {
    /// Not at all.
    Unread,
    /// All in one call, so that very many or very large ones can fail it.
    #[default]
    Together,
    /// Over several calls where they are many or large. Choose this if what is wanted of one
    /// account depends on no other, and nothing else depends on any.
    Batched,
}
