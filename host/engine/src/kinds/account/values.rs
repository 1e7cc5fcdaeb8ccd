//! Looks up the values of many items of one account.
//!
//! An item has up to three values: the one that is wanted, the one that the record claims, and the
//! one that is there. Pull secrets are a list whose length a tenant chooses, so a long one is
//! indexed once here instead of being scanned for each item.

use super::Fields;
use crate::model::ownership::{Item, Ownership, automount_value, presence_value};
use crate::model::{NameSet, WantedAccount};

pub(super) struct ItemValues<'a> {
    source: ValueSource<'a>,
    pull_secrets: NameSet<'a>,
}

enum ValueSource<'a> {
    Wanted(&'a WantedAccount),
    Claimed(&'a Ownership),
    Present(&'a Fields),
}

impl<'a> ItemValues<'a> {
    pub fn wanted(account: &'a WantedAccount) -> Self {
        let pull_secrets = NameSet::new(&account.pull_secrets);
        Self { source: ValueSource::Wanted(account), pull_secrets }
    }

    pub fn claimed(record: &'a Ownership) -> Self {
        let pull_secrets = NameSet::new(&record.image_pull_secrets);
        Self { source: ValueSource::Claimed(record), pull_secrets }
    }

    pub fn present(fields: &'a Fields) -> Self {
        let pull_secrets = NameSet::new(&fields.pull_secrets);
        Self { source: ValueSource::Present(fields), pull_secrets }
    }

    pub fn get(&self, item: Item) -> Option<&'a str> {
        if let Item::PullSecret(name) = item {
            return presence_value(self.pull_secrets.contains(name));
        }
        match self.source {
            ValueSource::Wanted(account) => item.wanted(account),
            ValueSource::Claimed(record) => item.claimed(record),
            ValueSource::Present(fields) => fields.value_of(item),
        }
    }

    pub fn has(&self, item: Item) -> bool {
        self.get(item).is_some()
    }
}

impl Fields {
    /// The value that is there, as [`Item::wanted`] would give it. For a pull secret this scans
    /// the list.
    pub(super) fn value_of(&self, item: Item) -> Option<&str> {
        match item {
            Item::Created => presence_value(true),
            Item::Label(key) => self.labels.get(key).map(String::as_str),
            Item::Annotation(key) => self.annotations.get(key).map(String::as_str),
            Item::PullSecret(name) => {
                presence_value(self.pull_secrets.iter().any(|secret| secret == name))
            }
            Item::Automount => self.automount.map(automount_value),
        }
    }
}
