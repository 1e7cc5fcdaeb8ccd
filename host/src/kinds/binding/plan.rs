//! What to do about a namespace's bindings.

use super::{RoleBinding, UNWATCHED, new_fields, sorted};
use crate::kinds::account::{Fields, fields};
use crate::kinds::{Change, Managed, ObjectId, Planner, ServiceAccount};
use crate::model::{Meta, Note, Reason, Role, Subject, WantedAccount, WantedBinding};
use std::collections::BTreeMap;

pub fn plan(planner: &mut Planner) {
    let (decision, snapshot, namespace) =
        (planner.decision, planner.snapshot, planner.snapshot.name());
    let mut wanted = BTreeMap::new();
    for account in &decision.accounts {
        let exists = account.create || snapshot.get::<ServiceAccount>(&account.name).is_some();
        for role in account.roles.iter().filter(|_| exists) {
            let name = RoleBinding::name_for(&account.name, role);
            let subjects = vec![Subject::account(namespace, &account.name)];
            wanted.insert(name.clone(), (RoleBinding::ours(&name, role, subjects), None));
        }
    }
    for named in &decision.bindings {
        wanted.insert(named.name.clone(), (RoleBinding::wanted(named, namespace), Some(named)));
    }
    for binding in snapshot.all::<RoleBinding>() {
        match wanted.remove(&binding.meta.name) {
            Some((wanted, named)) => binding.plan_wanted(&wanted, named, planner),
            None => binding.plan_unwanted(planner),
        }
    }
    for (new, _) in wanted.values() {
        let needs =
            new.account().map(|name| ObjectId { kind: "ServiceAccount", name: name.into() });
        planner.plan.changes.push(Change { needs, ..Change::write(None, new, namespace) });
    }
}

/// A binding's labels and annotations are set and withdrawn as an account's are.
pub fn metadata(WantedBinding { name, labels, annotations, .. }: &WantedBinding) -> WantedAccount {
    let (name, labels, annotations) = (name.clone(), labels.clone(), annotations.clone());
    WantedAccount { name, labels, annotations, ..WantedAccount::default() }
}

impl RoleBinding {
    fn ours(name: &str, role: &Role, subjects: Vec<Subject>) -> Self {
        let (meta, role) = (Meta::named(name), role.clone());
        Self { meta, role, subjects, created_by_us: true, has_lost_its_record: false, named: None }
    }

    pub fn wanted(wanted: &WantedBinding, namespace: &str) -> Self {
        let fields =
            fields::grant(namespace, &new_fields(namespace, &wanted.name), &metadata(wanted));
        Self::ours(&wanted.name, &wanted.role, Vec::new()).with(&wanted.subjects, Some(fields))
    }

    /// With these subjects, recorded as ours.
    fn with<'a>(
        &self,
        subjects: impl IntoIterator<Item = &'a Subject>,
        mut fields: Option<Fields>,
    ) -> Self {
        let subjects = sorted(subjects.into_iter().cloned());
        if let Some(record) = fields.as_mut().and_then(|fields| fields.ownership.as_mut()) {
            record.subjects = subjects.iter().map(Subject::to_string).collect();
            record.subjects.sort();
        }
        Self {
            subjects,
            named: fields.map(Box::new),
            meta: self.meta.clone(),
            role: self.role.clone(),
            ..*self
        }
    }

    /// The subjects that are there because we put them there. Taking out any other is a repair,
    /// which no hold and no problem delays.
    fn recorded(&self, namespace: &str) -> Vec<&Subject> {
        let record = self.named.as_ref().and_then(|fields| fields.ownership.as_ref());
        let is_recorded = |subject: &&Subject| match record {
            Some(record) => record.subjects.binary_search(&subject.to_string()).is_ok(),
            None => subject.is_account_of(namespace) && self.account() == Some(&subject.name),
        };
        self.subjects.iter().filter(is_recorded).collect()
    }

    /// Those of them that a problem keeps. A grant is the operator's word, and nothing that a
    /// policy or a tenant does outlasts it.
    fn kept(&self, planner: &Planner) -> Vec<&Subject> {
        let (protected, namespace) = (&planner.decision.protected, planner.snapshot.name());
        let mut subjects = self.recorded(namespace);
        subjects.retain(|subject| planner.grants.allows_subject(subject, namespace));
        subjects.retain(|subject| match self.account() {
            None => protected.keeps_subject(&self.meta.name, &self.role, subject),
            Some(account) => protected
                .fields_on(account)
                .iter()
                .flat_map(|it| &it.roles)
                .any(|it| it.matches(&self.role)),
        });
        subjects
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let namespace = planner.snapshot.name();
        if self.has_lost_its_record {
            planner.lost_record(self);
        } else if !self.created_by_us {
            // Someone else's.
        } else if self.meta.terminating {
            planner.held_by_finalizer(self);
        } else if !Self::is_granted(planner.grants) && !planner.grants.lenient {
            planner.leftover(self, UNWATCHED);
        } else {
            let recorded = self.recorded(namespace);
            let mut granted = recorded.clone();
            granted.retain(|it| {
                planner.grants.allows(&self.role) && planner.grants.allows_subject(it, namespace)
            });
            let is_abandoned = !granted.is_empty() && planner.abandons(self);
            if is_abandoned && granted == recorded {
                return;
            }
            let kept =
                if is_abandoned || granted.is_empty() { granted } else { self.kept(planner) };
            if kept.is_empty() {
                return planner.plan.changes.push(Change::delete(self));
            }
            planner.defer(self);
            let [repaired, less] =
                [recorded, kept].map(|it| self.with(it, self.named.as_deref().cloned()));
            planner.plan.changes.extend(Change::update(self, &repaired, &less, namespace));
        }
    }

    fn plan_wanted(&self, wanted: &Self, named: Option<&WantedBinding>, planner: &mut Planner) {
        let namespace = planner.snapshot.name();
        let is_right = self.role == wanted.role && self.subjects == wanted.subjects;
        if !self.created_by_us {
            if !self.meta.terminating {
                self.report_conflict(wanted, planner);
            }
        } else if self.meta.terminating
            && !is_right
            && (self.role != wanted.role || named.is_some())
        {
            planner.held_by_finalizer(self);
        } else if self.meta.terminating || (is_right && self.named == wanted.named) {
            // There is nothing to do, or nothing until it is gone.
        } else if self.role != wanted.role {
            planner.plan.changes.push(Change::replace(self, wanted, namespace));
        } else {
            let mut kept = self.kept(planner);
            kept.retain(|subject| wanted.subjects.binary_search(subject).is_err());
            if !kept.is_empty() {
                planner.defer(self);
            }
            let fields = self.named.as_deref().zip(named.map(metadata));
            let granted =
                fields.as_ref().map(|(now, wanted)| fields::grant(namespace, now, wanted));
            let withdrawn = granted
                .as_ref()
                .zip(fields)
                .map(|(now, (_, wanted))| fields::withdraw(now, &wanted));
            let granted =
                self.with(self.recorded(namespace).into_iter().chain(&wanted.subjects), granted);
            let withdrawn = self.with(kept.into_iter().chain(&wanted.subjects), withdrawn);
            planner.plan.changes.extend(Change::update(self, &granted, &withdrawn, namespace));
        }
    }

    fn report_conflict(&self, wanted: &Self, planner: &mut Planner) {
        let (name, role) = (&self.meta.name, &wanted.role);
        let fault = match wanted.account() {
            Some(_)
                if self.role == *role
                    && wanted.subjects.iter().all(|it| self.subjects.contains(it)) =>
            {
                return;
            }
            Some(account) => format!(" and does not grant {role} to {account}"),
            None => String::new(),
        };
        let text = format!(
            "RoleBinding {name} was not created by sakeeper{fault}; delete it to let sakeeper create its own"
        );
        planner.plan.notes.push(Note::new(Reason::BindingConflict, text));
    }
}
