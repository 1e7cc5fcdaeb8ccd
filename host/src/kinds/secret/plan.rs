//! What to do about a namespace's copies.

use super::{SecretCopy, how_to_revoke};
use crate::kinds::{Change, Fate, Managed, ObjectId, Planner};
use crate::model::{Meta, PolicyName, Protected, Reason, Wanted, WantedSecret};

pub fn plan(planner: &mut Planner) {
    let (decision, snapshot, namespace) =
        (planner.decision, planner.snapshot, planner.snapshot.name());
    for wanted in &decision.secrets {
        let (name, found) = (&wanted.name, snapshot.get::<SecretCopy>(&wanted.name));
        if wanted.source.split_once('/') == Some((namespace, name)) {
            continue;
        }
        let wants = |it: &Wanted| {
            it.secrets.iter().any(|it| (&it.name, &it.source) == (name, &wanted.source))
        };
        let wanting = planner.voices.wanting(wants);
        // A source is never written, whatever record it has.
        if planner.grants.is_source(namespace, name)
            || found.is_some_and(|it| !it.is_marked() && !it.meta.terminating)
        {
            let text = format!(
                "Secret {name} was not created by sakeeper; delete it to let sakeeper copy {} there",
                wanted.source
            );
            planner.note(Reason::SecretConflict, text, &wanting);
            continue;
        }
        let is_outranked = |found: &SecretCopy| {
            found.source.as_ref() != Some(&wanted.source)
                && planner.voices.is_outranked(&found.owners, wants)
        };
        let is_outranked = found.is_some_and(is_outranked);
        match (found, SecretCopy::wanted(wanted, planner)) {
            (None, Some(mut copy)) => {
                copy.owners = planner.voices.shown(&wanting).to_vec();
                planner.add(Some(Change::write(None, &copy, namespace)), &wanting, Vec::new());
            }
            (Some(found), Some(copy)) if !is_outranked => found.repair(copy, wanting, planner),
            (Some(found), _)
                if found.is_marked() && (is_outranked || !found.is_allowed(planner)) =>
            {
                found.plan_unwanted(planner);
            }
            _ => {}
        }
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
                    owners: Vec::new(),
                    has_lost_its_record: false,
                    outline: source.outline.clone(),
                    is_immutable: false,
                    original: Some(source.clone()),
                });
            }
            None => "does not exist; its copies stay as they are until it is created",
        };
        let text = format!("the source Secret {} {why}", wanted.source);
        planner.note(Reason::SourceMissing, text, &[]);
        None
    }

    fn repair(&self, mut wanted: Self, wanting: Vec<PolicyName>, planner: &mut Planner) {
        let (namespace, is_stale) = (planner.snapshot.name(), self.outline != wanted.outline);
        if self.meta.terminating {
            if is_stale && self.is_marked() {
                planner.held_by_finalizer(self);
            }
            return;
        }
        let is_same = self.source == wanted.source;
        if !self.owners.is_empty() || (planner.voices.is_set && (is_stale || !is_same)) {
            let owners = || {
                planner.voices.owners(&ObjectId::of(self), &self.owners, wanting.clone(), |it| {
                    self.is_kept_by(it)
                })
            };
            wanted.owners = if is_same { owners() } else { wanting.clone() };
        }
        let change =
            if self.outline.r#type != wanted.outline.r#type || (is_stale && self.is_immutable) {
                // It takes nothing away, so no hold may leave a rotated credential in place.
                Some(Change { removes: false, ..Change::replace(self, &wanted, namespace) })
            } else {
                (is_stale || !is_same || self.owners != wanted.owners)
                    .then(|| Change::write(Some(self), &wanted, namespace))
            };
        planner.add(change, &wanting, Vec::new());
    }

    fn is_kept_by(&self, protected: &Protected) -> bool {
        protected.keeps_secret(&self.meta.name, self.source.as_deref().unwrap_or_default())
    }

    fn is_allowed(&self, planner: &Planner) -> bool {
        self.source.as_ref().is_some_and(|it| planner.grants.allows_secret(it, &self.meta.name))
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let name = &self.meta.name;
        if self.has_lost_its_record {
            planner.lost_record(self);
        } else if !self.is_marked() {
            // Someone else's.
        } else if self.meta.terminating {
            planner.held_by_finalizer(self);
        } else if planner.grants.stranded_secrets.contains(name) {
            planner.leftover(self, &format!("its grant is gone; {}", how_to_revoke(name)));
        } else {
            let (id, keeps) = (ObjectId::of(self), |it: &Protected| self.is_kept_by(it));
            match planner.voices.fate(&id, &self.owners, keeps) {
                fate if fate != Fate::Goes && self.is_allowed(planner) => {
                    planner.stays(
                        self,
                        &planner.voices.owners(&id, &self.owners, Vec::new(), keeps),
                        &fate,
                    );
                }
                _ => planner.add_whole(Some(Change::delete(self)), &[], &self.owners),
            }
        }
    }
}
