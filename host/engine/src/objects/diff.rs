//! What a write changes, for people.

use crate::model::ownership::ANNOTATION;
use crate::model::{OwnMetadata, Owner, StringMap, printable};
use serde::{Serialize, Serializer};
use serde_json::Value;
use std::collections::{BTreeSet, HashSet};
use std::fmt;

#[derive(Default)]
pub struct Diff {
    pub edits: Vec<Edit>,
}

/// One line of a diff.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub field: Field,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Field {
    #[display("labels[{_0}]")]
    Label(String),
    #[display("annotations[{_0}]")]
    Annotation(String),
    #[display("imagePullSecrets")]
    PullSecrets,
    #[display("automountServiceAccountToken")]
    Automount,
    #[display("roleRef")]
    RoleRef,
    #[display("subjects")]
    Subjects,
    #[display("expiresAt")]
    ExpiresAt,
    /// The source of a copy.
    #[display("from")]
    From,
    #[display("type")]
    Type,
    #[display("data[{_0}]")]
    Data(String),
    /// A field of an object's body.
    Path(String),
    /// What there is to say of a body, where not every field can be shown.
    #[display("content")]
    Content,
    #[display("finalizers")]
    Finalizers,
    #[display("managedFields")]
    ManagedFields,
    /// The policies that the record names.
    #[display("policies")]
    Policies,
    /// Anything else in the record.
    #[display("annotations[{ANNOTATION}]")]
    Record,
}

impl Field {
    /// Whether a change to it alters nothing that a workload could notice.
    pub fn is_bookkeeping(&self) -> bool {
        matches!(self, Self::ManagedFields | Self::Policies | Self::Record)
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Diff {
    pub fn map(&mut self, field: fn(String) -> Field, before: &StringMap, after: &StringMap) {
        let pairs = before.pairs().iter().chain(after.pairs());
        let keys: BTreeSet<&String> = pairs.map(|(key, _)| key).collect();
        for key in keys {
            if before.get(key) != after.get(key) {
                self.value(field(key.clone()), before.get(key).cloned(), after.get(key).cloned());
            }
        }
    }

    pub fn metadata(&mut self, before: Option<&OwnMetadata>, after: &OwnMetadata) {
        let blank = OwnMetadata::default();
        let before = before.unwrap_or(&blank);
        self.map(Field::Label, &before.labels, &after.labels);
        self.map(Field::Annotation, &before.annotations, &after.annotations);
    }

    pub fn list(&mut self, field: Field, before: &[String], after: &[String]) {
        for gone in missing_from(after, before) {
            self.value(field.clone(), Some(gone.clone()), None);
        }
        for added in missing_from(before, after) {
            self.value(field.clone(), None, Some(added.clone()));
        }
    }

    pub fn owners(&mut self, before: &[Owner], after: &[Owner]) {
        let spelt = |owners: &[Owner]| {
            owners.iter().map(Owner::to_string).reduce(|all, next| all + ", " + &next)
        };
        self.value(Field::Policies, spelt(before), spelt(after));
    }

    pub fn value<T: Into<Value>>(&mut self, field: Field, from: Option<T>, to: Option<T>) {
        let edit = Edit { field, from: from.map(Into::into), to: to.map(Into::into) };
        if edit.from != edit.to {
            self.edits.push(edit);
        }
    }
}

/// The `entries` that the list lacks.
fn missing_from<'a>(list: &[String], entries: &'a [String]) -> Vec<&'a String> {
    let present: HashSet<&String> = list.iter().collect();
    entries.iter().filter(|entry| !present.contains(entry)).collect()
}

impl Edit {
    /// Whether it takes something away. A copy that loses a key only follows its source, and
    /// a binding that loses its expiry lasts longer.
    pub fn revokes(&self) -> bool {
        self.to.is_none() && !matches!(self.field, Field::Data(_) | Field::ExpiresAt)
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let field = &self.field;
        let line = match (&self.from, &self.to) {
            (Some(from), Some(to)) => format!("~ {field}: {from} -> {to}"),
            (Some(from), None) => format!("- {field}: {from}"),
            (None, to) => format!("+ {field}: {}", to.as_ref().unwrap_or(&Value::Null)),
        };
        f.write_str(&printable(&line))
    }
}
