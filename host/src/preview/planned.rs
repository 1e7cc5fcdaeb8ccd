//! A change and a note, as `plan -o json` lists them.

use super::caution::Caution;
use sakeeper_engine::model::{Note, PolicyName};
use sakeeper_engine::objects::{Action, Change, Edit, Snapshot};
use serde::Serialize;

#[derive(Serialize)]
pub struct PlannedChange {
    pub namespace: String,
    pub(super) action: Verb,
    pub kind: &'static str,
    #[serde(skip)]
    pub group: &'static str,
    pub name: String,
    pub held: bool,
    pub(super) edits: Vec<Edit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) caution: Option<Caution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) policies: Vec<PolicyName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revokes: Vec<Revocation>,
}

/// Who loses which role by a change, and why.
#[derive(Serialize)]
pub struct Revocation {
    pub subject: String,
    pub role: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Serialize)]
pub struct PlannedNote {
    pub namespace: String,
    #[serde(flatten)]
    pub note: Note,
}

impl PlannedChange {
    /// A replacement is listed as a deletion and a create.
    pub fn all(snapshot: &Snapshot, due: Vec<Change>, held: Vec<Change>) -> Vec<Self> {
        let mut all = Vec::new();
        for (changes, is_held) in [(due, false), (held, true)] {
            for mut change in changes.into_iter().filter(|change| !change.is_only_a_check()) {
                let create = change.then.take();
                all.push(Self::new(snapshot, change, is_held));
                if let Some(create) = create {
                    all.push(Self::new(snapshot, *create, is_held));
                }
            }
        }
        all
    }

    fn new(snapshot: &Snapshot, change: Change, held: bool) -> Self {
        let action = match change.action {
            Action::Create(_) => Verb::Create,
            Action::Update(..) => Verb::Update,
            Action::Delete(_) => Verb::Delete,
        };
        let caution = Caution::of(&change, snapshot);
        let lost = change.access.iter().filter(|access| !access.is_grant);
        let revokes = lost.map(|access| Revocation {
            subject: access.subject.to_string(),
            role: access.role.to_string(),
            reason: access.reason.clone(),
        });
        let revokes = revokes.collect();
        Self {
            namespace: snapshot.name().to_owned(),
            action,
            kind: change.object.kind,
            group: change.object.group,
            name: change.object.name,
            held,
            edits: change.edits,
            caution,
            policies: change.policies,
            revokes,
        }
    }
}
