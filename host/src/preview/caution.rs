//! The changes that a reviewer must see before the rest.

use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::ownership::Item;
use sakeeper_engine::objects::{Change, Edit, Field, Snapshot};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Caution {
    Removes,
    Overwrites,
    BindsOthersAccount,
}

impl Caution {
    pub fn of(change: &Change, snapshot: &Snapshot) -> Option<Self> {
        if change.removes {
            return Some(Self::Removes);
        }
        if ServiceAccount::KIND.is_kind_of(&change.object)
            && let Some(account) = snapshot.get::<ServiceAccount>(&change.object.name)
            && change.edits.iter().any(|edit| overwrites(edit, account))
        {
            return Some(Self::Overwrites);
        }
        if change.edits.iter().any(|edit| binds_others_account(edit, snapshot)) {
            return Some(Self::BindsOthersAccount);
        }
        None
    }

    /// A removal's own sign says enough.
    pub fn remark(self) -> &'static str {
        match self {
            Self::Removes => "",
            Self::Overwrites => " (overwrites someone else's value)",
            Self::BindsOthersAccount => " (grants a role to someone else's account)",
        }
    }
}

/// Whether it replaces a value that sakeeper did not set.
fn overwrites(edit: &Edit, account: &ServiceAccount) -> bool {
    let item = match &edit.field {
        Field::Label(key) => Item::Label(key),
        Field::Annotation(key) if !key.starts_with("sakeeper.dev/") => Item::Annotation(key),
        Field::Automount => Item::Automount,
        _ => return false,
    };
    let Edit { from: Some(from), to: Some(_), .. } = edit else { return false };
    let current = match from {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let ours = account.fields.ownership.as_ref().and_then(|record| item.claimed(record));
    ours != Some(current.as_str())
}

/// Whether it adds a subject that is an account which sakeeper did not create.
fn binds_others_account(edit: &Edit, snapshot: &Snapshot) -> bool {
    let Edit { field: Field::Subjects, to: Some(Value::String(subject)), .. } = edit else {
        return false;
    };
    // An account is `ServiceAccount/NAME` here, and `ServiceAccount/NAMESPACE/NAME` elsewhere.
    let Some(name) = subject.strip_prefix("ServiceAccount/") else { return false };
    let is_in_other_namespace = name.contains('/');
    let account = snapshot.get::<ServiceAccount>(name);
    is_in_other_namespace || account.is_some_and(|account| !account.fields.created_by_us())
}
