//! What to do about a namespace's bindings.
//!
//! A binding of ours has the subjects that are wanted, and those that a problem or a hold keeps. Any
//! other subject goes at once: one that someone added, and one whose grant the operator has dropped.

use super::RoleBinding;
use super::wish::{self, Wish};
use crate::kinds::account::fields;
use crate::kinds::{Action, Change, Edit, ObjectId, Planner};
use crate::model::{Protected, Reason, Subject};
use serde_json::json;

pub fn plan(planner: &mut Planner) {
    let (snapshot, mut wishes) = (planner.snapshot, wish::all(planner));
    for binding in snapshot.all::<RoleBinding>() {
        match wishes.remove(&binding.meta.name) {
            Some(wish) if binding.created_by_us => binding.plan_wanted(&wish, planner),
            Some(wish) if !binding.meta.terminating => {
                binding.report_conflict(&wish.binding, planner)
            }
            None if binding.created_by_us => binding.plan_unwanted(planner),
            None if binding.has_lost_its_record => planner.lost_record(&**binding),
            _ => {}
        }
    }
    for Wish { binding: new, .. } in wishes.into_values() {
        let needs =
            new.account().map(|name| ObjectId { kind: "ServiceAccount", name: name.into() });
        planner
            .add(Some(Change { needs, ..Change::write(None, &new, snapshot.name()) }), &new.owners);
    }
}

impl RoleBinding {
    fn plan_wanted(&self, wish: &Wish, planner: &mut Planner) {
        let (wanted, results) = (&wish.binding, planner.results);
        if !self.was_made_as(wanted) {
            if let Some(foreign) = results.foreign(&self.owners) {
                planner.loses_to(foreign, ObjectId::of(self).to_string(), &wanted.owners);
                return self.plan_unwanted(planner);
            }
            if results.is_outranked(&self.owners, |answer| wish.is_in(answer)) {
                return self.plan_unwanted(planner);
            }
        }
        if self.role == wanted.role {
            return self.plan_update(wish, planner);
        }
        // A binding's role cannot be changed.
        let granted = self.granted_subjects(planner);
        if self.meta.terminating {
            let text = format!(
                "{} cannot be replaced while a finalizer holds it; remove that",
                ObjectId::of(self)
            );
            planner.note(Reason::BindingConflict, text, &wanted.owners);
            self.plan_unwanted(planner);
        } else if results.is_held(&self.owners) && !granted.is_empty() {
            self.plan_unwanted(planner);
        } else {
            let change = Change::replace(self, wanted, planner.snapshot.name());
            planner.add(Some(self.removing(change, !granted.is_empty(), planner)), &wanted.owners);
        }
    }

    fn plan_update(&self, wish: &Wish, planner: &mut Planner) {
        let wanted = &wish.binding;
        let (results, namespace) = (planner.results, planner.snapshot.name());
        let is_held = results.is_held(&self.owners);
        let mut unwanted = self.granted_subjects(planner);
        unwanted.retain(|subject| wanted.subjects.binary_search(subject).is_err());
        // Whoever wins has it whole, so only their problems keep a subject.
        let (kept, lost): (Vec<_>, Vec<_>) = unwanted.into_iter().partition(|subject| {
            let is_protected = |protected: &Protected| self.is_kept_by(protected, subject);
            is_held || results.retain(&wanted.owners, Vec::new(), is_protected).stays
        });

        let (mut fields, mut loses_fields) = (None, false);
        if let Some((now, named)) = self.named.as_deref().zip(wish.named) {
            let metadata = wish::metadata(named);
            let granted = fields::grant(namespace, now, &metadata);
            let withdrawn =
                if is_held { granted.clone() } else { fields::withdraw(&granted, &metadata) };
            loses_fields = !withdrawn.has_the_values_of(&granted);
            fields = Some(withdrawn);
        }
        let mut after = self.with(kept.into_iter().chain(&wanted.subjects), fields);
        let is_protected = |protected: &Protected| {
            self.subjects.iter().any(|subject| self.is_kept_by(protected, subject))
        };
        after.owners = results.retain(&self.owners, wanted.owners.clone(), is_protected).owners;
        let change = Change::update(self, &after, namespace);
        let is_counted = loses_fields || !lost.is_empty();
        planner
            .add(change.map(|change| self.removing(change, is_counted, planner)), &wanted.owners);
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let (results, namespace) = (planner.results, planner.snapshot.name());
        let granted = self.granted_subjects(planner);
        let retain = |subjects: &[&Subject]| {
            let is_protected = |protected: &Protected| {
                subjects.iter().any(|subject| self.is_kept_by(protected, subject))
            };
            results.retain(&self.owners, Vec::new(), is_protected)
        };
        let retention = retain(&granted);
        let is_allowed = planner.grants.allows(&self.role);
        // With no grant we cannot take our name off one that we share. Its other owner makes it again.
        if retention.is_foreign && (is_allowed || !results.owns(&self.owners)) {
            planner.report_orphan(self, &retention);
            let after = Self { owners: retention.owners, ..self.clone() };
            if is_allowed {
                planner.add(Change::update(self, &after, namespace), &[]);
            }
            return;
        }
        let (kept, lost): (Vec<_>, Vec<_>) =
            granted.into_iter().partition(|subject| retain(&[subject]).stays);
        let change = if kept.is_empty() && !self.meta.terminating {
            Some(Change::delete(self))
        } else if !is_allowed {
            (!self.subjects.is_empty()).then(|| self.without_finalizers())
        } else {
            if !kept.is_empty() {
                planner.report_orphan(self, &retention);
            }
            // With none kept, this is what ends the access of a binding that a finalizer holds.
            let after = Self {
                owners: retention.owners,
                ..self.with(kept, self.named.as_deref().cloned())
            };
            Change::update(self, &after, namespace)
        };
        planner.add(change.map(|change| self.removing(change, !lost.is_empty(), planner)), &[]);
    }

    /// Without the right to bind its role, the server refuses every other change to a binding.
    fn without_finalizers(&self) -> Change {
        let action = Action::Update(self.meta.clone(), json!({"metadata": {"finalizers": null}}));
        let edit = Edit { field: "finalizers".into(), from: Some("all".into()), to: None };
        Change { edits: vec![edit], intent: 1, ..Change::new(ObjectId::of(self), action) }
    }

    fn removing(&self, mut change: Change, is_counted: bool, planner: &Planner) -> Change {
        change.removes |= change.edits.iter().any(|edit| edit.to.is_none());
        if is_counted {
            change.counts_for = planner.results.counts_for(&self.owners);
        }
        change
    }

    /// Whether its record says what `wanted`'s would, whatever others have done to it since.
    fn was_made_as(&self, wanted: &Self) -> bool {
        let made = |binding: &Self| {
            let fields = binding.named.as_ref()?;
            Some((fields.intent(), fields.ownership.as_ref()?.subjects.clone()))
        };
        self.role == wanted.role && made(self) == made(wanted)
    }

    /// The subjects that we put there, and that the grants still allow.
    fn granted_subjects(&self, planner: &Planner) -> Vec<&Subject> {
        let (grants, namespace) = (planner.grants, planner.snapshot.name());
        let record = self.named.as_ref().and_then(|fields| fields.ownership.as_ref());
        let is_recorded = |subject: &&Subject| match record {
            Some(record) => record.subjects.binary_search(&subject.to_string()).is_ok(),
            None => subject.is_account_of(namespace) && self.account() == Some(&subject.name),
        };
        let is_granted = |subject: &&Subject| {
            grants.allows(&self.role) && grants.allows_subject(subject, namespace)
        };
        self.subjects.iter().filter(is_recorded).filter(is_granted).collect()
    }

    fn is_kept_by(&self, protected: &Protected, subject: &Subject) -> bool {
        let Some(account) = self.account() else {
            return protected.keeps_subject(&self.meta.name, &self.role, subject);
        };
        let kept = protected.fields_on(account);
        kept.iter().flat_map(|fields| &fields.roles).any(|role| role.matches(&self.role))
    }

    fn report_conflict(&self, wanted: &Self, planner: &mut Planner) {
        let (name, role) = (&self.meta.name, &wanted.role);
        let does_the_job = self.role == *role
            && wanted.subjects.iter().all(|subject| self.subjects.contains(subject));
        let fault = match wanted.account() {
            Some(_) if does_the_job => return,
            Some(account) => format!(" and does not grant {role} to {account}"),
            None => String::new(),
        };
        let text = format!(
            "RoleBinding {name} was not created by sakeeper{fault}; delete it to let sakeeper create its own"
        );
        planner.note(Reason::BindingConflict, text, &wanted.owners);
    }
}
