//! What the property tests share. All their objects are in the namespace `ns`.

use crate::kinds::account::Fields;
use crate::kinds::{RoleBinding, ServiceAccount};
use crate::model::{DEFAULT_ACCOUNT, Grants, Meta, Origin, Owner, Wanted};
use crate::objects::Change;
use crate::planning::{Follows, Peers, PolicyResult};
use crate::testing::Objects;
use std::collections::{BTreeMap, BTreeSet};

pub const NO_CHANGES: [&str; 0] = [];

/// For a controller that runs every policy in the cluster.
pub fn no_peers() -> Peers {
    Peers { follows: Follows::AllResources, others: Some(BTreeSet::new()) }
}

pub fn lenient_grants() -> Grants {
    Grants { lenient: true, ..Grants::default() }
}

pub fn policy_result<'a>(name: &str, answer: Option<&'a Wanted>) -> PolicyResult<'a> {
    PolicyResult {
        owner: Owner { name: name.into(), origin: Origin::Resource },
        priority: 0,
        prune: true,
        max_removals: 50,
        release_hold: None,
        answer,
        is_held: false,
        is_withdrawn: false,
    }
}

/// Makes the changes, and then the creates that were waiting for a deletion.
pub fn apply(objects: &mut Objects, changes: &[Change]) {
    let recreations = changes.iter().filter_map(|change| change.then.as_deref());
    for change in changes.iter().chain(recreations) {
        assert!(objects.apply("ns", change), "{change}");
    }
}

pub fn shown(changes: &[Change]) -> Vec<String> {
    changes.iter().map(Change::to_string).collect()
}

/// The accounts and bindings, without their versions.
#[derive(Debug, PartialEq)]
pub struct Contents {
    pub accounts: BTreeMap<String, Fields>,
    pub bindings: Vec<RoleBinding>,
}

impl Contents {
    pub fn of(objects: &Objects) -> Self {
        let snapshot = objects.snapshot("ns");
        let mut accounts = BTreeMap::new();
        for account in snapshot.all::<ServiceAccount>() {
            accounts.insert(account.meta.name.clone(), account.fields.clone());
        }
        let mut bindings = Vec::new();
        for binding in snapshot.all::<RoleBinding>() {
            let meta = Meta::named(&binding.meta.name);
            bindings.push(RoleBinding { meta, ..RoleBinding::clone(binding) });
        }
        Self { accounts, bindings }
    }

    /// `default` is never deleted, so it may be left behind with nothing on it.
    pub fn ignore_bare_default(&mut self) {
        if self.accounts.get(DEFAULT_ACCOUNT) == Some(&Fields::default()) {
            self.accounts.remove(DEFAULT_ACCOUNT);
        }
    }
}
