use crate::model::ownership::{HeldDeletion, Ownership};
use crate::model::{Boundary, Grants, Metadata, ObjectId, Protected, Reason, Wanted};
use crate::objects::{BodyWrite, Diff, Kind, Snapshot, SourceSecret};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;

/// What is particular to one owned kind: all of an object but its name and its owners.
///
/// Where a method takes `wanted`, `self` is what is in the cluster.
pub trait Content: Clone + PartialEq + Send + Sync + 'static {
    /// What to report when someone else's object has the name.
    const CONFLICT: Reason;
    /// If not, the cache keeps only the names of other people's objects.
    const CACHES_OTHERS: bool = true;

    /// As in [`Trimmed`](crate::model::Trimmed).
    type Wire: DeserializeOwned + Clone + Send + Sync + 'static;
    /// What can be revoked by itself, such as one subject of a binding.
    type Part;

    fn kind(&self) -> Kind;
    fn under_finalizer(&self) -> UnderFinalizer;
    /// See [`Change::goes_first`](crate::objects::Change::goes_first).
    fn goes_first(&self) -> bool;

    fn metadata(wire: &Self::Wire) -> &Metadata;
    fn metadata_mut(wire: &mut Self::Wire) -> &mut Metadata;
    /// `record` is there if we created the object.
    fn read(wire: Self::Wire, record: Option<Ownership>) -> Self;

    /// The record to store on it, without its owners.
    fn record(&self, namespace: &str, name: &str) -> Ownership;
    /// As [`Managed::patch`](crate::objects::Managed::patch), without the record.
    fn patch(before: Option<&Self>, after: &Self) -> Value;
    fn describe(before: Option<&Self>, after: &Self, namespace: &str) -> Diff;
    fn intent(&self) -> u64;
    fn source(&self) -> Option<Arc<SourceSecret>> {
        None
    }
    fn body_write(&self) -> Option<BodyWrite> {
        None
    }
    /// Whether it is the tenant's from the moment that it is written.
    fn is_for_the_tenant(&self) -> bool {
        false
    }

    /// Whether an object of this name must never be written, whatever record it has.
    fn is_off_limits(&self, _namespace: &str, _name: &str, _grants: &Grants) -> bool {
        false
    }
    /// Whether the grants let us write it.
    fn is_allowed(&self, name: &str, grants: &Grants) -> bool;
    /// All its parts, whoever put them there.
    fn parts(&self) -> &[Self::Part];
    /// Whether we put this part there, and the grants still allow it.
    fn is_granted(
        &self,
        _part: &Self::Part,
        _namespace: &str,
        _name: &str,
        _grants: &Grants,
    ) -> bool {
        true
    }
    /// From then on none of its parts is granted.
    fn expires_at(&self) -> Option<Timestamp> {
        None
    }
    /// When it expired according to a policy's answer, if it has.
    fn expired_in(&self, _answer: &Wanted, _name: &str) -> Option<Timestamp> {
        None
    }
    /// Whether a boundary allows this part.
    fn is_within(
        &self,
        boundary: &Boundary,
        part: &Self::Part,
        namespace: &str,
        name: &str,
    ) -> bool;
    /// Whether a policy's problem keeps this part.
    fn is_kept_by(&self, protected: &Protected, name: &str, part: &Self::Part) -> bool;
    /// Whether this part is still there once the object is as wanted.
    fn is_still_wanted(&self, part: &Self::Part, wanted: &Self) -> bool;

    /// False for a wanted object whose content is not known now, as when a source is missing.
    fn is_known(&self) -> bool {
        true
    }
    /// Whether it may stay as it is while that is so.
    fn may_stay_for(&self, _wanted: &Self) -> bool {
        true
    }
    /// Whether it is ours to write although its record is gone.
    fn can_be_reclaimed(&self, _wanted: &Self) -> bool {
        false
    }
    /// Whether its record says what `wanted`'s would, whatever others have done to it since.
    fn was_made_as(&self, wanted: &Self) -> bool;
    /// Whether it differs in a field that is immutable.
    fn needs_replacing(&self, wanted: &Self) -> bool;
    /// Whether its owners still have a share in it once it is as wanted.
    fn keeps_its_owners(&self, _wanted: &Self) -> bool {
        true
    }
    /// As it is wanted, with the `kept` parts too. Under a hold it loses nothing else either.
    fn updated(&self, wanted: &Self, kept: &[&Self::Part], is_held: bool) -> Self;
    /// Whether it loses something other than a part by becoming `after`.
    fn loses_anything_else(&self, _after: &Self) -> bool {
        false
    }
    /// With no other parts than these.
    fn with_only(&self, parts: &[&Self::Part]) -> Self;
    /// As its record says that we wrote it, for while it is only kept. `None` if it is so already, or
    /// if the record is too little to write on.
    fn repaired(&self, _snapshot: &Snapshot) -> Option<Self> {
        None
    }
    fn removal(&self) -> Removal<'_> {
        Removal::Free
    }
    /// With the mark of a deletion that the speed limit holds.
    fn with_mark(&self, _mark: HeldDeletion) -> Self {
        self.clone()
    }
    /// What to tell people when this is someone else's. `None` if it does the job anyway.
    fn conflict(&self, name: &str, wanted: &Self) -> Option<String>;
}

/// What to do about an object that is deleted, but that a finalizer holds.
#[derive(PartialEq)]
pub enum UnderFinalizer {
    /// It still grants access, so it is kept up to date, and emptied once it is not wanted.
    Empty,
    /// It is still in force, so it is kept up to date, and reported once it is not wanted.
    Maintain,
    /// It is left as it is, and reported.
    Report,
}

/// What it takes to delete an object that is not wanted.
pub enum Removal<'a> {
    /// Nothing, because it can be made again.
    Free,
    /// `prune`, and room in the speed limit. It has this mark if it has had to wait.
    ByPruning(Option<&'a HeldDeletion>),
    Never,
}

/// An object that the policies want together.
pub struct WantedObject<'a, C> {
    pub name: String,
    pub content: C,
    /// The objects that have to exist first.
    pub needs: Vec<ObjectId>,
    /// Whether one policy's answer wants just this.
    pub is_in: Box<dyn Fn(&Wanted) -> bool + 'a>,
}
