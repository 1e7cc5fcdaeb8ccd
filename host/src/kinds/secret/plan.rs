//! What to do about a namespace's copies.

use super::SecretCopy;
use crate::kinds::{Change, Managed, ObjectId, Planner};
use crate::model::{Meta, Owner, Protected, Reason, Wanted, WantedSecret};

pub fn plan(planner: &mut Planner) {
    let (decision, snapshot) = (planner.decision, planner.snapshot);
    for wanted in &decision.secrets {
        if wanted.source.split_once('/') != Some((snapshot.name(), &wanted.name)) {
            plan_wanted(wanted, planner);
        }
    }
    for found in snapshot.all::<SecretCopy>() {
        let is_wanted = decision.secrets.iter().any(|wanted| wanted.name == found.meta.name);
        if !is_wanted && !planner.grants.is_source(snapshot.name(), &found.meta.name) {
            found.plan_unwanted(planner);
        }
    }
}

fn plan_wanted(wanted: &WantedSecret, planner: &mut Planner) {
    let (snapshot, results) = (planner.snapshot, planner.results);
    let name = &wanted.name;
    let wants = |answer: &Wanted| {
        answer.secrets.iter().any(|copy| copy.name == *name && copy.source == wanted.source)
    };
    let (wanting, found) = (results.wanting(wants), snapshot.get::<SecretCopy>(name));
    // A source is never written, whatever record it has.
    if planner.grants.is_source(snapshot.name(), name)
        || found.is_some_and(|found| !found.is_marked() && !found.meta.terminating)
    {
        let text = format!(
            "Secret {name} was not created by sakeeper; delete it to let sakeeper copy {} there",
            wanted.source
        );
        return planner.note(Reason::SecretConflict, text, &wanting);
    }
    let copy = SecretCopy::wanted(wanted, wanting.clone(), planner);
    let Some(found) = found else {
        return planner.add(copy.map(|copy| Change::write(None, &copy, snapshot.name())), &wanting);
    };
    if !found.is_marked() {
        return;
    }
    if found.source.as_ref() != Some(&wanted.source) {
        if let Some(foreign) = results.foreign(&found.owners) {
            planner.loses_to(foreign, ObjectId::of(found).to_string(), &wanting);
            return found.plan_unwanted(planner);
        }
        if results.is_outranked(&found.owners, wants)
            || (copy.is_none() && !found.is_allowed(planner))
        {
            return found.plan_unwanted(planner);
        }
    }
    // While there is nothing to copy it stays as it is, but for its owners.
    let copy = copy.unwrap_or_else(|| SecretCopy { owners: wanting, ..found.clone() });
    found.repair(copy, planner);
}

impl SecretCopy {
    /// `None`, with a note, if there is nothing to copy.
    fn wanted(wanted: &WantedSecret, owners: Vec<Owner>, planner: &mut Planner) -> Option<Self> {
        // A command that allows every source watches none.
        let (_, source) =
            planner.snapshot.sources.iter().find(|(name, _)| *name == wanted.source)?;
        let missing = "does not exist; its copies stay as they are until it is created";
        if let Some(fault) = source.as_ref().map_or(Some(missing), |source| source.fault()) {
            let text = format!("the source Secret {} {fault}", wanted.source);
            planner.note(Reason::SourceMissing, text, &[]);
            return None;
        }
        Some(Self {
            meta: Meta::named(&wanted.name),
            source: Some(wanted.source.clone()),
            owners,
            has_lost_its_record: false,
            outline: source.as_ref()?.outline.clone(),
            is_immutable: false,
            original: source.clone(),
        })
    }

    fn repair(&self, mut wanted: Self, planner: &mut Planner) {
        let (namespace, is_stale) = (planner.snapshot.name(), self.outline != wanted.outline);
        if self.meta.terminating {
            if is_stale {
                planner.held_by_finalizer(self);
            }
            return;
        }
        let wanting = wanted.owners.clone();
        if self.source == wanted.source {
            let is_protected = |protected: &Protected| self.is_kept_by(protected);
            wanted.owners =
                planner.results.retain(&self.owners, wanting.clone(), is_protected).owners;
        }
        let change = if self.outline.r#type != wanted.outline.r#type
            || (is_stale && self.is_immutable)
        {
            Some(Change { removes: false, ..Change::replace(self, &wanted, namespace) })
        } else {
            let differs = is_stale || self.source != wanted.source || self.owners != wanted.owners;
            differs.then(|| Change::write(Some(self), &wanted, namespace))
        };
        planner.add(change, &wanting);
    }

    fn is_kept_by(&self, protected: &Protected) -> bool {
        protected.keeps_secret(&self.meta.name, self.source.as_deref().unwrap_or_default())
    }

    fn is_allowed(&self, planner: &Planner) -> bool {
        self.source
            .as_ref()
            .is_some_and(|source| planner.grants.allows_secret(source, &self.meta.name))
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        if self.has_lost_its_record {
            return planner.lost_record(self);
        }
        if !self.is_marked() {
            return;
        }
        let is_protected = |protected: &Protected| self.is_kept_by(protected);
        let retention = planner.results.retain(&self.owners, Vec::new(), is_protected);
        let is_allowed = self.is_allowed(planner);
        // With no grant we cannot take our name off one that we share. Its other owner makes it again.
        let is_only_theirs = retention.is_foreign && !planner.results.owns(&self.owners);
        if is_only_theirs || (retention.stays && is_allowed) {
            planner.report_orphan(self, &retention);
            let after = Self { owners: retention.owners, ..self.clone() };
            if after.owners != self.owners && is_allowed {
                planner.add(Some(Change::write(Some(self), &after, planner.snapshot.name())), &[]);
            }
        } else if self.meta.terminating {
            planner.held_by_finalizer(self);
        } else {
            let counts_for =
                if is_allowed { planner.results.counts_for(&self.owners) } else { Vec::new() };
            planner.add(Some(Change { counts_for, ..Change::delete(self) }), &[]);
        }
    }
}
