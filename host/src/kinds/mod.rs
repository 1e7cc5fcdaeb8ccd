//! The kinds of object that sakeeper manages. Each is a [`Managed`] type in a module of its own.

pub mod account;
pub mod binding;
mod change;
mod peers;
mod planner;
mod results;
pub mod secret;
mod snapshot;

pub use account::ServiceAccount;
pub use binding::RoleBinding;
pub use change::{AccountDeletion, Action, Change, DeletionState, Edit, Edits, ObjectId};
pub use peers::{Follows, Peers};
pub use planner::{Plan, Planner};
pub use results::{PolicyResult, Results, Retention};
pub use secret::{SecretCopy, Source};
pub use snapshot::Snapshot;

use crate::model::{Grants, Trimmed, Wanted};
use serde_json::Value;
use std::sync::Arc;

pub trait Managed: Trimmed {
    /// The whole object, for its kind's name and place in the API.
    type Api: k8s_openapi::Resource;

    /// Whether a policy may have any of this kind. If not, it is not watched and needs no rights.
    fn is_granted(grants: &Grants) -> bool;
    /// Takes out of the decision what may not be written, and adds a problem for each.
    fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants);
    /// Adds the changes that make the namespace's objects of this kind what the decision wants.
    fn plan(planner: &mut Planner);
    /// The JSON merge patch from `before`, or with none the body of a create. It is never printed.
    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value;
    /// What people may see of that patch. Logs and plans show a value only if it is put here.
    fn describe(before: Option<&Self>, after: &Self, namespace: &str, edits: &mut Edits);
    /// A second patch, which gives the fields of the first back to their other managers.
    fn hand_back(_before: &Self, _after: &Self) -> Option<Value> {
        None
    }
    /// The Secret whose values go into the patch as it is sent.
    fn original(&self) -> Option<Arc<Source>> {
        None
    }
    /// Whether it carries anything of ours.
    fn is_marked(&self) -> bool;
    /// A hash of what we want of it, which tells a repeated repair from a change of mind.
    fn intent(&self) -> u64 {
        0
    }
}

/// A `{kind, name}` or a `{name}` in the API's JSON.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
}

fn distinct<T: Clone + Eq + std::hash::Hash>(items: &mut Vec<T>) {
    if items.len() > 1 {
        let mut seen = std::collections::HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
    }
}
