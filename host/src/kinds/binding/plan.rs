//! What to do about a namespace's bindings.

use super::{RoleBinding, UNWATCHED, new_fields, sorted};
use crate::kinds::account::{Fields, fields};
use crate::kinds::{Change, Fate, Managed, ObjectId, Planner, ServiceAccount};
use crate::model::{
    Meta, PolicyName, Protected, Reason, Role, Subject, Wanted, WantedAccount, WantedBinding,
};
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
    for (mut new, named) in wanted.into_values() {
        let needs =
            new.account().map(|name| ObjectId { kind: "ServiceAccount", name: name.into() });
        if planner.voices.is_set {
            new.owners = planner.voices.wanting(|it| new.is_in(it, named));
        }
        planner.add(
            Some(Change { needs, ..Change::write(None, &new, namespace) }),
            &new.owners,
            Vec::new(),
        );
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
        Self {
            meta,
            role,
            subjects,
            created_by_us: true,
            has_lost_its_record: false,
            named: None,
            owners: Vec::new(),
        }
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
            owners: self.owners.clone(),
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

    /// Whether a policy wants this binding, which is `named` unless it is an account's.
    fn is_in(&self, answer: &Wanted, named: Option<&WantedBinding>) -> bool {
        match named {
            Some(named) => answer.bindings.iter().any(|it| it.means_the_same(named)),
            None => self
                .account()
                .and_then(|name| answer.account(name))
                .is_some_and(|it| it.roles.contains(&self.role)),
        }
    }

    fn is_kept_by(&self, protected: &Protected, subject: &Subject) -> bool {
        match self.account() {
            None => protected.keeps_subject(&self.meta.name, &self.role, subject),
            Some(account) => protected
                .fields_on(account)
                .iter()
                .flat_map(|it| &it.roles)
                .any(|it| it.matches(&self.role)),
        }
    }

    /// Those of the unwanted among them that stay, and why. A grant is the operator's word, and
    /// nothing that a policy or a tenant does outlasts it.
    fn kept(
        &self,
        owners: &[PolicyName],
        wanted: &[Subject],
        planner: &Planner,
    ) -> (Vec<&Subject>, Fate) {
        let (id, namespace, grants) = (ObjectId::of(self), planner.snapshot.name(), planner.grants);
        let (mut subjects, mut why) = (self.recorded(namespace), Fate::Goes);
        subjects.retain(|subject| {
            let is_granted = grants.allows(&self.role) && grants.allows_subject(subject, namespace);
            if !is_granted || wanted.binary_search(subject).is_ok() {
                return false;
            }
            let fate = planner.voices.fate(&id, owners, |it| self.is_kept_by(it, subject));
            why = why.clone().max(fate.clone());
            fate != Fate::Goes
        });
        (subjects, why)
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
            let (recorded, (kept, fate)) =
                (self.recorded(namespace), self.kept(&self.owners, &[], planner));
            if kept.is_empty() {
                return planner.add_whole(Some(Change::delete(self)), &[], &self.owners);
            }
            let keeps =
                |protected: &Protected| kept.iter().any(|it| self.is_kept_by(protected, it));
            let owners =
                planner.voices.owners(&ObjectId::of(self), &self.owners, Vec::new(), keeps);
            planner.stays(self, &owners, &fate);
            if fate == Fate::Deferred || kept != recorded || owners != self.owners {
                let with = |subjects| Self {
                    owners: owners.clone(),
                    ..self.with(subjects, self.named.as_deref().cloned())
                };
                let update = Change::update(self, &with(recorded), &with(kept), namespace);
                planner.add_whole(update, &owners, &owners);
            }
        }
    }

    fn plan_wanted(&self, wanted: &Self, named: Option<&WantedBinding>, planner: &mut Planner) {
        let (namespace, voices) = (planner.snapshot.name(), planner.voices);
        let is_right = self.role == wanted.role
            && self.subjects == wanted.subjects
            && self.named == wanted.named;
        let wants = |answer: &Wanted| wanted.is_in(answer, named);
        if !self.created_by_us {
            if !self.meta.terminating {
                self.report_conflict(wanted, &voices.wanting(wants), planner);
            }
        } else if self.meta.terminating {
            if named.is_some() && (self.role != wanted.role || self.subjects != wanted.subjects) {
                planner.held_by_finalizer(self);
            }
        } else if is_right && self.owners.is_empty() {
            // A record that names nobody is never rewritten for that alone.
        } else if !is_right && named.is_some() && voices.is_outranked(&self.owners, wants) {
            self.plan_unwanted(planner);
        } else if self.role != wanted.role {
            let wanted =
                Self { owners: voices.shown(&voices.wanting(wants)).to_vec(), ..wanted.clone() };
            planner.add_whole(
                Some(Change::replace(self, &wanted, namespace)),
                &wanted.owners,
                &self.owners,
            );
        } else {
            self.plan_update(wanted, named, voices.wanting(wants), planner);
        }
    }

    fn plan_update(
        &self,
        wanted: &Self,
        named: Option<&WantedBinding>,
        wanting: Vec<PolicyName>,
        planner: &mut Planner,
    ) {
        let (namespace, voices, id) = (planner.snapshot.name(), planner.voices, ObjectId::of(self));
        // Whoever wins has it whole, so only their problems keep a subject.
        let is_contested =
            self.owners.is_empty() && voices.all.iter().any(|it| it.answer.is_none());
        let keepers = if is_contested { &[][..] } else { &wanting };
        let (kept, fate) = self.kept(keepers, &wanted.subjects, planner);
        planner.stays(self, keepers, &fate.min(Fate::Deferred));
        let fields = self.named.as_deref().zip(named.map(metadata));
        let granted = fields.as_ref().map(|(now, wanted)| fields::grant(namespace, now, wanted));
        let withdrawn =
            granted.as_ref().zip(fields).map(|(now, (_, wanted))| fields::withdraw(now, &wanted));
        let granted =
            self.with(self.recorded(namespace).into_iter().chain(&wanted.subjects), granted);
        let withdrawn = self.with(kept.into_iter().chain(&wanted.subjects), withdrawn);
        let keeps =
            |protected: &Protected| self.subjects.iter().any(|it| self.is_kept_by(protected, it));
        let owners = voices.owners(&id, &self.owners, wanting.clone(), keeps);
        let [granted, withdrawn] = [granted, withdrawn].map(|after| {
            let is_named = !self.owners.is_empty() || (voices.is_set && after != *self);
            if is_named { Self { owners: owners.clone(), ..after } } else { after }
        });
        // A hold on the subjects that it loses is the winner's, so it outlasts the change of owner.
        planner.add_whole(Change::update(self, &granted, &withdrawn, namespace), &wanting, keepers);
    }

    fn report_conflict(&self, wanted: &Self, wanting: &[PolicyName], planner: &mut Planner) {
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
        planner.note(Reason::BindingConflict, text, wanting);
    }
}
