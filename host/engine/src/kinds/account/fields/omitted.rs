//! Leaves out of the cache what others have put in a list that is too long.
//!
//! A label or an annotation that we claim is still repaired and withdrawn, because a patch names
//! single keys. No new key is set, because we could not record the value that it replaces. A patch
//! replaces the pull secrets whole, so that list is not written at all, and its claims stay in the
//! record until it is short again.
//!
//! Say an account with our label and our pull secret gains 60,000 pull secrets, and then its policy
//! stops wanting it. The label is taken off. The pull secret stays, and is reported as left over.

use super::account_fields::{Fields, Omitted};
use crate::model::limits::{MOST_ENTRIES, is_too_long};
use crate::model::ownership::Ownership;
use std::collections::HashSet;

impl Fields {
    /// For fields that were just read from the server.
    pub(crate) fn omit_long_lists(&mut self) {
        let no_record = Ownership::default();
        let record = self.ownership.as_deref().unwrap_or(&no_record);

        let is_our_label = |key: &str| record.labels.contains_key(key);
        let their_labels = self.labels.pairs().iter().filter(|(key, _)| !is_our_label(key));
        let labels = is_too_long(their_labels.map(|(key, value)| key.len() + value.len()));
        if labels {
            self.labels.retain(is_our_label);
        }

        let is_our_annotation = |key: &str| record.annotations.contains_key(key);
        let their_annotations = self.annotations.keys().filter(|key| !is_our_annotation(key));
        let annotations = their_annotations.count() > MOST_ENTRIES;
        if annotations {
            self.annotations.retain(is_our_annotation);
        }

        let pull_secrets = omit_pull_secrets(&mut self.pull_secrets, &record.image_pull_secrets);
        self.omitted = Omitted { labels, annotations, pull_secrets };
    }
}

/// Returns whether it did. Only the first entry of a claimed name is ours.
fn omit_pull_secrets(listed: &mut Vec<String>, claimed: &[String]) -> bool {
    if !is_too_long(listed.iter().map(String::len)) {
        return false;
    }
    let mut unseen: HashSet<&String> = claimed.iter().collect();
    let mut ours = Vec::new();
    let mut their_sizes = Vec::new();
    for name in listed.iter() {
        if unseen.remove(name) {
            ours.push(name.clone());
        } else {
            their_sizes.push(name.len());
        }
    }
    if !is_too_long(their_sizes.into_iter()) {
        return false;
    }
    *listed = ours;
    true
}
