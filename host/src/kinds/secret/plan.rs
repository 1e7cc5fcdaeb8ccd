//! What to do about a namespace's copies.

use super::{SecretCopy, how_to_revoke};
use crate::kinds::{Change, Managed, Planner};
use crate::model::{Meta, Note, Reason, WantedSecret};

pub fn plan(planner: &mut Planner) {
    let (decision, snapshot, namespace) =
        (planner.decision, planner.snapshot, planner.snapshot.name());
    for wanted in &decision.secrets {
        let (name, found) = (&wanted.name, snapshot.get::<SecretCopy>(&wanted.name));
        if wanted.source.split_once('/') == Some((namespace, name)) {
            continue;
        }
        // A source is never written, whatever record it has.
        if planner.grants.is_source(namespace, name)
            || found.is_some_and(|it| !it.is_marked() && !it.meta.terminating)
        {
            let text = format!(
                "Secret {name} was not created by sakeeper; delete it to let sakeeper copy {} there",
                wanted.source
            );
            planner.plan.notes.push(Note::new(Reason::SecretConflict, text));
            continue;
        }
        let change = match (found, SecretCopy::wanted(wanted, planner)) {
            (None, Some(copy)) => Some(Change::write(None, &copy, namespace)),
            (Some(found), Some(copy)) => found.repair(&copy, planner),
            (Some(found), None) if found.is_marked() && !found.is_allowed(planner) => {
                found.plan_unwanted(planner);
                None
            }
            (_, None) => None,
        };
        planner.plan.changes.extend(change);
    }
    for found in snapshot.all::<SecretCopy>() {
        let is_wanted = decision.secrets.iter().any(|wanted| wanted.name == found.meta.name);
        if !is_wanted && !planner.grants.is_source(namespace, &found.meta.name) {
            found.plan_unwanted(planner);
        }
    }
}

impl SecretCopy {
    /// `None`, with a note, if there is nothing to copy.
    fn wanted(wanted: &WantedSecret, planner: &mut Planner) -> Option<Self> {
        // A command that allows every source watches none.
        let (_, source) =
            planner.snapshot.sources.iter().find(|(name, _)| *name == wanted.source)?;
        let why = match source {
            Some(source) if source.is_token() => {
                "is a ServiceAccount's token, which is never copied"
            }
            Some(source) => {
                return Some(Self {
                    meta: Meta::named(&wanted.name),
                    source: Some(wanted.source.clone()),
                    has_lost_its_record: false,
                    outline: source.outline.clone(),
                    is_immutable: false,
                    original: Some(source.clone()),
                });
            }
            None => "does not exist; its copies stay as they are until it is created",
        };
        let text = format!("the source Secret {} {why}", wanted.source);
        planner.plan.notes.push(Note::new(Reason::SourceMissing, text));
        None
    }

    fn repair(&self, wanted: &Self, planner: &mut Planner) -> Option<Change> {
        let (namespace, is_stale) = (planner.snapshot.name(), self.outline != wanted.outline);
        if self.meta.terminating {
            if is_stale && self.is_marked() {
                planner.held_by_finalizer(self);
            }
            None
        } else if self.outline.r#type != wanted.outline.r#type || (is_stale && self.is_immutable) {
            // It takes nothing away, so no hold may leave a rotated credential in place.
            Some(Change { removes: false, ..Change::replace(self, wanted, namespace) })
        } else {
            (is_stale || self.source != wanted.source)
                .then(|| Change::write(Some(self), wanted, namespace))
        }
    }

    fn is_allowed(&self, planner: &Planner) -> bool {
        self.source.as_ref().is_some_and(|it| planner.grants.allows_secret(it, &self.meta.name))
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let (name, source) = (&self.meta.name, self.source.as_deref().unwrap_or_default());
        if self.has_lost_its_record {
            planner.lost_record(self);
        } else if !self.is_marked() {
            // Someone else's.
        } else if self.meta.terminating {
            planner.held_by_finalizer(self);
        } else if !Self::is_granted(planner.grants) && !planner.grants.lenient {
            planner.leftover(self, &format!("there is no --allow-secret; {}", how_to_revoke(name)));
        } else if self.is_allowed(planner) && planner.decision.protected.keeps_secret(name, source)
        {
            planner.defer(self);
        } else if !self.is_allowed(planner) || !planner.abandons(self) {
            planner.plan.changes.push(Change::delete(self));
        }
    }
}
