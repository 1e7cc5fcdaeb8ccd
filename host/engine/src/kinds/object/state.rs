//! What is known of one object, whether it is in the cluster or only wanted.

use crate::model::ownership::{HeldDeletion, Ownership};
use crate::model::{Body, BodyDigest, OwnMetadata};
use crate::objects::BodyWrite;

/// A larger body is not repeated in the record, because annotations may have only 256 KiB in all.
const LARGEST_APPLIED: usize = 16 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    pub record: Recorded,
    /// The values that the recorded labels and annotations really have.
    pub metadata: OwnMetadata,
    pub form: Form,
}

/// The record without the object's name and owners, so that many namespaces can share one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Recorded {
    /// For a copy, `NAMESPACE/NAME` of its source.
    pub source: String,
    /// Of the body that was last wanted.
    pub digest: Option<BodyDigest>,
    /// That body, unless it is large or a copy's.
    pub applied: Option<Body>,
    pub metadata: OwnMetadata,
    /// The object is the tenant's once it exists.
    pub if_not_present: bool,
    /// Someone else wrote the record, which is too little to delete on for good.
    pub is_restored: bool,
    pub held: Option<Box<HeldDeletion>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Form {
    /// It is someone else's.
    #[default]
    Unknown,
    /// A copy is wanted, with these keys or with all, but there is nothing to copy.
    SourceMissing {
        keys: Option<Vec<String>>,
    },
    Stored(Stored),
    Wanted {
        write: BodyWrite,
        /// The object in the cluster is known to be what the server makes of this body.
        is_stored: bool,
    },
}

/// A body in the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stored {
    pub digest: BodyDigest,
    /// Whether it shows signs of another writer. A writer can hide those, so a body that we do not know
    /// is checked by a dry run either way.
    pub looks_edited: bool,
    /// Kept for diffs, if it is small and the record's `applied` cannot stand in for it.
    pub body: Option<Body>,
    /// The keys of a copy. Of more than `keys` can list, just one more is kept.
    pub keys: Vec<String>,
    /// Its record is gone, but `managedFields` shows that we wrote it.
    pub has_lost_its_record: bool,
}

impl State {
    /// `source` is empty but for a copy. `write` is `None` while that source is missing.
    pub fn wanted(
        source: &str,
        write: Option<BodyWrite>,
        metadata: OwnMetadata,
        if_not_present: bool,
    ) -> Self {
        let mut record = Recorded { if_not_present, ..Recorded::default() };
        if !if_not_present {
            record.source = source.to_owned();
            record.metadata = metadata.clone();
            if let Some(BodyWrite { body, .. }) = &write {
                record.digest = Some(body.digest());
                if source.is_empty() && body.size() <= LARGEST_APPLIED {
                    record.applied = Some(body.clone());
                }
            }
        }
        let form = match write {
            Some(write) => Form::Wanted { write, is_stored: false },
            None => Form::SourceMissing { keys: None },
        };
        Self { record, metadata, form }
    }

    pub fn stored(&self) -> Option<&Stored> {
        match &self.form {
            Form::Stored(stored) => Some(stored),
            _ => None,
        }
    }

    pub fn write(&self) -> Option<&BodyWrite> {
        match &self.form {
            Form::Wanted { write, .. } => Some(write),
            _ => None,
        }
    }
}

impl Recorded {
    pub fn read(record: Ownership) -> Self {
        Self {
            metadata: OwnMetadata::claimed_by(&record),
            source: record.source,
            digest: record.digest,
            applied: record.applied.filter(|body| body.size() <= LARGEST_APPLIED),
            if_not_present: false,
            is_restored: record.restored,
            held: record.held,
        }
    }

    pub fn to_ownership(&self, namespace: &str, name: &str) -> Ownership {
        let mut record = Ownership::new(namespace, name, !self.if_not_present && !self.is_restored);
        record.restored = self.is_restored;
        record.if_not_present = self.if_not_present;
        record.source.clone_from(&self.source);
        record.digest = self.digest;
        record.applied.clone_from(&self.applied);
        record.held.clone_from(&self.held);
        self.metadata.claim_in(&mut record);
        record
    }
}
