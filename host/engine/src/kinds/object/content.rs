//! What the one planner for owned kinds has to know of an object of any kind.

use super::known::{CONFIG_MAP, ROLE};
use super::read::ObjectWire;
use super::state::{Form, Recorded, State};
use crate::kinds::owned::{Content, Owned, Removal, UnderFinalizer};
use crate::model::ownership::{CREATED_LABEL, HeldDeletion, Ownership};
use crate::model::shared::{Recent, shared};
use crate::model::{Body, BodyDigest, Boundary, Grants, Metadata, Protected, Reason, hash};
use crate::objects::{BodyWrite, Diff, Edit, Field, Kind, Snapshot, body_edits, metadata_patch};
use serde_json::Value;
use std::sync::Arc;

/// A diff of a large object says only how many more there are.
const MOST_EDITS: usize = 200;
/// A list's items do not say what kind they are, so the cache does, through [`Object::set_kind`].
const UNKNOWN_KIND: Kind =
    Kind { name: "", group: "", version: "", plural: "", is_confidential: false };

pub type Object = Owned<Manifest>;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub(super) kind: &'static Kind,
    pub(super) state: Arc<State>,
}

thread_local!(static STATES: Recent<State> = Recent::default());

impl Object {
    pub fn set_kind(&mut self, kind: &'static Kind) {
        self.content.kind = kind;
    }

    /// Of the body that it has in the cluster.
    pub fn stored_digest(&self) -> Option<BodyDigest> {
        self.content.state.stored().map(|stored| stored.digest)
    }

    /// Of the body that its record says was last wanted.
    pub fn wanted_digest(&self) -> Option<BodyDigest> {
        self.content.state.record.digest
    }
}

impl Manifest {
    fn with(&self, state: State) -> Self {
        Self { kind: self.kind, state: Arc::new(state) }
    }

    fn is_copy(&self) -> bool {
        !self.state.record.source.is_empty()
    }

    /// True for an unwanted Role whose rules we removed because a finalizer blocks its deletion.
    fn is_emptied(&self) -> bool {
        self.state.record.digest == Some(Body::default().digest())
    }

    /// What changes in the body by this write, as far as that can be told without the server.
    fn body_edits(&self, write: &BodyWrite) -> Vec<Edit> {
        let record = &self.state.record;
        let Some(stored) = self.state.stored() else { return Vec::new() };
        if record.digest == Some(write.body.digest()) && !stored.looks_edited {
            return Vec::new();
        }
        let applied = if stored.looks_edited { None } else { record.applied.as_ref() };
        match applied.or(stored.body.as_ref()) {
            Some(before) => body_edits(Some(before), &write.body),
            None => vec![summary("it is replaced, and is too large to compare".to_owned())],
        }
    }
}

fn summary(text: String) -> Edit {
    Edit { field: Field::Content, from: None, to: Some(text.into()) }
}

pub(super) fn conflict(kind: &Kind, name: &str) -> String {
    format!(
        "{} {name} was not created by sakeeper; take it over with `sakeeper adopt`, or delete it, and \
         lose what it holds, to let sakeeper create its own",
        kind.name
    )
}

impl Content for Manifest {
    const CONFLICT: Reason = Reason::ObjectConflict;
    const CACHES_OTHERS: bool = false;

    type Wire = ObjectWire;
    /// An object is revoked whole.
    type Part = ();

    fn kind(&self) -> Kind {
        *self.kind
    }

    fn under_finalizer(&self) -> UnderFinalizer {
        if self.kind.is(&ROLE) { UnderFinalizer::Empty } else { UnderFinalizer::Maintain }
    }

    /// The first pod must find its guardrails. A Role only has to precede its binding.
    fn goes_first(&self) -> bool {
        self.kind.can_be_made_again() && !self.kind.is(&ROLE)
    }

    fn metadata(wire: &ObjectWire) -> &Metadata {
        &wire.metadata
    }

    fn metadata_mut(wire: &mut ObjectWire) -> &mut Metadata {
        &mut wire.metadata
    }

    fn read(wire: ObjectWire, record: Option<Ownership>) -> Self {
        Self { kind: &UNKNOWN_KIND, state: shared(&STATES, Arc::new(wire.into_state(record))) }
    }

    fn record(&self, namespace: &str, name: &str) -> Ownership {
        self.state.record.to_ownership(namespace, name)
    }

    /// The body is added as it is sent, so that no plan has a copy of it for each namespace.
    fn patch(before: Option<&Self>, after: &Self) -> Value {
        let mut patch =
            metadata_patch(before.map(|before| &before.state.metadata), &after.state.metadata);
        if let (None, Some(write)) = (before, after.state.write()) {
            patch["apiVersion"] = write.api_version.as_str().into();
            patch["kind"] = after.kind.name.into();
        }
        if before.is_some() && after.state.record.if_not_present {
            patch["metadata"]["labels"][CREATED_LABEL] = Value::Null;
        }
        patch
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str) -> Diff {
        let mut diff = Diff::default();
        let new = &after.state.record;
        if after.is_copy() {
            let old_source = before.map(|before| before.state.record.source.as_str());
            diff.value(
                Field::From,
                old_source.filter(|source| !source.is_empty()),
                Some(&new.source),
            );
        }
        diff.metadata(before.map(|before| &before.state.metadata), &after.state.metadata);
        match (before, after.state.write()) {
            (None, Some(write)) => diff.edits.extend(body_edits(None, &write.body)),
            (Some(before), Some(write)) => diff.edits.extend(before.body_edits(write)),
            (_, None) => {}
        }
        if diff.edits.len() > MOST_EDITS {
            let more = diff.edits.split_off(MOST_EDITS).len();
            diff.edits.push(summary(format!("{more} more changes")));
        }
        if diff.edits.is_empty() && before.is_some_and(|before| before.state.record != *new) {
            let is_now = if new.if_not_present { "the tenant's" } else { "rewritten" };
            diff.value(Field::Record, None, Some(is_now));
        }
        diff
    }

    fn intent(&self) -> u64 {
        let record = &self.state.record;
        hash((record.digest, &record.metadata, record.held.is_some()))
    }

    fn body_write(&self) -> Option<BodyWrite> {
        self.state.write().cloned()
    }

    fn is_for_the_tenant(&self) -> bool {
        self.state.record.if_not_present
    }

    fn is_off_limits(&self, namespace: &str, name: &str, grants: &Grants) -> bool {
        self.kind.is(&CONFIG_MAP) && grants.is_config_map_source(namespace, name)
    }

    fn is_allowed(&self, name: &str, grants: &Grants) -> bool {
        if self.is_copy() {
            self.kind.is(&CONFIG_MAP) && grants.allows_config_map(&self.state.record.source, name)
        } else {
            grants.allows_object(&self.kind.resource(), name)
        }
    }

    fn parts(&self) -> &[()] {
        if self.kind.is(&ROLE) && self.is_emptied() { &[] } else { &[()] }
    }

    fn is_granted(&self, _: &(), namespace: &str, _: &str, grants: &Grants) -> bool {
        self.is_copy() || !grants.protects(namespace)
    }

    fn is_within(&self, boundary: &Boundary, _: &(), _: &str, name: &str) -> bool {
        if self.is_copy() {
            boundary.allows_config_map(&self.state.record.source, name)
        } else {
            boundary.allows_object(&self.kind.resource(), name)
        }
    }

    fn is_kept_by(&self, protected: &Protected, name: &str, _: &()) -> bool {
        if self.is_copy() {
            protected.keeps_config_map(name)
        } else {
            protected.keeps_object(self.kind.name, name)
        }
    }

    fn is_still_wanted(&self, _: &(), _: &Self) -> bool {
        true
    }

    fn is_known(&self) -> bool {
        matches!(self.state.form, Form::Stored(_) | Form::Wanted { .. })
    }

    /// A key that `keys` no longer lists is revoked, whatever has become of the source.
    fn may_stay_for(&self, wanted: &Self) -> bool {
        match (self.state.stored(), &wanted.state.form) {
            (Some(stored), Form::SourceMissing { keys: Some(listed) }) => {
                wanted.is_for_the_tenant() || stored.keys.iter().all(|key| listed.contains(key))
            }
            _ => true,
        }
    }

    fn was_made_as(&self, wanted: &Self) -> bool {
        let old = &self.state.record;
        let new = &wanted.state.record;
        let has_its_body = old.digest == new.digest || !wanted.is_known();
        old.source == new.source && has_its_body && old.metadata == new.metadata
    }

    /// Only the server knows which fields are immutable, so the writer finds that out.
    fn needs_replacing(&self, _: &Self) -> bool {
        false
    }

    /// `kubectl replace` drops the record, and that must not open a guardrail for good.
    fn can_be_reclaimed(&self, wanted: &Self) -> bool {
        self.state.stored().is_some_and(|stored| stored.has_lost_its_record)
            && wanted.is_known()
            && !wanted.state.record.if_not_present
    }

    fn keeps_its_owners(&self, wanted: &Self) -> bool {
        self.was_made_as(wanted)
    }

    fn updated(&self, wanted: &Self, _: &[&()], is_held: bool) -> Self {
        // A repair is never held, and the wanted body is the only one that we trust for every kind.
        let needs_repair = self.state.stored().is_some_and(|stored| stored.looks_edited);
        if is_held && !needs_repair && self.loses_anything_else(wanted) {
            return self.clone();
        }
        let mut state = State::clone(&wanted.state);
        if state.record.if_not_present {
            // It is handed to the tenant as it is, so only its record changes.
            return self.with(State { record: state.record, ..State::clone(&self.state) });
        }
        state.record.is_restored = self.state.record.is_restored;
        if matches!(state.form, Form::Wanted { is_stored: true, .. }) {
            // The body needs no write, so it must compare as equal.
            state.form = self.state.form.clone();
        }
        self.with(state)
    }

    /// A Role that loses a rule is like a binding that loses a subject.
    fn loses_anything_else(&self, after: &Self) -> bool {
        let old = &self.state.record;
        let new = &after.state.record;
        if new.if_not_present {
            return false;
        }
        let loses_a_field = match (&old.applied, after.state.write()) {
            (Some(applied), Some(write)) => {
                body_edits(Some(applied), &write.body).iter().any(Edit::revokes)
            }
            // The old body was too large to record, so any change may take something out.
            (None, Some(write)) if !self.is_copy() => {
                old.digest.is_some_and(|digest| digest != write.body.digest())
            }
            _ => false,
        };
        loses_a_field || old.metadata.loses_a_key(&new.metadata)
    }

    fn with_only(&self, parts: &[&()]) -> Self {
        let stored_digest = self.state.stored().map(|stored| stored.digest);
        let empty = Body::default();
        if !parts.is_empty() || stored_digest == Some(empty.digest()) {
            return self.clone();
        }
        let write = BodyWrite { api_version: self.kind.api_version(), body: empty };
        self.with(State::wanted("", Some(write), self.state.metadata.clone(), false))
    }

    fn repaired(&self, snapshot: &Snapshot) -> Option<Self> {
        let record = &self.state.record;
        // A record can be forged where no admission policy guards it. These kinds give no rights, so
        // the forger gains only a body that they could have written themselves.
        let gives_no_rights = self.kind.can_be_made_again() && !self.kind.is(&ROLE);
        if !gives_no_rights || record.is_restored {
            return None;
        }
        let body = record.applied.as_ref()?;
        let watched = snapshot.kinds.iter().find(|watched| watched.kind.is(self.kind))?;
        if watched.stored_forms.contains(body.digest(), self.state.stored()?.digest) {
            return None;
        }
        let write = BodyWrite { api_version: self.kind.api_version(), body: body.clone() };
        let form = Form::Wanted { write, is_stored: false };
        Some(self.with(State { form, ..State::clone(&self.state) }))
    }

    fn removal(&self) -> Removal<'_> {
        let record = &self.state.record;
        if self.kind.can_be_made_again() {
            Removal::Free
        } else if record.is_restored {
            Removal::Never
        } else {
            Removal::ByPruning(record.held.as_deref())
        }
    }

    fn with_mark(&self, mark: HeldDeletion) -> Self {
        let record = Recorded { held: Some(Box::new(mark)), ..self.state.record.clone() };
        self.with(State { record, ..State::clone(&self.state) })
    }

    fn conflict(&self, name: &str, wanted: &Self) -> Option<String> {
        if wanted.state.record.if_not_present { None } else { Some(conflict(self.kind, name)) }
    }
}
