//! The one planner for all owned kinds.
//!
//! An object of ours has the parts that are wanted, and those that a problem or a hold keeps. Say a
//! binding has the subjects `web` and `oncall`, and the policy now wants `web` and has a problem with
//! `oncall`: both stay. A subject that a tenant adds goes at once, and so does one whose grant the
//! operator has dropped. With no part left, the object is deleted. Someone else's is never written.

use super::{Claim, Content, Owned, UnderFinalizer, WantedObject};
use crate::model::{Boundary, Owner, Protected};
use crate::objects::{Change, Edit, Field, Managed};
use crate::planning::{Planner, Retention};
use serde_json::json;
use std::collections::BTreeMap;

/// `existing` and `wanted` are of one kind.
pub(crate) fn plan<'a, C: Content>(
    existing: impl IntoIterator<Item = &'a Owned<C>>,
    wanted: Vec<WantedObject<C>>,
    planner: &mut Planner,
) {
    let snapshot = planner.snapshot;
    let mut missing: BTreeMap<&str, &WantedObject<C>> =
        wanted.iter().map(|object| (object.name.as_str(), object)).collect();
    for found in existing {
        if found.content.is_off_limits(snapshot.name(), &found.meta.name, planner.grants) {
            continue;
        }
        match (missing.remove(found.meta.name.as_str()), found.claim) {
            (Some(wanted), Claim::Ours) => found.plan_wanted(wanted, planner),
            (Some(wanted), Claim::RecordLost)
                if found.content.can_be_reclaimed(&wanted.content) =>
            {
                found.plan_wanted(wanted, planner)
            }
            (Some(wanted), _) => found.report_conflict(wanted, planner),
            (None, Claim::Ours) => found.plan_unwanted(planner),
            (None, Claim::RecordLost) if found.expired_at(planner).is_some() => {
                found.plan_unwanted(planner)
            }
            (None, Claim::RecordLost) => planner.lost_record(found),
            (None, Claim::Theirs) => {}
        }
    }
    for wanted in missing.into_values().filter(|wanted| wanted.content.is_known()) {
        let wanting = planner.results.wanting(&wanted.is_in);
        let new = Owned::new(&wanted.name, wanted.content.clone(), wanting);
        let mut create = Change::write(None, &new, snapshot.name());
        create.needs.clone_from(&wanted.needs);
        create.goes_first = wanted.content.goes_first();
        create.gives_access = true;
        planner.add(Some(create), &new.owners);
    }
}

impl<C: Content> Owned<C> {
    fn plan_wanted(&self, wanted: &WantedObject<C>, planner: &mut Planner) {
        let results = planner.results;
        let wanting = results.wanting(&wanted.is_in);
        if !self.content.was_made_as(&wanted.content) {
            if let Some(foreign) = results.foreign(&self.owners) {
                planner.loses_to(foreign, self.id().to_string(), &wanting);
                return self.plan_unwanted(planner);
            }
            if results.is_outranked(&self.owners, &wanted.is_in) {
                return self.plan_unwanted(planner);
            }
        }
        // While the wanted content is not known, the object stays as it is if its grant lets it.
        let content = if wanted.content.is_known() {
            &wanted.content
        } else if !self.granted_parts(planner).is_empty()
            && self.content.may_stay_for(&wanted.content)
        {
            &self.content
        } else {
            return self.plan_unwanted(planner);
        };

        if self.meta.terminating && self.content.under_finalizer() == UnderFinalizer::Report {
            if self.content != *content {
                planner.held_by_finalizer(self);
            }
        } else if self.content.needs_replacing(content) {
            self.plan_replacement(content, wanting, planner);
        } else {
            self.plan_update(content, wanting, planner);
        }
    }

    fn plan_replacement(&self, wanted: &C, wanting: Vec<Owner>, planner: &mut Planner) {
        if self.meta.terminating {
            let text =
                format!("{} cannot be replaced while a finalizer holds it; remove that", self.id());
            planner.note(C::CONFLICT, text, &wanting);
            return self.plan_unwanted(planner);
        }
        let loses_parts = !self.surplus_parts(wanted, &wanting, planner).is_empty();
        if loses_parts && planner.results.is_held(&self.owners) {
            return self.plan_unwanted(planner);
        }
        let new = Self::new(&self.meta.name, wanted.clone(), wanting);
        let mut change = Change::replace(self, &new, planner.snapshot.name());
        let is_still_wanted = |part| self.content.is_still_wanted(part, wanted);
        change.removes = !self.content.parts().iter().all(is_still_wanted);
        self.add_change(Some(change), loses_parts, &new.owners, planner);
    }

    fn plan_update(&self, wanted: &C, wanting: Vec<Owner>, planner: &mut Planner) {
        let results = planner.results;
        let is_taken = results.is_taken_from_a_team(&self.owners, &wanting);
        let is_held = !is_taken && results.is_held(&self.owners);
        // Whoever wins has the object whole, so only their problems keep a part.
        let (kept, lost): (Vec<_>, Vec<_>) =
            (self.surplus_parts(wanted, &wanting, planner).into_iter())
                .partition(|part| is_held || self.retention(&wanting, &[part], planner).stays);
        let mut content = self.content.updated(wanted, &kept, is_held);
        if is_held {
            content = content.repaired(planner.snapshot).unwrap_or(content);
        }
        let loses_anything = !lost.is_empty() || self.content.loses_anything_else(&content);

        let mut owners = wanting.clone();
        if self.content.keeps_its_owners(wanted) {
            let is_protected = |protected: &Protected| {
                self.content.parts().iter().any(|part| self.is_kept_by(protected, part))
            };
            owners = results.retain(&self.owners, owners, is_protected).owners;
        }
        let change = Change::update(self, &self.with(content, owners), planner.snapshot.name());
        self.add_change(change, loses_anything && !is_taken, &wanting, planner);
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let namespace = planner.snapshot.name();
        let is_allowed = self.is_allowed(planner);
        let granted = self.granted_parts(planner);
        let retention = self.retention(&self.owners, &granted, planner);
        // With no grant we cannot take our name off one that we share. Its other owner makes it again.
        if retention.is_foreign && (is_allowed || !planner.results.owns(&self.owners)) {
            planner.report_orphan(self, &retention);
            if is_allowed {
                let after = self.with(self.content.clone(), retention.owners);
                self.add_change(Change::update(self, &after, namespace), false, &[], planner);
            }
            return;
        }

        let is_granted = !granted.is_empty();
        let (kept, lost): (Vec<_>, Vec<_>) = (granted.into_iter())
            .partition(|part| self.retention(&self.owners, &[part], planner).stays);
        let change = if !kept.is_empty() {
            planner.report_orphan(self, &retention);
            let mut content = self.content.with_only(&kept);
            // A tenant can cause a problem, so one must not let their edits stay.
            if planner.results.owns(&retention.owners) {
                content = content.repaired(planner.snapshot).unwrap_or(content);
            }
            let update = Change::update(self, &self.with(content, retention.owners), namespace);
            update.map(|update| Change { is_only_kept: true, ..update })
        } else if !self.meta.terminating {
            let deletion = self.deletion(is_granted, planner);
            return planner.add(deletion, &[]);
        } else if self.content.under_finalizer() != UnderFinalizer::Empty {
            return planner.held_by_finalizer(self);
        } else if is_allowed {
            let emptied = self.with(self.content.with_only(&[]), retention.owners);
            Change::update(self, &emptied, namespace)
        } else if self.content.parts().is_empty() {
            None
        } else {
            // Without the grant, the server refuses every other change to it.
            let patch = json!({"metadata": {"finalizers": null}});
            Some(Change::clear(self, Field::Finalizers, "all", patch))
        };
        self.add_change(change, !lost.is_empty(), &[], planner);
    }

    fn report_conflict(&self, wanted: &WantedObject<C>, planner: &mut Planner) {
        // One that is on its way out is no conflict.
        if !self.meta.terminating
            && let Some(text) = self.content.conflict(&self.meta.name, &wanted.content)
        {
            planner.note(C::CONFLICT, text, &planner.results.wanting(&wanted.is_in));
        }
    }

    /// `is_counted`: it takes away something that a policy gave, which counts for `maxRemovals`.
    fn add_change(
        &self,
        change: Option<Change>,
        is_counted: bool,
        wanting: &[Owner],
        planner: &mut Planner,
    ) {
        let Some(mut change) = change else { return };
        change.removes |= change.edits.iter().any(Edit::revokes);
        change.gives_access =
            change.then.is_some() || change.edits.iter().any(|edit| edit.to.is_some());
        if is_counted {
            change.counts_for = planner.results.counts_for(&self.owners);
        }
        planner.add(Some(change), wanting);
    }

    fn is_allowed(&self, planner: &Planner) -> bool {
        self.content.is_allowed(&self.meta.name, planner.grants)
    }

    /// The parts that we put there, and that its expiry, the grants and its owner's boundary still allow.
    fn granted_parts(&self, planner: &Planner) -> Vec<&C::Part> {
        if self.expired_at(planner).is_some() || !self.is_allowed(planner) {
            return Vec::new();
        }
        let namespace = planner.snapshot.name();
        let is_granted = |part: &&C::Part| {
            let name = &self.meta.name;
            let is_within =
                |boundary: &Boundary| self.content.is_within(boundary, part, namespace, name);
            self.content.is_granted(part, namespace, name, planner.grants)
                && !planner.results.is_out_of_bounds(&self.owners, is_within)
        };
        self.content.parts().iter().filter(is_granted).collect()
    }

    /// Those of them that are not wanted any more, and that a hold or a problem could keep.
    fn surplus_parts(&self, wanted: &C, wanting: &[Owner], planner: &Planner) -> Vec<&C::Part> {
        if planner.results.is_taken_from_a_team(&self.owners, wanting) {
            return Vec::new();
        }
        let mut parts = self.granted_parts(planner);
        parts.retain(|part| !self.content.is_still_wanted(part, wanted));
        parts
    }

    /// What these owners make of parts that none of them wants.
    fn retention(&self, owners: &[Owner], parts: &[&C::Part], planner: &Planner) -> Retention {
        let is_protected =
            |protected: &Protected| parts.iter().any(|part| self.is_kept_by(protected, part));
        planner.results.retain(owners, Vec::new(), is_protected)
    }

    fn is_kept_by(&self, protected: &Protected, part: &C::Part) -> bool {
        self.content.is_kept_by(protected, &self.meta.name, part)
    }
}
