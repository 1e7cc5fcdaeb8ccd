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
use super::patterns::Patterns;
use super::{Role, Subject, WantedAccount};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// What stays although a decision does not list it, because of a problem or a refusal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Protected {
    pub everything: bool,
    /// Nothing is deleted that cannot be made again, though an account may lose our fields.
    pub accounts: bool,
    /// By account.
    fields: BTreeMap<String, Vec<KeptFields>>,
    /// The same for those whose names are patterns too.
    fields_by_pattern: Vec<KeptFields>,
    /// The accounts that a failed call would have answered for.
    pub unanswered: Vec<Batch>,
    pub bindings: Vec<KeptBinding>,
    /// Patterns for a copy's name and source.
    pub secrets: Vec<(String, String)>,
    /// Patterns for the names of ConfigMaps' copies.
    pub config_maps: Vec<String>,
    /// Patterns for an object's kind and name.
    pub objects: Vec<(String, String)>,
}

/// Patterns for what stays on an account.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptFields {
    account: String,
    labels: Patterns,
    annotations: Patterns,
    /// No key has a `=`, so the pattern `KEY=VALUE` can stand for a key while it has that one value.
    annotations_with_values: BTreeSet<String>,
    pull_secrets: Patterns,
    automount: bool,
    pub roles: Vec<Role>,
}

impl KeptFields {
    /// The account's keys, pull secrets and roles are patterns. Its values mean nothing.
    fn new(account: WantedAccount) -> Self {
        let has_value = |pattern: &&String| pattern.contains('=');
        Self {
            labels: Patterns::new(account.labels.keys()),
            annotations: Patterns::new(account.annotations.keys().filter(|key| !has_value(key))),
            annotations_with_values: account
                .annotations
                .keys()
                .filter(has_value)
                .cloned()
                .collect(),
            pull_secrets: Patterns::new(account.pull_secrets.iter()),
            automount: account.automount.is_some(),
            roles: account.roles,
            account: account.name,
        }
    }

    fn covers(&self, item: Item, record: &Ownership) -> bool {
        match item {
            // To keep anything on an account is to keep the account.
            Item::Created => true,
            Item::Label(key) => self.labels.matches(key),
            Item::Annotation(key) => {
                self.annotations.matches(key) || self.covers_value(key, record)
            }
            Item::PullSecret(name) => self.pull_secrets.matches(name),
            Item::Automount => self.automount,
        }
    }

    fn covers_value(&self, key: &str, record: &Ownership) -> bool {
        let Some(claim) = record.annotations.get(key) else { return false };
        self.annotations_with_values.contains(&format!("{key}={}", claim.set))
    }
}

/// Every name is a pattern, and `None` is any.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptBinding {
    pub name: String,
    pub role: Option<Role>,
    pub subjects: Option<Vec<Subject>>,
    /// It is kept only until then.
    pub expires_at: Option<Timestamp>,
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
static EVERY_FIELD: LazyLock<KeptFields> = LazyLock::new(|| {
    let any = || String::from("*");
    KeptFields::new(WantedAccount {
        labels: vec![(any(), any())].into(),
        annotations: vec![(any(), any())].into(),
        pull_secrets: vec![any()],
        automount: Some(true),
        roles: vec![Role::ClusterRole(any()), Role::Role(any())],
        ..WantedAccount::default()
    })
});

impl Protected {
    pub fn keep_fields(&mut self, fields: WantedAccount) {
        if is_pattern(&fields.name) {
            self.fields_by_pattern.push(KeptFields::new(fields));
        } else {
            self.keep_fields_by_name(fields);
        }
    }

    /// The same, but the account's name is no pattern, whatever it has in it.
    pub(crate) fn keep_fields_by_name(&mut self, fields: WantedAccount) {
        self.fields.entry(fields.name.clone()).or_default().push(KeptFields::new(fields));
    }

    /// Adds what another batch keeps.
    pub fn join(&mut self, mut more: Self) {
        self.everything |= more.everything;
        self.accounts |= more.accounts;
        for (account, fields) in more.fields {
            self.fields.entry(account).or_default().extend(fields);
        }
        more.fields_by_pattern.retain(|fields| !self.fields_by_pattern.contains(fields));
        self.fields_by_pattern.extend(more.fields_by_pattern);
        self.bindings.extend(more.bindings);
        self.secrets.extend(more.secrets);
        self.config_maps.extend(more.config_maps);
        self.objects.extend(more.objects);
    }

    /// The sets of patterns that apply to this account.
    pub fn fields_on(&self, account: &str) -> Vec<&KeptFields> {
        if self.everything || self.unanswered.iter().any(|batch| batch.covers(account)) {
            return vec![&EVERY_FIELD];
        }
        let by_name = self.fields.get(account).into_iter().flatten();
        let by_pattern =
            self.fields_by_pattern.iter().filter(|kept| matches(&kept.account, account));
        by_name.chain(by_pattern).collect()
    }

    /// Whether an item that the account's record claims is protected.
    pub fn keeps_item(&self, account: &str, item: Item, record: &Ownership) -> bool {
        if item == Item::Created && self.accounts {
            return true;
        }
        self.fields_on(account).iter().any(|kept| kept.covers(item, record))
    }

    pub fn keeps_secret(&self, name: &str, source: &str) -> bool {
        self.everything
            || self.secrets.iter().any(|(name_pattern, source_pattern)| {
                matches(name_pattern, name) && matches(source_pattern, source)
            })
    }

    pub fn keeps_config_map(&self, name: &str) -> bool {
        self.everything || self.config_maps.iter().any(|pattern| matches(pattern, name))
    }

    pub fn keeps_object(&self, kind: &str, name: &str) -> bool {
        self.everything
            || self.objects.iter().any(|(kind_pattern, name_pattern)| {
                matches(kind_pattern, kind) && matches(name_pattern, name)
            })
    }

    pub fn keeps_subject(&self, binding: &str, role: &Role, subject: &Subject) -> bool {
        self.everything || self.bindings.iter().any(|kept| kept.covers(binding, role, subject))
    }
}
