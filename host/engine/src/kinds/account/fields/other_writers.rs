//! What someone else's update does to the fields that we own. The webhooks ask this.
//!
//! Only a field that the record claims and that is still wanted counts. Say we set `team=web`. An
//! update that leaves the label out gets it back from [`refill`]. An update to `team=ops` does not,
//! and [`overwritten`] names it.

use super::account_fields::{Claims, Fields};
use crate::model::{NameSet, StringMap, WantedAccount};

/// `after`, with the wanted fields that we own in `before` put back where it leaves them out. A
/// value that contradicts ours stays as it is, and so does a list that is too long to read.
pub fn refill(before: &Fields, after: &Fields, wanted: &WantedAccount) -> Fields {
    let mut fields = after.clone();
    let Some(record) = &before.ownership else { return fields };
    if !after.omitted.labels {
        refill_keys(&mut fields.labels, &record.labels, &wanted.labels);
    }
    if !after.omitted.annotations {
        refill_keys(&mut fields.annotations, &record.annotations, &wanted.annotations);
    }

    let claimed = NameSet::new(&record.image_pull_secrets);
    let listed = NameSet::new(&after.pull_secrets);
    for name in &wanted.pull_secrets {
        if !after.omitted.pull_secrets && claimed.contains(name) && !listed.contains(name) {
            fields.pull_secrets.push(name.clone());
        }
    }

    if fields.automount.is_none() && record.automount.is_some() {
        fields.automount = wanted.automount;
    }
    if fields.ownership.is_none() {
        fields.ownership = Some(record.clone());
    }
    fields
}

fn refill_keys(map: &mut StringMap, claims: &Claims, wanted: &StringMap) {
    let mut missing = Vec::new();
    for (key, value) in wanted.pairs() {
        if claims.contains_key(key) && map.get(key).is_none() {
            missing.push((key.clone(), Some(value.clone())));
        }
    }
    map.set_all(missing);
}

/// The wanted fields that we own in `before` and that `after` changes.
pub fn overwritten(before: &Fields, after: &Fields, wanted: &WantedAccount) -> Vec<String> {
    let Some(record) = &before.ownership else { return Vec::new() };
    let mut changed = Vec::new();
    for key in overwritten_keys(&record.labels, &wanted.labels, &before.labels, &after.labels) {
        changed.push(format!("label {key}"));
    }
    for key in overwritten_keys(
        &record.annotations,
        &wanted.annotations,
        &before.annotations,
        &after.annotations,
    ) {
        changed.push(format!("annotation {key}"));
    }

    let still_wanted = NameSet::new(&wanted.pull_secrets);
    let listed_before = NameSet::new(&before.pull_secrets);
    let listed_after = NameSet::new(&after.pull_secrets);
    for name in &record.image_pull_secrets {
        let is_dropped = listed_before.contains(name) && !listed_after.contains(name);
        if is_dropped && still_wanted.contains(name) {
            changed.push(format!("pull secret {name}"));
        }
    }

    let is_automount_ours = record.automount.is_some() && wanted.automount.is_some();
    if is_automount_ours
        && after.automount != before.automount
        && after.automount != wanted.automount
    {
        changed.push("automountServiceAccountToken".to_owned());
    }
    changed
}

/// The claimed keys that the update changes to anything but their wanted value.
fn overwritten_keys<'a>(
    claims: &Claims,
    wanted: &'a StringMap,
    before: &StringMap,
    after: &StringMap,
) -> Vec<&'a String> {
    let mut keys = Vec::new();
    for (key, wanted_value) in wanted.pairs() {
        let new_value = after.get(key);
        if claims.contains_key(key)
            && new_value != before.get(key)
            && new_value != Some(wanted_value)
        {
            keys.push(key);
        }
    }
    keys
}
