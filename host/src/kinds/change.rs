use super::{Managed, Source};
use crate::model::ownership::{ANNOTATION, CREATED_LABEL, HeldDeletion};
use crate::model::{DEFAULT_ACCOUNT, Meta, Owner, PolicyName, StringMap, printable};
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::ServiceAccount as Account;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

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
    pub deletion: Option<Box<AccountDeletion>>,
    /// For a deletion that makes room: the create that the next plan will have.
    pub then: Option<Box<Change>>,
    /// An object that has to exist first.
    pub needs: Option<ObjectId>,
    /// See [`Managed::hand_back`].
    pub hand_back: Option<Value>,
    /// See [`Managed::original`].
    pub original: Option<Arc<Source>>,
}

/// A deleted account's tokens never work again, so this is the one change that has a speed limit.
#[derive(Clone)]
pub struct AccountDeletion {
    pub policy: PolicyName,
    pub state: DeletionState,
    /// The mark that the account gets if it has to wait.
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

/// An object within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{kind} {}", printable(name))]
pub struct ObjectId {
    pub kind: &'static str,
    pub name: String,
}

/// One line of a change's diff.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

impl Change {
    /// Creates `after`, or turns `before` into it.
    pub fn write<K: Managed>(before: Option<&K>, after: &K, namespace: &str) -> Self {
        let (mut body, mut edits) = (K::patch(before, after, namespace), Edits::default());
        K::describe(before, after, namespace, &mut edits);
        match (before, body["metadata"]["annotations"].get(ANNOTATION)) {
            (None, Some(Value::String(_))) => {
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
            edits: edits.0,
            intent: after.intent(),
            original: after.original(),
            hand_back,
            ..Self::new(ObjectId::of(after), action)
        }
    }

    /// `None` if nothing differs.
    pub fn update<K: Managed + PartialEq>(before: &K, after: &K, namespace: &str) -> Option<Self> {
        (after != before).then(|| Self::write(Some(before), after, namespace))
    }

    /// For a difference in a field that is immutable.
    pub fn replace<K: Managed>(before: &K, after: &K, namespace: &str) -> Self {
        let create = Self::write(None, after, namespace);
        Self { intent: create.intent, then: Some(Box::new(create)), ..Self::delete(before) }
    }

    pub fn delete<K: Managed>(before: &K) -> Self {
        let action = Action::Delete(before.meta().clone());
        Self { intent: 1, removes: true, ..Self::new(ObjectId::of(before), action) }
    }

    pub(super) fn new(object: ObjectId, action: Action) -> Self {
        Self {
            object,
            action,
            edits: Vec::new(),
            intent: 0,
            removes: false,
            counts_for: Vec::new(),
            policies: Vec::new(),
            deletion: None,
            then: None,
            needs: None,
            hand_back: None,
            original: None,
        }
    }

    /// Whether the next change may be sent before this one is answered. Under a quota, `default`
    /// must not lose its place to another account.
    pub fn may_go_beside(&self, next: &Self) -> bool {
        let creates_default =
            matches!(self.action, Action::Create(_)) && self.object.name == DEFAULT_ACCOUNT;
        self.object.kind == next.object.kind && !creates_default
    }

    /// Whether both do the same to the same object.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.object, self.verb(), &self.edits) == (&other.object, other.verb(), &other.edits)
    }

    /// An account may name it as a pull secret, so it goes first.
    pub fn creates_copy(&self) -> bool {
        matches!(self.action, Action::Create(_)) && self.original.is_some()
    }

    /// Whether it writes a binding or a copy, or adds anything to one.
    pub fn gives_access(&self) -> bool {
        let adds = self.then.is_some() || self.edits.iter().any(|edit| edit.to.is_some());
        adds && self.object.kind != Account::KIND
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
        matches!(self.action, Action::Create(_)) && self.edits.is_empty() && self.intent == 0
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb(), self.object)?;
        let separators = std::iter::once(": ").chain(std::iter::repeat(", "));
        separators.zip(&self.edits).try_for_each(|(before, edit)| write!(f, "{before}{edit}"))
    }
}

#[derive(Default)]
pub struct Edits(pub Vec<Edit>);

impl Edits {
    pub fn map(&mut self, field: &str, before: &StringMap, after: &StringMap) {
        let keys: BTreeSet<&String> =
            before.pairs().iter().chain(after.pairs()).map(|(key, _)| key).collect();
        for key in keys {
            let [from, to] = [before, after].map(|side| side.get(key).map(String::as_str));
            self.value(&format!("{field}[{key}]"), from, to);
        }
    }

    pub fn list(&mut self, field: &str, before: &[String], after: &[String]) {
        for gone in before.iter().filter(|entry| !after.contains(entry)) {
            self.value(field, Some(gone.clone()), None);
        }
        for added in after.iter().filter(|entry| !before.contains(entry)) {
            self.value(field, None, Some(added.clone()));
        }
    }

    /// For an update that changes nothing else.
    pub fn owners(&mut self, before: Option<&[Owner]>, after: &[Owner]) {
        let spelt = |owners: &[Owner]| {
            owners.iter().map(Owner::to_string).reduce(|all, next| all + ", " + &next)
        };
        if let Some(before) = before
            && self.0.is_empty()
        {
            self.value("policies", spelt(before), spelt(after));
        }
    }

    pub fn value<T: Into<Value>>(&mut self, field: &str, from: Option<T>, to: Option<T>) {
        let (from, to) = (from.map(Into::into), to.map(Into::into));
        if from != to {
            self.0.push(Edit { field: field.to_owned(), from, to });
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let field = &self.field;
        f.write_str(&printable(&match (&self.from, &self.to) {
            (Some(from), Some(to)) => format!("~ {field}: {from} -> {to}"),
            (Some(from), None) => format!("- {field}: {from}"),
            (None, to) => format!("+ {field}: {}", to.as_ref().unwrap_or(&Value::Null)),
        }))
    }
}

impl ObjectId {
    pub fn of<K: Managed>(object: &K) -> Self {
        Self { kind: K::Api::KIND, name: object.meta().name.clone() }
    }
}
