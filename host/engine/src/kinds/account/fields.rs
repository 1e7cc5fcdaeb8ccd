//! Setting and withdrawing fields on an account that others write to as well.

use crate::model::ownership::{ANNOTATION, Claim, Ownership};
use crate::model::{Existing, Inputs, Keys, StringMap, WantedAccount, hash};
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, HashSet};

/// A policy that lists these annotations gets the fields in them, whatever a tenant put there.
const AS_AUTOMOUNT: &str = "field.sakeeper.dev/automountServiceAccountToken";
const AS_PULL_SECRETS: &str = "field.sakeeper.dev/imagePullSecrets";

/// The parts of a ServiceAccount that sakeeper may write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub labels: StringMap,
    /// Without the ownership annotation.
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
    /// Absent also when the annotation is there but cannot be trusted.
    pub ownership: Option<Box<Ownership>>,
}

impl Fields {
    pub fn created_by_us(&self) -> bool {
        self.ownership.as_ref().is_some_and(|ownership| ownership.created)
    }

    /// Whether the two differ in their record at most.
    pub fn has_the_values_of(&self, other: &Self) -> bool {
        (&self.labels, &self.annotations, &self.pull_secrets, self.automount)
            == (&other.labels, &other.annotations, &other.pull_secrets, other.automount)
    }

    /// A hash of the values that we set.
    pub fn intent(&self) -> u64 {
        let Some(record) = &self.ownership else { return 0 };
        let keys = record.labels.iter().chain(&record.annotations);
        let values: Vec<(&String, &String)> = keys.map(|(key, claim)| (key, &claim.set)).collect();
        hash((values, &record.image_pull_secrets, record.automount.as_ref().map(|claim| claim.set)))
    }

    /// The account as a policy sees it. Hiding our own writes keeps it from chasing them.
    pub fn as_existing(&self, name: &str, inputs: &Inputs) -> Option<Existing> {
        let theirs = |map: &StringMap, claims: Option<&Claims>, keys: &Keys| {
            let mut map = StringMap::from(keys.pick(map));
            for (key, claim) in claims.into_iter().flatten().filter(|(key, _)| keys.has(key)) {
                map.set(key, claim.was.clone());
            }
            map
        };
        let record = self.ownership.as_deref();
        if self.created_by_us() {
            return None;
        }
        let keys = &inputs.account_annotations;
        let mut annotations = theirs(&self.annotations, record.map(|it| &it.annotations), keys);
        let automount =
            record.and_then(|it| it.automount.as_ref()).map_or(self.automount, |it| it.was);
        let automount = automount.filter(|_| keys.lists(AS_AUTOMOUNT));
        annotations.set(AS_AUTOMOUNT, automount.map(|it| it.to_string()));
        let is_theirs =
            |name: &&String| record.is_none_or(|it| !it.image_pull_secrets.contains(name));
        let secrets =
            self.pull_secrets.iter().filter(|_| keys.lists(AS_PULL_SECRETS)).filter(is_theirs);
        annotations.set(AS_PULL_SECRETS, secrets.cloned().reduce(|all, next| all + "," + &next));
        let labels = theirs(&self.labels, record.map(|it| &it.labels), &inputs.account_labels);
        Some(Existing { name: name.to_owned(), labels, annotations })
    }
}

/// The JSON merge patch. With `restates` it has the record even if that is unchanged.
pub fn patch(before: &Fields, after: &Fields, restates: bool) -> Value {
    let mut patch = patch_without_record(before, after);
    if restates || before.ownership != after.ownership {
        let record = after.ownership.as_ref().map(|record| record.to_annotation());
        patch["metadata"]["annotations"][ANNOTATION] = json!(record);
    }
    patch
}

pub fn patch_without_record(before: &Fields, after: &Fields) -> Value {
    let annotations = changed_keys(&before.annotations, &after.annotations);
    let labels = changed_keys(&before.labels, &after.labels);
    let mut patch = json!({});
    for (field, keys) in [("labels", labels), ("annotations", annotations)] {
        if !keys.is_empty() {
            patch["metadata"][field] = keys.into();
        }
    }
    if before.pull_secrets != after.pull_secrets {
        let entries = after.pull_secrets.iter().map(|name| json!({"name": name}));
        patch["imagePullSecrets"] = entries.collect();
    }
    if before.automount != after.automount {
        patch["automountServiceAccountToken"] = json!(after.automount);
    }
    patch
}

fn changed_keys(before: &StringMap, after: &StringMap) -> Map<String, Value> {
    let keys = before.pairs().iter().chain(after.pairs()).map(|(key, _)| key);
    let changed = keys.filter(|key| before.get(key) != after.get(key));
    changed.map(|key| (key.clone(), json!(after.get(key)))).collect()
}

/// Claims those wanted fields whose present value another object's record says we set. Saved as
/// someone else's, such a value would come back when it is revoked.
pub fn inherit(
    namespace: &str,
    current: &Fields,
    copied: &Ownership,
    wanted: &WantedAccount,
) -> Fields {
    let (copied, mut record) =
        (copied.for_revoking(), Ownership::new(namespace, &wanted.name, false));
    let claims = |mut claims: Claims, present: &StringMap, wanted: &StringMap| {
        claims
            .retain(|key, claim| wanted.get(key).is_some() && present.get(key) == Some(&claim.set));
        claims
    };
    record.labels = claims(copied.labels, &current.labels, &wanted.labels);
    record.annotations = claims(copied.annotations, &current.annotations, &wanted.annotations);
    record.image_pull_secrets = copied.image_pull_secrets;
    record.image_pull_secrets.retain(|secret| wanted.pull_secrets.contains(secret));
    let is_present = |claim: &Claim<bool>| current.automount == Some(claim.set);
    record.automount =
        copied.automount.filter(|claim| wanted.automount.is_some() && is_present(claim));
    with_record(current.clone(), record)
}

/// Sets what is wanted, and records what that replaced. A value that someone else already
/// put there stays theirs.
pub fn grant(namespace: &str, current: &Fields, wanted: &WantedAccount) -> Fields {
    let mut fields = current.clone();
    let blank = || Ownership::new(namespace, &wanted.name, false);
    let mut record = fields.ownership.take().map_or_else(blank, |record| *record);
    grant_keys(&mut fields.labels, &mut record.labels, &wanted.labels);
    grant_keys(&mut fields.annotations, &mut record.annotations, &wanted.annotations);
    if let Some(automount) = wanted.automount {
        record.automount = claim(record.automount, fields.automount.replace(automount), automount);
    }
    let present: HashSet<&String> = current.pull_secrets.iter().collect();
    for secret in wanted.pull_secrets.iter().filter(|secret| !present.contains(secret)) {
        fields.pull_secrets.push(secret.clone());
        if !record.image_pull_secrets.contains(secret) {
            record.image_pull_secrets.push(secret.clone());
        }
    }
    with_record(fields, record)
}

/// Puts back whatever we set and no longer want, unless someone has changed it since.
pub fn withdraw(current: &Fields, wanted: &WantedAccount) -> Fields {
    let mut fields = current.clone();
    let Some(mut record) = fields.ownership.take() else { return fields };
    withdraw_keys(&mut fields.labels, &mut record.labels, &wanted.labels);
    withdraw_keys(&mut fields.annotations, &mut record.annotations, &wanted.annotations);
    if let Some(claim) = record.automount.take_if(|_| wanted.automount.is_none())
        && fields.automount == Some(claim.set)
    {
        fields.automount = claim.was;
    }
    let still_wanted: HashSet<&String> = wanted.pull_secrets.iter().collect();
    for secret in record.image_pull_secrets.extract_if(.., |secret| !still_wanted.contains(secret))
    {
        if let Some(index) = fields.pull_secrets.iter().position(|entry| *entry == secret) {
            fields.pull_secrets.remove(index);
        }
    }
    with_record(fields, *record)
}

/// Whether a label or an annotation that we had set is taken off, or put back as it was.
pub fn is_any_withdrawn(before: &Fields, after: &Fields) -> bool {
    let (Some(old), Some(new)) = (&before.ownership, &after.ownership) else { return false };
    let is_withdrawn = |old: &Claims, new: &Claims, was: &StringMap, is: &StringMap| {
        old.keys().any(|key| !new.contains_key(key) && was.get(key) != is.get(key))
    };
    is_withdrawn(&old.labels, &new.labels, &before.labels, &after.labels)
        || is_withdrawn(&old.annotations, &new.annotations, &before.annotations, &after.annotations)
}

/// `after`, with the wanted fields that we own in `before` put back where it leaves them out. A
/// value that contradicts ours stays as it is.
pub fn refill(before: &Fields, after: &Fields, wanted: &WantedAccount) -> Fields {
    let (mut fields, Some(record)) = (after.clone(), &before.ownership) else {
        return after.clone();
    };
    let labels = (&mut fields.labels, &record.labels, &wanted.labels);
    for (map, claims, wanted) in
        [labels, (&mut fields.annotations, &record.annotations, &wanted.annotations)]
    {
        for (key, value) in wanted.pairs().iter().filter(|(key, _)| claims.contains_key(key)) {
            map.set(key, map.get(key).or(Some(value)).cloned());
        }
    }
    let ours =
        wanted.pull_secrets.iter().filter(|secret| record.image_pull_secrets.contains(secret));
    fields.pull_secrets.extend(ours.filter(|secret| !after.pull_secrets.contains(secret)).cloned());
    fields.automount = after.automount.or(record.automount.as_ref().and(wanted.automount));
    Fields { ownership: after.ownership.clone().or(before.ownership.clone()), ..fields }
}

/// The wanted fields that we own in `before` and that `after` changes.
pub fn overwritten(before: &Fields, after: &Fields, wanted: &WantedAccount) -> Vec<String> {
    let Some(record) = &before.ownership else { return Vec::new() };
    let mut names = Vec::new();
    let labels = (&record.labels, &wanted.labels, &before.labels, &after.labels);
    let others =
        (&record.annotations, &wanted.annotations, &before.annotations, &after.annotations);
    for (kind, (claims, wanted, before, after)) in [("label", labels), ("annotation", others)] {
        for (key, value) in wanted.pairs() {
            let now = after.get(key);
            if claims.contains_key(key) && now != before.get(key) && now != Some(value) {
                names.push(format!("{kind} {key}"));
            }
        }
    }
    for secret in &record.image_pull_secrets {
        let listed = |list: &[String]| list.contains(secret);
        if listed(&wanted.pull_secrets)
            && listed(&before.pull_secrets)
            && !listed(&after.pull_secrets)
        {
            names.push(format!("pull secret {secret}"));
        }
    }
    let automount_moved =
        after.automount != before.automount && after.automount != wanted.automount;
    if record.automount.is_some() && wanted.automount.is_some() && automount_moved {
        names.push("automountServiceAccountToken".to_owned());
    }
    names
}

type Claims = BTreeMap<String, Claim<String>>;

fn grant_keys(map: &mut StringMap, claims: &mut Claims, wanted: &StringMap) {
    for (key, value) in wanted.pairs() {
        let found = map.set(key, Some(value.clone()));
        if let Some(claim) = claim(claims.remove(key), found, value.clone()) {
            claims.insert(key.clone(), claim);
        }
    }
}

fn withdraw_keys(map: &mut StringMap, claims: &mut Claims, wanted: &StringMap) {
    for (key, claim) in claims.extract_if(.., |key, _| wanted.get(key).is_none()) {
        if map.get(&key) == Some(&claim.set) {
            map.set(&key, claim.was);
        }
    }
}

/// Drift does not replace `was`: it stays what was there before we first came.
fn claim<T: PartialEq>(earlier: Option<Claim<T>>, found: Option<T>, set: T) -> Option<Claim<T>> {
    match earlier {
        Some(earlier) => Some(Claim { set, was: earlier.was }),
        None if found.as_ref() == Some(&set) => None,
        None => Some(Claim { set, was: found }),
    }
}

fn with_record(fields: Fields, record: Ownership) -> Fields {
    Fields { ownership: (!record.is_blank()).then(|| Box::new(record)), ..fields }
}
