//! Finds the owners of many items of one record in linear time.
//!
//! A record lists items by policy, so [`Ownership::owners`] reads all the lists for each item. A
//! tenant can make those lists long, and then they are turned round once, into policies by item.

use super::{Item, Ownership};
use crate::model::Owner;
use crate::model::limits::MOST_RECORD_ENTRIES;
use crate::model::lists::SHORT_LIST;
use std::cell::OnceCell;
use std::collections::HashMap;

type OwnersByItem<'a> = HashMap<&'a str, Vec<Owner>>;

pub(crate) struct OwnerIndex<'a> {
    record: Option<&'a Ownership>,
    /// Built at the first look-up, if there is one. It is `None` for a record that is short.
    by_item: OnceCell<Option<OwnersByItem<'a>>>,
}

impl<'a> OwnerIndex<'a> {
    /// With no record, nothing has an owner.
    pub fn new(record: Option<&'a Ownership>) -> Self {
        Self { record, by_item: OnceCell::new() }
    }

    /// The same as [`Ownership::owners`].
    pub fn owners(&self, item: Item) -> Vec<Owner> {
        let Some(record) = self.record else { return Vec::new() };
        match self.by_item.get_or_init(|| index_if_long(record)) {
            Some(by_item) => by_item.get(item.to_string().as_str()).cloned().unwrap_or_default(),
            None => record.owners(item),
        }
    }
}

impl Ownership {
    /// How many policies it names, and items it lists for them.
    fn owner_entries(&self) -> usize {
        self.policies.values().map(|items| 1 + items.len()).sum()
    }

    /// How many labels, annotations, pull secrets and subjects it claims.
    pub(crate) fn claim_count(&self) -> usize {
        let keys = self.labels.len() + self.annotations.len();
        keys + self.image_pull_secrets.len() + self.subjects.len() + self.keys.len()
    }

    /// Whether it is too large to cache.
    pub(crate) fn is_too_large(&self) -> bool {
        self.claim_count() + self.owner_entries() > MOST_RECORD_ENTRIES
            || self.since.pairs().len() > self.subjects.len()
    }

    /// It then names no policy, like a record of version 1.
    pub(crate) fn forget_owners(&mut self) {
        self.set_owners(|_, _| Vec::new());
    }
}

fn index_if_long(record: &Ownership) -> Option<OwnersByItem<'_>> {
    if record.owner_entries() <= SHORT_LIST {
        return None;
    }
    let mut by_item = OwnersByItem::new();
    for (owner, items) in record.policies.iter() {
        for item in items {
            let owners = by_item.entry(item).or_default();
            // A policy's list may have an item twice.
            if owners.last() != Some(owner) {
                owners.push(owner.clone());
            }
        }
    }
    Some(by_item)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_long_record_gives_the_same_owners_through_the_index() {
        let names: Vec<String> = (0..2 * SHORT_LIST).map(|number| number.to_string()).collect();
        let all: Vec<String> =
            names.iter().map(|name| Item::PullSecret(name).to_string()).collect();
        let policies = json!({"q": all, "file:p": [all[0], all[1], all[0]]});
        let record = Ownership::parse(&json!({"v": 3, "policies": policies}).to_string()).unwrap();
        let index = OwnerIndex::new(Some(&record));
        for name in &names {
            let item = Item::PullSecret(name);
            assert_eq!(index.owners(item), record.owners(item));
        }
        assert_eq!(index.owners(Item::PullSecret("0")).len(), 2);
        assert_eq!(index.owners(Item::Created), []);
    }
}
