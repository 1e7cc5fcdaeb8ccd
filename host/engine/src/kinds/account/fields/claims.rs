//! Sets and withdraws values, and keeps the record's claims in step with them.
//!
//! A claim has the value that we set and the one that we found. Setting `team=web` over `team=old`
//! claims `{"set": "web", "was": "old"}`, and withdrawing that claim puts `old` back.

use super::account_fields::{Claims, Fields};
use crate::model::ownership::{Claim, Ownership};
use crate::model::{NameSet, StringMap, WantedAccount, distinct};
use std::collections::BTreeMap;

/// Sets what is wanted, and records what that replaced. A value that someone else already
/// put there stays theirs.
pub fn grant(namespace: &str, current: &Fields, wanted: &WantedAccount) -> Fields {
    let mut fields = current.clone();
    let mut record = match fields.ownership.take() {
        Some(record) => *record,
        None => Ownership::new(namespace, &wanted.name, false),
    };
    let omitted = fields.omitted;
    grant_keys(&mut fields.labels, &mut record.labels, &wanted.labels, omitted.labels);
    grant_keys(
        &mut fields.annotations,
        &mut record.annotations,
        &wanted.annotations,
        omitted.annotations,
    );
    if !omitted.pull_secrets {
        grant_pull_secrets(
            &mut fields.pull_secrets,
            &mut record.image_pull_secrets,
            &wanted.pull_secrets,
        );
    }
    if let Some(automount) = wanted.automount {
        let found = fields.automount.replace(automount);
        record.automount = updated_claim(record.automount, found, automount);
    }
    with_record(fields, record)
}

/// With `is_omitted` the map has only the claimed keys, so no other is set.
fn grant_keys(map: &mut StringMap, claims: &mut Claims, wanted: &StringMap, is_omitted: bool) {
    let mut changes = Vec::new();
    for (key, value) in wanted.pairs() {
        let earlier = claims.remove(key);
        if is_omitted && earlier.is_none() {
            continue;
        }
        let found = map.get(key).cloned();
        if found.as_ref() != Some(value) {
            changes.push((key.clone(), Some(value.clone())));
        }
        if let Some(claim) = updated_claim(earlier, found, value.clone()) {
            claims.insert(key.clone(), claim);
        }
    }
    map.set_all(changes);
}

fn grant_pull_secrets(listed: &mut Vec<String>, claimed: &mut Vec<String>, wanted: &[String]) {
    let missing = names_not_in(listed, wanted);
    let mut unclaimed = names_not_in(claimed, &missing);
    distinct(&mut unclaimed);
    listed.extend(missing);
    claimed.extend(unclaimed);
}

/// Those of `names` that the list lacks.
fn names_not_in(list: &[String], names: &[String]) -> Vec<String> {
    if names.is_empty() {
        return Vec::new();
    }
    let present = NameSet::new(list);
    names.iter().filter(|name| !present.contains(name)).cloned().collect()
}

/// The claim once `found` is replaced by `set`. There is none if someone else had set that value.
fn updated_claim<T: PartialEq>(
    earlier: Option<Claim<T>>,
    found: Option<T>,
    set: T,
) -> Option<Claim<T>> {
    match earlier {
        // Drift does not replace `was`: it stays what was there before we first came.
        Some(earlier) => Some(Claim { set, was: earlier.was }),
        None if found.as_ref() == Some(&set) => None,
        None => Some(Claim { set, was: found }),
    }
}

/// Puts back whatever we set and no longer want, unless someone has changed it since.
pub fn withdraw(current: &Fields, wanted: &WantedAccount) -> Fields {
    let mut fields = current.clone();
    let Some(mut record) = fields.ownership.take() else { return fields };
    withdraw_keys(&mut fields.labels, &mut record.labels, &wanted.labels);
    withdraw_keys(&mut fields.annotations, &mut record.annotations, &wanted.annotations);
    if !fields.omitted.pull_secrets {
        withdraw_pull_secrets(
            &mut fields.pull_secrets,
            &mut record.image_pull_secrets,
            &wanted.pull_secrets,
        );
    }
    if wanted.automount.is_none()
        && let Some(claim) = record.automount.take()
        && fields.automount == Some(claim.set)
    {
        fields.automount = claim.was;
    }
    with_record(fields, *record)
}

fn withdraw_keys(map: &mut StringMap, claims: &mut Claims, wanted: &StringMap) {
    let mut changes = Vec::new();
    for (key, claim) in claims.extract_if(.., |key, _| wanted.get(key).is_none()) {
        if map.get(&key) == Some(&claim.set) {
            changes.push((key, claim.was));
        }
    }
    map.set_all(changes);
}

/// Each claim takes one entry with it, the first. A second entry of that name is someone else's.
fn withdraw_pull_secrets(listed: &mut Vec<String>, claimed: &mut Vec<String>, wanted: &[String]) {
    let wanted = NameSet::new(wanted);
    let mut to_remove: BTreeMap<String, usize> = BTreeMap::new();
    for name in claimed.extract_if(.., |name| !wanted.contains(name)) {
        *to_remove.entry(name).or_default() += 1;
    }
    listed.retain(|name| match to_remove.get_mut(name) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    });
}

/// Whether a label or an annotation that we had set is taken off, or put back as it was.
pub fn is_any_withdrawn(before: &Fields, after: &Fields) -> bool {
    let Some(old_record) = &before.ownership else { return false };
    let Some(new_record) = &after.ownership else { return false };
    let is_label_withdrawn = |key: &String| {
        !new_record.labels.contains_key(key) && before.labels.get(key) != after.labels.get(key)
    };
    let is_annotation_withdrawn = |key: &String| {
        !new_record.annotations.contains_key(key)
            && before.annotations.get(key) != after.annotations.get(key)
    };
    old_record.labels.keys().any(is_label_withdrawn)
        || old_record.annotations.keys().any(is_annotation_withdrawn)
}

/// Claims those wanted fields whose present value another object's record says we set. Saved as
/// someone else's, such a value would come back when it is revoked.
pub fn inherit(
    namespace: &str,
    current: &Fields,
    copied: &Ownership,
    wanted: &WantedAccount,
) -> Fields {
    let copied = copied.for_revoking();
    let mut record = Ownership::new(namespace, &wanted.name, false);
    record.labels = inherit_keys(copied.labels, &current.labels, &wanted.labels);
    record.annotations =
        inherit_keys(copied.annotations, &current.annotations, &wanted.annotations);

    let wanted_pull_secrets = NameSet::new(&wanted.pull_secrets);
    record.image_pull_secrets = copied.image_pull_secrets;
    record.image_pull_secrets.retain(|name| wanted_pull_secrets.contains(name));

    if let Some(claim) = copied.automount
        && wanted.automount.is_some()
        && current.automount == Some(claim.set)
    {
        record.automount = Some(claim);
    }
    with_record(current.clone(), record)
}

fn inherit_keys(mut claims: Claims, present: &StringMap, wanted: &StringMap) -> Claims {
    claims.retain(|key, claim| wanted.get(key).is_some() && present.get(key) == Some(&claim.set));
    claims
}

/// A record that claims nothing is left off.
fn with_record(fields: Fields, record: Ownership) -> Fields {
    let ownership = if record.is_blank() { None } else { Some(Box::new(record)) };
    Fields { ownership, ..fields }
}
