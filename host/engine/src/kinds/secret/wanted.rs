//! The copies that a namespace's policies want, each with its source as it is now.

use super::content::conflict;
use super::{CopiedSecret, SecretCopy};
use crate::kinds::copies;
use crate::kinds::owned::WantedObject;
use crate::model::{Reason, Wanted, WantedCopy};
use crate::objects::SourceSecret;
use crate::planning::Planner;
use std::sync::Arc;

pub(crate) fn wanted<'a>(planner: &mut Planner<'a>) -> Vec<WantedObject<'a, CopiedSecret>> {
    let namespace = planner.snapshot.name();
    let mut all = Vec::new();
    for copy in &planner.decision.secrets {
        let is_in = |answer: &Wanted| answer.secrets.iter().any(|own| own.means_the_same(copy));
        // Nothing is copied onto itself.
        if copy.is_its_source_in(namespace) {
            continue;
        }
        if planner.grants.is_source(namespace, &copy.name) {
            let wanting = planner.results.wanting(is_in);
            planner.note(Reason::SecretConflict, conflict(&copy.name, &copy.source), &wanting);
            continue;
        }
        let mut content = CopiedSecret::of(copy, None, copy.metadata.clone());
        if let Some(source) = usable_source(copy, planner)
            && let Some(metadata) = copies::metadata_for(copy, &source.metadata, planner)
        {
            content = CopiedSecret::of(copy, Some(source), metadata);
        }
        all.push(WantedObject {
            name: copy.name.clone(),
            content,
            needs: Vec::new(),
            is_in: Box::new(is_in),
        });
    }
    all
}

/// With only the keys that are to be copied. `None`, with a note, if there is nothing to copy.
fn usable_source(copy: &WantedCopy, planner: &mut Planner) -> Option<Arc<SourceSecret>> {
    // A command that allows every source watches none.
    let (_, source) = planner.snapshot.sources.iter().find(|(name, _)| *name == copy.source)?;
    if source.as_ref().is_some_and(|source| source.is_token()) {
        let text = format!(
            "the source Secret {} is a ServiceAccount's token, which is never copied",
            copy.source
        );
        planner.source_missing(copy, text);
        return None;
    }
    let keys = source.as_ref().map(|source| source.keys());
    if !copies::check_source(SecretCopy::KIND.name, copy, keys, planner) {
        return None;
    }
    match &copy.keys {
        Some(keys) => Some(Arc::new(source.as_ref()?.with_only(keys))),
        None => source.clone(),
    }
}
