//! The bindings that a namespace's policies want, in the form that they would have in the cluster.

use super::{Binding, name_for};
use crate::kinds::account::ServiceAccount;
use crate::kinds::object::ROLE;
use crate::kinds::owned::WantedObject;
use crate::model::{ObjectId, Role, Subject, Wanted, WantedBinding};
use crate::objects::Snapshot;

pub(super) fn wanted<'a>(
    decision: &'a Wanted,
    snapshot: &Snapshot,
) -> Vec<WantedObject<'a, Binding>> {
    let namespace = snapshot.name();
    let mut all = Vec::new();
    for account in &decision.accounts {
        if account.create || snapshot.get::<ServiceAccount>(&account.name).is_some() {
            all.extend(account.roles.iter().map(|role| of_account(&account.name, role, namespace)));
        }
    }
    all.extend(decision.bindings.iter().map(|binding| named(binding, snapshot)));
    all
}

fn of_account<'a>(account: &'a str, role: &'a Role, namespace: &str) -> WantedObject<'a, Binding> {
    let subjects = vec![Subject::account(namespace, account)];
    WantedObject {
        name: name_for(account, role),
        content: Binding { role: role.clone(), subjects, fields: None },
        needs: [ServiceAccount::KIND.id(account)].into_iter().chain(own_role(role)).collect(),
        is_in: Box::new(|answer| {
            answer.account(account).is_some_and(|wanted| wanted.roles.contains(role))
        }),
    }
}

fn named<'a>(binding: &'a WantedBinding, snapshot: &Snapshot) -> WantedObject<'a, Binding> {
    WantedObject {
        name: binding.name.clone(),
        content: Binding::named(binding, snapshot.name(), snapshot.now),
        needs: Vec::from_iter(own_role(&binding.role)),
        is_in: Box::new(|answer| answer.bindings.iter().any(|other| other.means_the_same(binding))),
    }
}

/// A policy may make the Role too.
fn own_role(role: &Role) -> Option<ObjectId> {
    match role {
        Role::Role(name) => Some(ROLE.id(name)),
        Role::ClusterRole(_) => None,
    }
}
