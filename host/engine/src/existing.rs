//! Which accounts a policy is shown.
//!
//! A policy sees accounts as they would be without sakeeper, so that it never chases its own writes.
//! It also sees the names of those that other policies create: if `ci` creates `deployer`, then a
//! `*` rule in `platform` amends it in the same write.

use crate::kinds::ServiceAccount;
use crate::kinds::account::Fields;
use crate::model::ownership::Item;
use crate::model::{AccountInput, Existing, Inputs, Namespace, PolicyName, Protected};
use crate::objects::Snapshot;
use crate::planning::Results;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Sorted by name. `of_others` are the names of accounts that other policies create.
pub fn accounts(
    snapshot: &Snapshot,
    inputs: &Inputs,
    of_others: &BTreeSet<&String>,
) -> Vec<Existing> {
    let mut existing = Vec::new();
    if inputs.accounts == AccountInput::Unread {
        return existing;
    }
    for account in snapshot.all::<ServiceAccount>() {
        existing.extend(account.fields.as_existing(&account.meta.name, inputs));
    }
    for &name in of_others {
        existing.push(Existing { name: name.clone(), ..Existing::default() });
    }
    existing.sort_by(|a, b| a.name.cmp(&b.name));
    existing.dedup_by(|a, b| a.name == b.name);
    existing
}

/// The accounts that the `others` want created, and those of theirs that stay without their saying so.
pub fn created_by<'a>(
    others: &Results<'a>,
    reader: &PolicyName,
    snapshot: &'a Snapshot,
) -> BTreeSet<&'a String> {
    let mut names = BTreeSet::new();
    for answer in others.all.iter().filter_map(|other| other.answer) {
        let created = answer.accounts.iter().filter(|account| account.create);
        names.extend(created.map(|account| &account.name));
    }
    for account in snapshot.all::<ServiceAccount>() {
        let name = &account.meta.name;
        let Some(record) = account.fields.ownership.as_ref().filter(|record| record.created) else {
            continue;
        };
        let mut owners = record.owners(Item::Created);
        let may_be_others = !others.all.is_empty() && owners.is_empty();
        owners.retain(|owner| owner.name != *reader);
        let is_protected = |protected: &Protected| !protected.fields_on(name).is_empty();
        if (may_be_others || !owners.is_empty())
            && others.retain(&owners, Vec::new(), is_protected).stays
        {
            names.insert(name);
        }
    }
    names
}

/// The same as far as the records show, for when the other policies are not asked.
pub fn recorded_for_others<'a>(
    reader: &PolicyName,
    snapshot: &'a Snapshot,
) -> BTreeSet<&'a String> {
    let mut names = BTreeSet::new();
    for account in snapshot.all::<ServiceAccount>() {
        if let Some(record) = &account.fields.ownership
            && record.created
            && record.owners(Item::Created).iter().any(|owner| owner.name != *reader)
        {
            names.insert(&account.meta.name);
        }
    }
    names
}

/// A namespace with only these accounts, which someone else created.
pub fn snapshot_with(namespace: Arc<Namespace>, existing: &[Existing]) -> Snapshot {
    let mut accounts = Vec::new();
    for Existing { name, labels, annotations } in existing.iter().cloned() {
        let fields = Fields { labels, annotations, ..Fields::default() };
        accounts.push(Arc::new(ServiceAccount::named(&name, fields)));
    }
    Snapshot::new(namespace).with(accounts)
}
