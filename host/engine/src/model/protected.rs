//! What stays although a policy's answer does not list it.
//!
//! Whatever an answer leaves out is removed. But a policy that met a problem could not work all of
//! its answer out, so it protects what the missing part might have had. Protection only stops
//! removals: it creates nothing, and changes no value.
//!
//! Say a rule puts the label `team` on every account, and its expression fails in one namespace.
//! The policy protects the label `team` on accounts named `*`. Those that have the label keep it,
//! with its old value, and a pull secret that another rule has stopped wanting is still removed.

use super::names::{is_pattern, matches};
use super::ownership::{Item, Ownership};
use super::{Role, Subject, WantedAccount};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// What stays although a decision does not list it, because of a problem or a refusal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Protected {
    pub everything: bool,
    /// No account is deleted, though it may lose our fields.
    pub accounts: bool,
    /// By account. Each has patterns for keys, pull secrets and roles; its values mean nothing.
    pub fields: BTreeMap<String, Vec<WantedAccount>>,
    /// The same for those whose names are patterns too.
    fields_by_pattern: Vec<WantedAccount>,
    /// The accounts that a failed call would have answered for.
    pub unanswered: Vec<Batch>,
    pub bindings: Vec<KeptBinding>,
    /// Patterns for a copy's name and source.
    pub secrets: Vec<(String, String)>,
}

/// Every name is a pattern, and `None` is any.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptBinding {
    pub name: String,
    pub role: Option<Role>,
    pub subjects: Option<Vec<Subject>>,
}

impl KeptBinding {
    fn covers(&self, binding: &str, role: &Role, subject: &Subject) -> bool {
        matches(&self.name, binding) && self.covers_role(role) && self.covers_subject(subject)
    }

    fn covers_role(&self, role: &Role) -> bool {
        self.role.as_ref().is_none_or(|pattern| pattern.matches(role))
    }

    fn covers_subject(&self, subject: &Subject) -> bool {
        let Some(patterns) = &self.subjects else { return true };
        patterns.iter().any(|pattern| pattern.matches(subject))
    }
}

/// The accounts whose names sort from `start` up to, but not including, `end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub start: String,
    pub end: Option<String>,
}

impl Batch {
    pub fn covers(&self, name: &str) -> bool {
        self.start.as_str() <= name && self.end.as_deref().is_none_or(|end| name < end)
    }
}

/// Patterns that match all that we could have put on an account.
static EVERY_FIELD: LazyLock<WantedAccount> = LazyLock::new(|| {
    let any = || String::from("*");
    WantedAccount {
        labels: vec![(any(), any())].into(),
        annotations: vec![(any(), any())].into(),
        pull_secrets: vec![any()],
        automount: Some(true),
        roles: vec![Role::ClusterRole(any()), Role::Role(any())],
        ..WantedAccount::default()
    }
});

impl Protected {
    pub fn keep_fields(&mut self, fields: WantedAccount) {
        if is_pattern(&fields.name) {
            self.fields_by_pattern.push(fields);
        } else {
            self.fields.entry(fields.name.clone()).or_default().push(fields);
        }
    }

    /// Adds what another batch keeps.
    pub fn join(&mut self, mut more: Self) {
        self.everything |= more.everything;
        self.accounts |= more.accounts;
        for fields in more.fields.into_values().flatten() {
            self.keep_fields(fields);
        }
        more.fields_by_pattern.retain(|fields| !self.fields_by_pattern.contains(fields));
        self.fields_by_pattern.extend(more.fields_by_pattern);
        self.bindings.extend(more.bindings);
        self.secrets.extend(more.secrets);
    }

    /// The sets of patterns that apply to this account.
    pub fn fields_on(&self, account: &str) -> Vec<&WantedAccount> {
        if self.everything || self.unanswered.iter().any(|batch| batch.covers(account)) {
            return vec![&EVERY_FIELD];
        }
        let by_name = self.fields.get(account).into_iter().flatten();
        let by_pattern = self.fields_by_pattern.iter().filter(|kept| matches(&kept.name, account));
        by_name.chain(by_pattern).collect()
    }

    /// Whether an item that the account's record claims is protected.
    pub fn keeps_item(&self, account: &str, item: Item, record: &Ownership) -> bool {
        if item == Item::Created && self.accounts {
            return true;
        }
        self.fields_on(account).iter().any(|patterns| covers_item(patterns, item, record))
    }

    pub fn keeps_secret(&self, name: &str, source: &str) -> bool {
        self.everything
            || self.secrets.iter().any(|(name_pattern, source_pattern)| {
                matches(name_pattern, name) && matches(source_pattern, source)
            })
    }

    pub fn keeps_subject(&self, binding: &str, role: &Role, subject: &Subject) -> bool {
        self.everything || self.bindings.iter().any(|kept| kept.covers(binding, role, subject))
    }
}

fn covers_item(patterns: &WantedAccount, item: Item, record: &Ownership) -> bool {
    match item {
        // To keep anything on an account is to keep the account.
        Item::Created => true,
        Item::Label(key) => patterns.labels.keys().any(|pattern| matches(pattern, key)),
        Item::Annotation(key) => {
            patterns.annotations.keys().any(|pattern| covers_annotation(pattern, key, record))
        }
        Item::PullSecret(name) => {
            patterns.pull_secrets.iter().any(|pattern| matches(pattern, name))
        }
        Item::Automount => patterns.automount.is_some(),
    }
}

/// No key has a `=`, so the pattern `KEY=VALUE` can stand for a key while it has that one value.
fn covers_annotation(pattern: &str, key: &str, record: &Ownership) -> bool {
    match pattern.split_once('=') {
        Some((kept_key, kept_value)) => {
            kept_key == key && Item::Annotation(key).claimed(record) == Some(kept_value)
        }
        None => matches(pattern, key),
    }
}
