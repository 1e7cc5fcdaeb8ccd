use super::names::{is_pattern, matches};
use super::ownership::{Item, Ownership};
use super::{Role, StringMap, Subject, WantedAccount};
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
        match is_pattern(&fields.name) {
            true => self.fields_by_pattern.push(fields),
            false => self.fields.entry(fields.name.clone()).or_default().push(fields),
        }
    }

    /// Adds what another batch keeps.
    pub fn join(&mut self, mut more: Self) {
        self.everything |= more.everything;
        self.accounts |= more.accounts;
        more.fields.into_values().flatten().for_each(|fields| self.keep_fields(fields));
        more.fields_by_pattern.retain(|fields| !self.fields_by_pattern.contains(fields));
        self.fields_by_pattern.extend(more.fields_by_pattern);
        self.bindings.extend(more.bindings);
        self.secrets.extend(more.secrets);
    }

    pub fn fields_on(&self, account: &str) -> Vec<&WantedAccount> {
        if self.everything || self.unanswered.iter().any(|batch| batch.covers(account)) {
            return vec![&EVERY_FIELD];
        }
        let by_pattern = self.fields_by_pattern.iter().filter(|it| matches(&it.name, account));
        self.fields.get(account).into_iter().flatten().chain(by_pattern).collect()
    }

    pub fn keeps_item(&self, account: &str, item: Item, record: &Ownership) -> bool {
        let has =
            |map: &StringMap, key| map.pairs().iter().any(|(pattern, _)| matches(pattern, key));
        let keeps = |kept: &&WantedAccount| match item {
            Item::Created => true,
            Item::Label(key) => has(&kept.labels, key),
            Item::Annotation(key) => kept.annotations.pairs().iter().any(|(kept, _)| {
                // No key has a `=`, so `KEY=VALUE` can stand for one value.
                match kept.split_once('=') {
                    Some((kept, value)) => kept == key && item.claimed(record) == Some(value),
                    None => matches(kept, key),
                }
            }),
            Item::PullSecret(name) => {
                kept.pull_secrets.iter().any(|pattern| matches(pattern, name))
            }
            Item::Automount => kept.automount.is_some(),
        };
        (item == Item::Created && self.accounts) || self.fields_on(account).iter().any(keeps)
    }

    pub fn keeps_secret(&self, name: &str, source: &str) -> bool {
        self.everything
            || self.secrets.iter().any(|it| matches(&it.0, name) && matches(&it.1, source))
    }

    pub fn keeps_subject(&self, binding: &str, role: &Role, subject: &Subject) -> bool {
        let keeps = |kept: &KeptBinding| {
            matches(&kept.name, binding)
                && kept.role.as_ref().is_none_or(|kept| kept.matches(role))
                && kept.subjects.as_ref().is_none_or(|all| all.iter().any(|it| it.matches(subject)))
        };
        self.everything || self.bindings.iter().any(keeps)
    }
}
