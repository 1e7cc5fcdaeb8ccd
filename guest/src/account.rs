use crate::StringMap;
use crate::merge::{join_reasons, merge_by_name};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A role to bind to an account. The controller binds only those named by `--allow-role`.
///
/// In settings it is written `{clusterRole: edit}` or `{role: releaser}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role<Name = String> {
    /// A ClusterRole, granted in the account's namespace only.
    ClusterRole(Name),
    /// A Role in the account's namespace.
    Role(Name),
}

/// An account that a policy wants.
///
/// ```
/// # use sakeeper_guest::Account;
/// let account = Account::new("deployer")
///     .label("team", "web")
///     .pull_secret("registry")
///     .automount_token(false)
///     .cluster_role("edit")
///     .because("the namespace has ci=true");
/// assert!(account.create);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// Its name.
    pub name: String,
    /// Whether to create it, or only to amend it if it is there.
    pub create: bool,
    /// Labels to set.
    pub labels: StringMap,
    /// Annotations to set.
    pub annotations: StringMap,
    /// Pull secrets to add.
    pub image_pull_secrets: Vec<String>,
    /// `automountServiceAccountToken`; `None` leaves it alone.
    pub automount_token: Option<bool>,
    /// Roles to bind to it.
    pub roles: Vec<Role>,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

impl Account {
    /// An account that is created if it is missing.
    pub fn new(name: impl Into<String>) -> Self {
        Self { create: true, ..Self::amend(name) }
    }

    /// Fields for an account if it is there; it is never created.
    pub fn amend(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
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

    /// Adds a pull secret, once.
    pub fn pull_secret(mut self, name: impl Into<String>) -> Self {
        push_if_missing(&mut self.image_pull_secrets, name.into());
        self
    }

    /// Sets `automountServiceAccountToken`.
    pub fn automount_token(mut self, automount: bool) -> Self {
        self.automount_token = Some(automount);
        self
    }

    /// Binds a ClusterRole, within the account's namespace.
    pub fn cluster_role(mut self, name: impl Into<String>) -> Self {
        push_if_missing(&mut self.roles, Role::ClusterRole(name.into()));
        self
    }

    /// Binds a Role of the account's namespace.
    pub fn role(mut self, name: impl Into<String>) -> Self {
        push_if_missing(&mut self.roles, Role::Role(name.into()));
        self
    }

    /// Says why the account is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }

    /// Merges a later account of the same name into this one: lists and reasons are joined,
    /// and the later scalar wins.
    pub fn merge(&mut self, later: Self) {
        self.append(later);
        self.remove_duplicates();
    }

    /// Removes duplicates only at the end, so that merging many accounts into one stays cheap.
    pub(crate) fn merge_all(accounts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = merge_by_name(accounts, |account| &account.name, Self::append);
        for account in &mut merged {
            account.remove_duplicates();
        }
        merged
    }

    fn append(&mut self, later: Self) {
        self.create |= later.create;
        self.labels.extend(later.labels);
        self.annotations.extend(later.annotations);
        self.automount_token = later.automount_token.or(self.automount_token);
        self.image_pull_secrets.extend(later.image_pull_secrets);
        self.roles.extend(later.roles);
        join_reasons(&mut self.reason, &later.reason);
    }

    fn remove_duplicates(&mut self) {
        deduplicate(&mut self.image_pull_secrets);
        deduplicate(&mut self.roles);
    }
}

/// Keeps the first of equal items, and the order.
fn deduplicate<T: Clone + Ord>(list: &mut Vec<T>) {
    if list.len() > 1 {
        let mut seen = BTreeSet::new();
        list.retain(|item| seen.insert(item.clone()));
    }
}

fn push_if_missing<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
