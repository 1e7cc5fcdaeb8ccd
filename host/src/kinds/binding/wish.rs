//! The bindings that a namespace's policies want, in the form that they would have in the cluster.

use super::{RoleBinding, new_fields, sorted};
use crate::kinds::account::{Fields, fields};
use crate::kinds::{Planner, ServiceAccount};
use crate::model::{Meta, Role, Subject, Wanted, WantedAccount, WantedBinding};
use std::collections::BTreeMap;

pub struct Wish<'a> {
    /// Its owners are the policies that want it.
    pub binding: RoleBinding,
    /// `None` for the binding of one of an account's own roles.
    pub named: Option<&'a WantedBinding>,
}

/// By name.
pub fn all<'a>(planner: &Planner<'a>) -> BTreeMap<String, Wish<'a>> {
    let (decision, snapshot) = (planner.decision, planner.snapshot);
    let mut wishes = Vec::new();
    for account in &decision.accounts {
        if !account.create && snapshot.get::<ServiceAccount>(&account.name).is_none() {
            continue;
        }
        for role in &account.roles {
            let name = RoleBinding::name_for(&account.name, role);
            let subjects = vec![Subject::account(snapshot.name(), &account.name)];
            wishes.push(Wish { binding: RoleBinding::ours(&name, role, subjects), named: None });
        }
    }
    for named in &decision.bindings {
        wishes.push(Wish {
            binding: RoleBinding::wanted(named, snapshot.name()),
            named: Some(named),
        });
    }
    for wish in &mut wishes {
        wish.binding.owners = planner.results.wanting(|answer| wish.is_in(answer));
    }
    wishes.into_iter().map(|wish| (wish.binding.meta.name.clone(), wish)).collect()
}

/// A binding's labels and annotations are set and withdrawn as an account's are.
pub fn metadata(binding: &WantedBinding) -> WantedAccount {
    WantedAccount {
        name: binding.name.clone(),
        labels: binding.labels.clone(),
        annotations: binding.annotations.clone(),
        ..WantedAccount::default()
    }
}

impl Wish<'_> {
    /// Whether one policy's answer wants it.
    pub fn is_in(&self, answer: &Wanted) -> bool {
        match self.named {
            Some(named) => answer.bindings.iter().any(|other| other.means_the_same(named)),
            None => {
                let account = self.binding.account().and_then(|name| answer.account(name));
                account.is_some_and(|account| account.roles.contains(&self.binding.role))
            }
        }
    }
}

impl RoleBinding {
    fn ours(name: &str, role: &Role, subjects: Vec<Subject>) -> Self {
        Self {
            meta: Meta::named(name),
            role: role.clone(),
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
    pub(super) fn with<'a>(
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
}
