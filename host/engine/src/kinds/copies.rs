//! What copies of Secrets and of ConfigMaps have in common.

use super::account::validate_fields;
use crate::model::{CopyGrant, OwnMetadata, WantedAccount, WantedCopy};
use crate::planning::Planner;

pub(super) const MOST_KEYS: usize = 100;

/// Also sorts its keys.
pub(super) fn validate(copy: &mut WantedCopy) -> Result<(), String> {
    let grant = CopyGrant { source: copy.source.clone(), copy: copy.name.clone() };
    if !grant.is_valid() {
        return Err("its name is invalid, or its source is not NAMESPACE/NAME".to_owned());
    }
    if let Some(keys) = &mut copy.keys {
        keys.sort();
        keys.dedup();
        // An empty list must never come to mean all keys.
        if keys.is_empty() || keys.len() > MOST_KEYS {
            return Err(format!(
                "list 1 to {MOST_KEYS} keys, or leave `keys` out to copy them all"
            ));
        }
        if let Some(key) = keys.iter().find(|key| !is_data_key(key)) {
            return Err(format!("{key:?} is not a valid key"));
        }
    }
    validate_metadata(&copy.name, &copy.metadata)
}

fn is_data_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

/// The rules are the same as for an account's.
pub(super) fn validate_metadata(name: &str, metadata: &OwnMetadata) -> Result<(), String> {
    validate_fields(&WantedAccount {
        name: name.to_owned(),
        labels: metadata.labels.clone(),
        annotations: metadata.annotations.clone(),
        ..WantedAccount::default()
    })
}

/// Says whether there is anything to copy, and notes what is missing. `keys` are the source's, or
/// `None` if it does not exist.
pub(super) fn check_source<'k>(
    kind: &str,
    copy: &WantedCopy,
    keys: Option<impl Iterator<Item = &'k String>>,
    planner: &mut Planner,
) -> bool {
    let mut report = |fault: &str| {
        planner.source_missing(copy, format!("the source {kind} {} {fault}", copy.source));
    };
    let Some(keys) = keys else {
        report("does not exist; its copies stay as they are until it is created");
        return false;
    };
    let present = Vec::from_iter(keys);
    // Tools that fill Secrets in often create them empty first.
    if present.is_empty() {
        report("has no keys; its copies stay as they are until it has some");
        return false;
    }
    let Some(listed) = &copy.keys else { return true };
    let mut missing: Vec<&str> = Vec::new();
    for key in listed.iter().filter(|key| !present.contains(key)) {
        missing.push(key);
    }
    if !missing.is_empty() {
        report(&format!(
            "has no key {}; add it there, or take it out of `keys`",
            missing.join(" or ")
        ));
    }
    missing.len() < listed.len()
}

/// The copy's labels and annotations. `None`, with a note, if the source's cannot be written.
pub(super) fn metadata_for(
    copy: &WantedCopy,
    of_source: &OwnMetadata,
    planner: &mut Planner,
) -> Option<OwnMetadata> {
    if !copy.copy_metadata {
        return Some(copy.metadata.clone());
    }
    let joined = of_source.with(&copy.metadata);
    let Err(why) = validate_metadata(&copy.name, &joined) else { return Some(joined) };
    let text = format!("the metadata of the source {} cannot be copied: {why}", copy.source);
    planner.source_missing(copy, text);
    None
}
