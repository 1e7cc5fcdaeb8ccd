//! The pure planner: a decision and the observed objects in, a list of changes out.

mod change;
pub mod fields;
pub mod patch;
#[cfg(test)]
mod properties;

pub use change::{Change, Edit, ObjectId};

use crate::model::ownership::Ownership;
use crate::model::{
    Account, Binding, DEFAULT_ACCOUNT, Decision, Fields, Observed, Role, Subject, WantedAccount,
};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// Removals that wait for `maxRemovals` to be raised.
    pub held: Vec<Change>,
    /// Accounts that we created and no longer want, kept because `prune` is off.
    pub kept: Vec<String>,
    /// What is wanted but stands in someone else's way.
    pub conflicts: Vec<String>,
}

/// Plans one namespace. Nothing is removed from the objects in `held`.
pub fn plan(
    decision: &Decision,
    observed: &Observed,
    prune: bool,
    held: &HashSet<ObjectId>,
) -> Plan {
    if !decision.in_scope() && !prune {
        return Plan::default();
    }
    // A decision with problems is incomplete: what it leaves out may well be wanted.
    let may_remove = decision.problems().is_empty();
    let mut planner = Planner { observed, prune, may_remove, held, plan: Plan::default() };
    for wanted in decision.accounts() {
        if wanted.create && observed.account(&wanted.name).is_none() {
            planner.create_account(wanted);
        }
    }
    for account in observed.accounts.iter().filter(|account| !account.meta.terminating) {
        planner.existing_account(account, decision.account(&account.meta.name));
    }
    planner.bindings(decision);
    planner.plan
}

struct Planner<'a> {
    observed: &'a Observed,
    prune: bool,
    may_remove: bool,
    held: &'a HashSet<ObjectId>,
    plan: Plan,
}

impl Planner<'_> {
    fn create_account(&mut self, wanted: &WantedAccount) {
        let name = wanted.name.clone();
        let record = Ownership::new(self.observed.name(), &name, name != DEFAULT_ACCOUNT);
        let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
        let fields = fields::grant(self.observed.name(), &blank, wanted);
        self.plan.changes.push(Change::CreateAccount { name, fields });
    }

    fn existing_account(&mut self, account: &Arc<Account>, wanted: Option<&WantedAccount>) {
        let name = &account.meta.name;
        if wanted.is_none() && self.may_remove && account.created_by_us() && name != DEFAULT_ACCOUNT
        {
            if self.prune {
                return self.remove(Change::DeleteAccount(account.clone()));
            }
            self.plan.kept.push(name.clone());
        }
        let nothing = WantedAccount::default();
        let granted = match wanted {
            Some(wanted) => fields::grant(self.observed.name(), &account.fields, wanted),
            None if account.fields.ownership.is_none() => return,
            None => account.fields.clone(),
        };
        let withdrawn = fields::withdraw(&granted, wanted.unwrap_or(&nothing));
        let update = |before: &Arc<Account>, after, removes| Change::UpdateAccount {
            before: before.clone(),
            after,
            removes,
        };
        if self.may_remove && withdrawn != granted {
            if !self.held.contains(&ObjectId::Account(name.clone())) {
                return self.plan.changes.push(update(account, withdrawn, true));
            }
            let then = Arc::new(Account { meta: account.meta.clone(), fields: granted.clone() });
            self.plan.held.push(update(&then, withdrawn, true));
        }
        if granted != account.fields {
            self.plan.changes.push(update(account, granted, false));
        }
    }

    fn bindings(&mut self, decision: &Decision) {
        let observed = self.observed;
        let mut wanted: BTreeMap<String, (&str, &Role)> = BTreeMap::new();
        for account in decision.accounts() {
            if account.create || observed.account(&account.name).is_some() {
                for role in &account.roles {
                    wanted.insert(Binding::name_for(&account.name, role), (&account.name, role));
                }
            }
        }
        for binding in &observed.bindings {
            match wanted.remove(&binding.meta.name) {
                _ if binding.meta.terminating => {}
                Some((account, role)) => self.wanted_binding(binding, account, role),
                None if binding.created_by_us && self.may_remove => {
                    self.remove(Change::DeleteBinding(binding.clone()));
                }
                None => {}
            }
        }
        self.plan.changes.extend(wanted.into_values().map(|(account, role)| {
            Change::CreateBinding { account: account.to_owned(), role: role.clone() }
        }));
    }

    fn wanted_binding(&mut self, binding: &Arc<Binding>, account: &str, role: &Role) {
        let subject = Subject::account(self.observed.name(), account);
        let right_role = binding.role == *role;
        if binding.created_by_us && right_role {
            if binding.subjects != std::slice::from_ref(&subject) {
                self.plan.changes.push(Change::UpdateBinding { before: binding.clone(), subject });
            }
        } else if !(right_role && binding.subjects.contains(&subject)) {
            self.plan.conflicts.push(format!(
                "RoleBinding {} was not created by sakeeper and does not grant {role} to \
                 {account}; delete it to let sakeeper create its own",
                binding.meta.name
            ));
        }
    }

    fn remove(&mut self, change: Change) {
        let held = self.held.contains(&change.object());
        if held { &mut self.plan.held } else { &mut self.plan.changes }.push(change);
    }
}
