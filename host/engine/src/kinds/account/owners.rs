//! Whose each value on an account is, and which values a policy may set over what is there.
//!
//! A value belongs to the policies that want exactly that value, and to its earlier owners for as
//! long as they keep it. A policy may replace a value, unless another controller's policy owns it,
//! or an owner that ranks higher cannot answer. Replacing a value that we did not set counts towards
//! `maxRemovals`, so a hold stops that too.
//!
//! Say `platform` has set `tier=gold`, and `shop`, with a lower priority, wants `tier=free`. While
//! `platform` cannot answer, the label stays `gold` and stays its own. Once it answers without the
//! label, the label becomes `free`, and `shop` is its only owner.

use super::ServiceAccount;
use super::values::ItemValues;
use crate::model::ownership::{Item, OwnerIndex, Ownership, presence_value};
use crate::model::{Owner, PolicyName, Protected, Wanted, WantedAccount};
use crate::planning::{Planner, Results};
use std::borrow::Cow;

/// The part of what is wanted that may be set now.
pub(super) struct Settable<'a> {
    pub wanted: Cow<'a, WantedAccount>,
    /// The policies for which that overwrites a value that someone else put there.
    pub overwrites_for: Vec<PolicyName>,
}

/// What one policy wants of one account.
struct PolicyValues<'a> {
    owner: &'a Owner,
    values: ItemValues<'a>,
}

impl ServiceAccount {
    pub(super) fn record(&self) -> Option<&Ownership> {
        self.fields.ownership.as_deref()
    }

    /// The policies that own the account itself.
    pub(super) fn creators(&self) -> Vec<Owner> {
        match self.record() {
            Some(record) => record.owners(Item::Created),
            None => Vec::new(),
        }
    }

    /// Takes out of `wanted` the values that may not replace what is there.
    pub(super) fn settable<'a>(
        &self,
        wanted: &'a WantedAccount,
        planner: &mut Planner,
    ) -> Settable<'a> {
        let results = planner.results;
        let name = &self.meta.name;
        let owner_index = OwnerIndex::new(self.record());
        let mut settable = Settable { wanted: Cow::Borrowed(wanted), overwrites_for: Vec::new() };
        for item in replacing_items(wanted) {
            let new_value = item.wanted(wanted);
            let claimed = self.record().and_then(|record| item.claimed(record));
            // A claim counts before what is there: putting back what we had set is a repair, which
            // nothing delays.
            let old_value = claimed.or_else(|| self.fields.value_of(item));
            if old_value.is_none() || old_value == new_value {
                continue;
            }

            let owners = owner_index.owners(item);
            let wanting = results.wanting(|answer| wanted_value(answer, name, item) == new_value);
            let wants_any_value = |answer: &Wanted| wanted_value(answer, name, item).is_some();
            let is_overwrite = claimed.is_none();
            if let Some(foreign) = results.foreign(&owners) {
                planner.loses_to(foreign, format!("{item} on account {name}"), &wanting);
                item.set(settable.wanted.to_mut(), None);
            } else if results.is_outranked(&owners, wants_any_value)
                || (is_overwrite && results.is_held(&wanting))
            {
                item.set(settable.wanted.to_mut(), None);
            } else if is_overwrite {
                settable.overwrites_for.extend(results.counts_for(&wanting));
            }
        }
        settable
    }

    /// `after`, with a record that says whose each value is.
    pub(super) fn with_owners(&self, mut after: Self, results: &Results) -> Self {
        let Some(new_record) = &mut after.fields.ownership else { return after };
        let name = &self.meta.name;
        let policies = values_by_policy(results, name);
        let old_values = self.record().map(ItemValues::claimed);
        let old_owners = OwnerIndex::new(self.record());
        new_record.set_owners(|record, item| {
            let value = value_of_own_item(record, item);
            let wanting = results.owners_among(policies_wanting(&policies, item, value));
            let is_unchanged = old_values.as_ref().is_some_and(|old| old.get(item) == value);
            if !is_unchanged {
                return wanting;
            }
            let is_protected = |protected: &Protected| protected.keeps_item(name, item, record);
            results.retain(&old_owners.owners(item), wanting, is_protected).owners
        });
        // We could not read it back. Many policies would have to share hundreds of values.
        if new_record.is_too_large() {
            new_record.forget_owners();
        }
        after
    }

    /// The policies whose values `after` sets or repairs.
    pub(super) fn adding_for(&self, after: &Self) -> Vec<Owner> {
        let Some(record) = after.record() else { return Vec::new() };
        let old_values = ItemValues::present(&self.fields);
        let new_values = ItemValues::present(&after.fields);
        let owner_index = OwnerIndex::new(Some(record));
        let mut owners = Vec::new();
        for item in record.items() {
            if old_values.get(item) != new_values.get(item) {
                owners.extend(owner_index.owners(item));
            }
        }
        owners
    }
}

/// The wanted items that could take the place of another value. A pull secret is only ever added.
fn replacing_items(wanted: &WantedAccount) -> impl Iterator<Item = Item<'_>> {
    let labels = wanted.labels.keys().map(|key| Item::Label(key));
    let annotations = wanted.annotations.keys().map(|key| Item::Annotation(key));
    let automount = wanted.automount.is_some().then_some(Item::Automount);
    labels.chain(annotations).chain(automount)
}

fn wanted_value<'a>(answer: &'a Wanted, account: &str, item: Item) -> Option<&'a str> {
    item.wanted(answer.account(account)?)
}

/// The value of one of [`Ownership::items`]. A pull secret among those needs no looking for.
fn value_of_own_item<'a>(record: &'a Ownership, item: Item) -> Option<&'a str> {
    match item {
        Item::PullSecret(_) => presence_value(true),
        _ => item.claimed(record),
    }
}

/// For each policy whose answer lists the account.
fn values_by_policy<'a>(results: &'a Results, account: &str) -> Vec<PolicyValues<'a>> {
    let mut policies = Vec::new();
    for policy in &results.all {
        if let Some(wanted) = policy.answer.and_then(|answer| answer.account(account)) {
            policies
                .push(PolicyValues { owner: &policy.owner, values: ItemValues::wanted(wanted) });
        }
    }
    policies
}

fn policies_wanting(policies: &[PolicyValues], item: Item, value: Option<&str>) -> Vec<Owner> {
    let wanting = policies.iter().filter(|policy| policy.values.get(item) == value);
    wanting.map(|policy| policy.owner.clone()).collect()
}
