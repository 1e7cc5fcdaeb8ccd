//! Whose each value on an account is, and which values a policy may set over what is there.

use super::{Fields, ServiceAccount};
use crate::model::ownership::{Item, Ownership};
use crate::model::{Owner, PolicyName, Protected, Wanted, WantedAccount};
use crate::planning::{Planner, Results};
use std::borrow::Cow;

impl ServiceAccount {
    pub(super) fn record(&self) -> Option<&Ownership> {
        self.fields.ownership.as_deref()
    }

    pub(super) fn owners_of(&self, item: Item) -> Vec<Owner> {
        self.record().map(|record| record.owners(item)).unwrap_or_default()
    }

    /// The policies that want this value for an item.
    fn wanting(&self, item: Item, value: Option<&str>, results: &Results) -> Vec<Owner> {
        results.wanting(|answer| {
            answer.account(&self.meta.name).and_then(|wanted| item.wanted(wanted)) == value
        })
    }

    /// The part of `wanted` that may be set now, and the policies for which that overwrites a value
    /// that someone else put there.
    pub(super) fn settable<'a>(
        &self,
        wanted: &'a WantedAccount,
        planner: &mut Planner,
    ) -> (Cow<'a, WantedAccount>, Vec<PolicyName>) {
        let (results, name) = (planner.results, &self.meta.name);
        let (mut settable, mut overwriting) = (Cow::Borrowed(wanted), Vec::new());
        let labels = wanted.labels.pairs().iter().map(|(key, _)| Item::Label(key));
        let annotations = wanted.annotations.pairs().iter().map(|(key, _)| Item::Annotation(key));
        for item in labels.chain(annotations).chain(wanted.automount.map(|_| Item::Automount)) {
            let claimed = self.record().and_then(|record| item.claimed(record));
            let value = item.wanted(wanted);
            // Putting back what we had set is a repair, which nothing delays.
            if claimed.or(self.fields.value_of(item)).is_none_or(|now| Some(now) == value) {
                continue;
            }
            let (owners, wanting) = (self.owners_of(item), self.wanting(item, value, results));
            let wants = |answer: &Wanted| {
                answer.account(name).is_some_and(|wanted| item.wanted(wanted).is_some())
            };
            if let Some(foreign) = results.foreign(&owners) {
                planner.loses_to(foreign, format!("{item} on account {name}"), &wanting);
                item.set(settable.to_mut(), None);
            } else if results.is_outranked(&owners, wants)
                || (claimed.is_none() && results.is_held(&wanting))
            {
                item.set(settable.to_mut(), None);
            } else if claimed.is_none() {
                overwriting.extend(results.counts_for(&wanting));
            }
        }
        (settable, overwriting)
    }

    /// `after`, with a record that says whose each value is.
    pub(super) fn with_owners(&self, mut after: Self, results: &Results) -> Self {
        let owners = |record: &Ownership, item: Item| {
            let value = item.claimed(record);
            let wanting = self.wanting(item, value, results);
            match self.record() {
                Some(before) if item.claimed(before) == value => {
                    let is_protected =
                        |protected: &Protected| protected.keeps_item(&self.meta.name, item, record);
                    results.retain(&before.owners(item), wanting, is_protected).owners
                }
                _ => wanting,
            }
        };
        if let Some(record) = &mut after.fields.ownership {
            record.set_owners(owners);
        }
        after
    }

    /// The policies whose values `after` sets or repairs.
    pub(super) fn adding_for(&self, after: &Self) -> Vec<Owner> {
        let Some(record) = after.record() else { return Vec::new() };
        let is_added = |item: &Item| self.fields.value_of(*item) != after.fields.value_of(*item);
        record.items().filter(is_added).flat_map(|item| record.owners(item)).collect()
    }
}

impl Fields {
    /// As [`Item::wanted`] would give it.
    fn value_of(&self, item: Item) -> Option<&str> {
        match item {
            Item::Created => Some(""),
            Item::Label(key) => self.labels.get(key).map(String::as_str),
            Item::Annotation(key) => self.annotations.get(key).map(String::as_str),
            Item::PullSecret(name) => {
                self.pull_secrets.iter().any(|entry| entry == name).then_some("")
            }
            Item::Automount => self.automount.map(|value| if value { "true" } else { "false" }),
        }
    }
}
