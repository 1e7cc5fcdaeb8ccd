//! Corrects the planned writes of objects by dry runs.
//!
//! A plan can only guess what the server makes of a body. So each distinct write is tried: one that
//! changes nothing is dropped, one that does gets the server's own diff, and one that is rejected
//! gets a note. Where the user has no right to write, the guess stands.

use super::view::is_new;
use crate::dry_run::DryRun;
use sakeeper_controller::cluster::{ApiError, Client, Denial, DenialCause, Failure};
use sakeeper_engine::kinds::Object;
use sakeeper_engine::model::{Note, Reason, hash};
use sakeeper_engine::objects::{BodyWrite, Change, Edit, Field, Kind, Managed, Snapshot};
use std::collections::{HashMap, HashSet};

/// Of the writes to one kind that edit the same fields. A policy may want a body for each namespace.
const MOST_TRIES: usize = 100;
/// A longer diff is left as the planner has shortened it.
const MOST_EDITS: usize = 200;

pub struct ServerCheck<'a> {
    client: &'a Client,
    /// By a hash of the object's name, and of its wanted and its live body.
    findings: HashMap<u64, Finding>,
    /// By a hash of the kind and the fields.
    tries: HashMap<u64, usize>,
    /// The resources for which the log says that a dry run failed.
    reported: HashSet<String>,
    /// Those of them that the user may not write.
    forbidden: HashSet<String>,
}

#[derive(Clone)]
enum Finding {
    /// The server has nothing to add to the plan.
    AsPlanned,
    /// All that changes in the body.
    Edits(Vec<Edit>),
    /// A field is immutable, and the kind can be made again.
    Replaces,
    Rejected(String),
}

impl<'a> ServerCheck<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self {
            client,
            findings: HashMap::new(),
            tries: HashMap::new(),
            reported: HashSet::new(),
            forbidden: HashSet::new(),
        }
    }

    /// Returns a note for each of the changes that the server would reject.
    pub async fn correct(&mut self, snapshot: &Snapshot, changes: &mut Vec<Change>) -> Vec<Note> {
        let mut notes = Vec::new();
        if is_new(snapshot) {
            return notes;
        }
        for mut change in std::mem::take(changes) {
            match self.find(snapshot, &change).await {
                Finding::AsPlanned => {}
                Finding::Edits(edits) if edits.is_empty() && change.needs_a_dry_run() => continue,
                Finding::Edits(edits) => set_body_edits(&mut change, edits),
                Finding::Replaces => {
                    let remark = "it is deleted and created again, because a field is immutable";
                    let to = Some(remark.into());
                    change.edits.push(Edit { field: Field::Content, from: None, to });
                }
                Finding::Rejected(why) => {
                    let text = format!("{} would be rejected: {why}", change.object);
                    notes.push(Note::new(Reason::WriteFailed, text).of(&change.policies));
                }
            }
            changes.push(change);
        }
        notes
    }

    async fn find(&mut self, snapshot: &Snapshot, change: &Change) -> Finding {
        let Some(write) = &change.body_write else { return Finding::AsPlanned };
        let mut kinds = snapshot.kinds.iter().map(|watched| watched.kind);
        let Some(kind) = kinds.find(|kind| kind.is_kind_of(&change.object)) else {
            return Finding::AsPlanned;
        };
        let live = snapshot.all::<Object>().iter().find(|object| object.id() == change.object);
        let live_body = live.map(|object| object.stored_digest());
        let key = hash((&change.object, &write.api_version, &write.body, live_body));
        if let Some(finding) = self.findings.get(&key) {
            return finding.clone();
        }
        if !self.is_worth_a_try(kind, change) {
            return Finding::AsPlanned;
        }
        let finding = self.ask(kind, snapshot.name(), change, write).await;
        self.findings.insert(key, finding.clone());
        finding
    }

    fn is_worth_a_try(&mut self, kind: &Kind, change: &Change) -> bool {
        if self.forbidden.contains(&kind.resource().to_string()) {
            return false;
        }
        // Untried, it might be shown for ever although the controller has nothing to write.
        if change.needs_a_dry_run() && !change.is_only_a_check() {
            return true;
        }
        let fields: Vec<&Field> = change.edits.iter().map(|edit| &edit.field).collect();
        let tries = self.tries.entry(hash((kind.name, kind.group, fields))).or_default();
        *tries += 1;
        *tries <= MOST_TRIES
    }

    async fn ask(
        &mut self,
        kind: &Kind,
        namespace: &str,
        change: &Change,
        write: &BodyWrite,
    ) -> Finding {
        let dry_run = DryRun::new(self.client, kind, namespace, &change.object.name, write);
        let result = if change.is_create() {
            dry_run.create().await.map(|()| None)
        } else {
            dry_run.update().await
        };
        let error = match result {
            Ok(edits) => return edits.map_or(Finding::AsPlanned, Finding::Edits),
            Err(error) => error,
        };
        match &error.failure {
            // Some kinds get fields as they are created that can never be taken out again.
            _ if error.is_invalid() && change.is_only_a_check() => Finding::AsPlanned,
            Failure::Immutable(_) if kind.can_be_made_again() => Finding::Replaces,
            failure if error.is_invalid() => Finding::Rejected(failure.to_string()),
            Failure::NotFound(_) if change.is_create() => {
                Finding::Rejected(format!("the cluster does not serve {}", write.api_version))
            }
            _ => {
                self.report(kind, &error);
                Finding::AsPlanned
            }
        }
    }

    fn report(&mut self, kind: &Kind, error: &ApiError) {
        let resource = kind.resource().to_string();
        if let Failure::Forbidden(Denial { cause: DenialCause::MissingVerb, .. }) = error.failure {
            self.forbidden.insert(resource.clone());
        }
        if self.reported.insert(resource.clone()) {
            tracing::warn!("the server has not checked all {resource}; in a dry run, {error}");
        }
    }
}

/// With none, only the spelling in the record changes, and the planner's diff shows that.
fn set_body_edits(change: &mut Change, edits: Vec<Edit>) {
    if edits.is_empty() || edits.len() > MOST_EDITS {
        return;
    }
    change.edits.retain(|edit| !matches!(edit.field, Field::Path(_) | Field::Content));
    change.edits.extend(edits);
    change.removes = change.edits.iter().any(Edit::revokes);
}
