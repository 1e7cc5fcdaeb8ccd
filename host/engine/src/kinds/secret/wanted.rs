//! The copies that a namespace's policies want, each with its source as it is now.

use super::CopiedSecret;
use super::content::conflict;
use crate::kinds::owned::WantedObject;
use crate::model::{Reason, Wanted, WantedSecret};
use crate::objects::SourceSecret;
use crate::planning::Planner;
use std::sync::Arc;

pub(crate) fn wanted<'a>(planner: &mut Planner<'a>) -> Vec<WantedObject<'a, CopiedSecret>> {
    let namespace = planner.snapshot.name();
    let mut all = Vec::new();
    for copy in &planner.decision.secrets {
        let is_in = |answer: &Wanted| {
            answer
                .secrets
                .iter()
                .any(|other| other.name == copy.name && other.source == copy.source)
        };
        // Nothing is copied onto itself.
        if copy.source.split_once('/') == Some((namespace, &copy.name)) {
            continue;
        }
        if planner.grants.is_source(namespace, &copy.name) {
            let wanting = planner.results.wanting(is_in);
            planner.note(Reason::SecretConflict, conflict(&copy.name, &copy.source), &wanting);
            continue;
        }
        all.push(WantedObject {
            name: copy.name.clone(),
            content: CopiedSecret::of(&copy.source, usable_source(copy, planner)),
            needs: None,
            is_in: Box::new(is_in),
        });
    }
    all
}

/// `None`, with a note, if there is nothing to copy.
fn usable_source(copy: &WantedSecret, planner: &mut Planner) -> Option<Arc<SourceSecret>> {
    // A command that allows every source watches none.
    let (_, source) = planner.snapshot.sources.iter().find(|(name, _)| *name == copy.source)?;
    let fault = match source {
        Some(source) => source.fault(),
        None => Some("does not exist; its copies stay as they are until it is created"),
    };
    let Some(fault) = fault else { return source.clone() };
    planner.note(Reason::SourceMissing, format!("the source Secret {} {fault}", copy.source), &[]);
    None
}
