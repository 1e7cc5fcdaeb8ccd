//! What the property tests share. All their objects are in the namespace `ns`.

use crate::kinds::account::Fields;
use crate::kinds::{RoleBinding, ServiceAccount};
use crate::model::ownership::{ANNOTATION, CREATED_LABEL};
use crate::model::{DEFAULT_ACCOUNT, Grants, Meta, Origin, Owner, Wanted};
use crate::objects::Change;
use crate::planning::{Follows, Peers, PolicyResult};
use crate::testing::{ACCOUNT, BINDING, Key, Objects, body_of, is_object_kind};
use serde_json::Value;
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
        boundary: None,
        is_outside: false,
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

/// The accounts, bindings and objects, without their versions.
#[derive(Debug, PartialEq)]
pub struct Contents {
    pub accounts: BTreeMap<String, Fields>,
    pub bindings: Vec<RoleBinding>,
    pub objects: BTreeMap<Key, ObjectContents>,
}

/// It is read from the JSON, so that it shares no mistake with the engine.
#[derive(Debug, PartialEq)]
pub struct ObjectContents {
    pub body: Value,
    /// Without the one that comes with the record.
    pub labels: BTreeMap<String, String>,
    /// Null if it has none.
    pub record: Value,
}

impl ObjectContents {
    fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let mut labels: BTreeMap<String, String> =
            serde_json::from_value(metadata["labels"].clone()).unwrap_or_default();
        labels.remove(CREATED_LABEL);
        let record = metadata["annotations"][ANNOTATION].as_str().unwrap_or("null");
        let body = body_of(object).fields().into();
        Self { body, labels, record: serde_json::from_str(record).unwrap() }
    }
}

/// Those in `ns`.
pub fn objects_in(objects: &Objects) -> BTreeMap<Key, ObjectContents> {
    let mut found = BTreeMap::new();
    for (key @ (kind, namespace, _), object) in &objects.all {
        if is_object_kind(kind) && namespace == "ns" {
            found.insert(key.clone(), ObjectContents::of(object));
        }
    }
    found
}

impl Contents {
    pub fn of(objects: &Objects) -> Self {
        let mut accounts = BTreeMap::new();
        for account in objects.of_kind::<ServiceAccount>(ACCOUNT, "ns") {
            accounts.insert(account.meta.name.clone(), account.fields.clone());
        }
        let mut bindings = Vec::new();
        for binding in objects.of_kind::<RoleBinding>(BINDING, "ns") {
            let meta = Meta::named(&binding.meta.name);
            bindings.push(RoleBinding { meta, ..RoleBinding::clone(&binding) });
        }
        Self { accounts, bindings, objects: objects_in(objects) }
    }

    /// `default` is never deleted, so it may be left behind with nothing on it.
    pub fn ignore_bare_default(&mut self) {
        if self.accounts.get(DEFAULT_ACCOUNT) == Some(&Fields::default()) {
            self.accounts.remove(DEFAULT_ACCOUNT);
        }
    }
}
