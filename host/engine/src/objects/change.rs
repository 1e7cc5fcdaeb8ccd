use super::{BodyWrite, Edit, Field, Managed, SourceSecret};
use crate::model::ownership::{ANNOTATION, CREATED_LABEL, HeldDeletion};
use crate::model::{Meta, ObjectId, PolicyName, Role, Subject, hash};
use serde_json::Value;
use std::fmt;
use std::sync::Arc;

/// A tenant chooses how many edits a repair has, so a line shows no more than these.
const MOST_EDITS_SHOWN: usize = 100;

/// One write to one object. It is not `Debug`, because only its `edits` may be printed.
#[derive(Clone)]
pub struct Change {
    pub object: ObjectId,
    pub action: Action,
    /// The diff. It leaves out the namespace, so that equal changes in many can be grouped.
    pub edits: Vec<Edit>,
    /// See [`Managed::intent`].
    pub intent: u64,
    /// Whether it takes something away.
    pub removes: bool,
    /// The policies whose `maxRemovals` it counts towards. None for one that is never held.
    pub counts_for: Vec<PolicyName>,
    /// Whom it is for, where there are several policies.
    pub policies: Vec<PolicyName>,
    /// Who gains or loses a role by it.
    pub access: Vec<AccessChange>,
    pub deletion: Option<Box<LimitedDeletion>>,
    /// For a deletion that makes room: the create that the next plan will have.
    pub then: Option<Box<Change>>,
    /// The objects that have to exist first.
    pub needs: Vec<ObjectId>,
    /// See [`Managed::hand_back`].
    pub hand_back: Option<Value>,
    /// See [`Managed::source`].
    pub source: Option<Arc<SourceSecret>>,
    /// See [`Managed::body_write`].
    pub body_write: Option<Box<BodyWrite>>,
    /// Pods may need the object as soon as their account exists, so it is written before all else.
    pub goes_first: bool,
    /// Later changes wait for its answer.
    pub goes_alone: bool,
    /// It is due, but is not made until a later plan finds the object that takes this one's place.
    pub awaits_a_successor: bool,
    /// It creates an owned object or adds to one, which is safe only if the namespace is current.
    pub gives_access: bool,
    /// No policy wants the object now, so it would not be created again if it were deleted.
    pub is_only_kept: bool,
}

/// One grant or one revocation.
#[derive(Clone, Debug, PartialEq)]
pub struct AccessChange {
    pub is_grant: bool,
    pub subject: Subject,
    pub role: Role,
    pub policies: Vec<PolicyName>,
    pub reason: String,
}

/// The deletion of what cannot be made again, such as an account. Only this has a speed limit.
#[derive(Clone)]
pub struct LimitedDeletion {
    pub policy: PolicyName,
    pub state: DeletionState,
    /// The mark that the object gets if it has to wait.
    pub mark: HeldDeletion,
    /// Takes our fields off and sets that mark. `None` once that is done.
    pub instead: Option<Change>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DeletionState {
    /// It goes if the limit has room.
    Due,
    /// Its record has the mark.
    Held,
    /// The spec has the mark's ID.
    Released,
}

/// An API call, with the object as it was read and the body to send.
#[derive(Clone)]
pub enum Action {
    Create(Value),
    Update(Meta, Value),
    Delete(Meta),
}

impl Change {
    /// Creates `after`, or turns `before` into it.
    pub fn write<K: Managed>(before: Option<&K>, after: &K, namespace: &str) -> Self {
        let mut body = K::patch(before, after, namespace);
        match (before, body["metadata"]["annotations"].get(ANNOTATION)) {
            (None, Some(Value::String(_))) if after.is_marked() => {
                body["metadata"]["labels"][CREATED_LABEL] = "true".into()
            }
            (Some(_), Some(Value::Null)) => body["metadata"]["labels"][CREATED_LABEL] = Value::Null,
            _ => {}
        }
        let action = match before {
            Some(before) => Action::Update(before.meta().clone(), body),
            None => {
                body["metadata"]["name"] = after.meta().name.as_str().into();
                Action::Create(body)
            }
        };
        let hand_back = before.and_then(|before| K::hand_back(before, after));
        Self {
            edits: K::describe(before, after, namespace).edits,
            intent: after.intent(),
            source: after.source(),
            body_write: after.body_write().map(Box::new),
            hand_back,
            ..Self::new(after.id(), action)
        }
    }

    /// `None` if nothing differs.
    pub fn update<K: Managed + PartialEq>(before: &K, after: &K, namespace: &str) -> Option<Self> {
        if after == before {
            return None;
        }
        Some(Self::write(Some(before), after, namespace))
    }

    /// For a difference in a field that is immutable.
    pub fn replace<K: Managed>(before: &K, after: &K, namespace: &str) -> Self {
        let create = Self::write(None, after, namespace);
        Self { intent: create.intent, then: Some(Box::new(create)), ..Self::delete(before) }
    }

    pub fn delete<K: Managed>(before: &K) -> Self {
        let action = Action::Delete(before.meta().clone());
        Self { intent: 1, removes: true, ..Self::new(before.id(), action) }
    }

    fn new(object: ObjectId, action: Action) -> Self {
        Self {
            object,
            action,
            edits: Vec::new(),
            intent: 0,
            removes: false,
            counts_for: Vec::new(),
            policies: Vec::new(),
            access: Vec::new(),
            deletion: None,
            then: None,
            needs: Vec::new(),
            hand_back: None,
            source: None,
            body_write: None,
            goes_first: false,
            goes_alone: false,
            awaits_a_successor: false,
            gives_access: false,
            is_only_kept: false,
        }
    }

    /// An update that only takes something out of a field of the metadata.
    pub fn clear(object: &impl Managed, field: Field, what: &str, patch: Value) -> Self {
        let intent = hash(&field);
        let edit = Edit { field, from: Some(what.into()), to: None };
        let action = Action::Update(object.meta().clone(), patch);
        Self { edits: vec![edit], intent, ..Self::new(object.id(), action) }
    }

    /// Whether the next change may be sent before this one is answered.
    pub fn may_go_beside(&self, next: &Self) -> bool {
        self.object.kind == next.object.kind && !self.goes_alone
    }

    /// Whether both do the same to the same object.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.object, self.verb(), &self.edits) == (&other.object, other.verb(), &other.edits)
    }

    pub fn is_create(&self) -> bool {
        matches!(self.action, Action::Create(_))
    }

    /// Whether it changes no metadata, so that only the server can say if it changes anything.
    pub fn needs_a_dry_run(&self) -> bool {
        let has_no_metadata = |patch: &Value| patch.get("metadata").is_none();
        self.body_write.is_some()
            && matches!(&self.action, Action::Update(_, patch) if has_no_metadata(patch))
    }

    /// Whether nothing even suggests that the object differs. People are not shown such a change.
    pub fn is_only_a_check(&self) -> bool {
        self.needs_a_dry_run() && self.edits.is_empty()
    }

    /// In bytes, of the data that is added as it is sent.
    pub fn data_size(&self) -> usize {
        let of_source = self.source.as_ref().map_or(0, |source| source.size());
        of_source + self.body_write.as_ref().map_or(0, |write| write.body.size())
    }

    pub fn is_bookkeeping(&self) -> bool {
        !self.edits.is_empty() && self.edits.iter().all(|edit| edit.field.is_bookkeeping())
    }

    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Create(_) => "create",
            Action::Update(..) => "update",
            Action::Delete(_) => "delete",
        }
    }

    /// Whether it creates an object with only a name, as Kubernetes' own controller does.
    pub fn creates_bare_object(&self) -> bool {
        self.is_create() && self.edits.is_empty() && self.intent == 0
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb(), self.object)?;
        let mut separator = ": ";
        for edit in self.edits.iter().take(MOST_EDITS_SHOWN) {
            write!(f, "{separator}{edit}")?;
            separator = ", ";
        }
        if self.edits.len() > MOST_EDITS_SHOWN {
            write!(f, ", and {} more", self.edits.len() - MOST_EDITS_SHOWN)?;
        }
        Ok(())
    }
}
