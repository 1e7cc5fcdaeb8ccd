//! The changes that a reviewer must see before the rest.

use crate::kinds::{Change, Edit, ServiceAccount, Snapshot};
use crate::model::ownership::Item;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Caution {
    Removes,
    Overwrites,
    BindsOthersAccount,
}

impl Caution {
    pub fn of(change: &Change, snapshot: &Snapshot) -> Option<Self> {
        let account = snapshot
            .get::<ServiceAccount>(&change.object.name)
            .filter(|_| change.object.kind == "ServiceAccount");
        let any = |test: &dyn Fn(&Edit) -> bool| change.edits.iter().any(test);
        if change.removes {
            Some(Self::Removes)
        } else if account.is_some_and(|account| any(&|edit| overwrites(edit, account))) {
            Some(Self::Overwrites)
        } else {
            any(&|edit| binds_others_account(edit, snapshot)).then_some(Self::BindsOthersAccount)
        }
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

fn overwrites(Edit { field, from, to }: &Edit, account: &ServiceAccount) -> bool {
    let item = match field.trim_end_matches(']').split_once('[') {
        Some(("labels", key)) => Item::Label(key),
        Some(("annotations", key)) if !key.starts_with("sakeeper.dev/") => Item::Annotation(key),
        None if field == "automountServiceAccountToken" => Item::Automount,
        _ => return false,
    };
    let ours = account.fields.ownership.as_ref().and_then(|record| item.claimed(record));
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    to.is_some() && from.as_ref().is_some_and(|from| Some(&*text(from)) != ours)
}

fn binds_others_account(edit: &Edit, snapshot: &Snapshot) -> bool {
    let subject = edit.to.as_ref().and_then(Value::as_str).filter(|_| edit.field == "subjects");
    subject.and_then(|subject| subject.strip_prefix("ServiceAccount/")).is_some_and(|name| {
        name.contains('/')
            || snapshot.get::<ServiceAccount>(name).is_some_and(|it| !it.fields.created_by_us())
    })
}
