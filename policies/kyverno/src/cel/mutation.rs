//! A MutatingPolicy's `mutations`, which add fields to ServiceAccounts.
//!
//! Each gives an `Object{…}` to merge, or a list of `JSONPatch{…}`, and sees what those before it
//! did.

use super::patterns::Patterns;
use super::program::{Field, Program};
use super::scope::{Scope, Trigger};
use crate::json;
use crate::json_patch::{MergePatch, Operation};
use crate::kind::Kind;
use crate::manifest::ManifestReader;
use crate::object::{AUTOMOUNT, Object, PULL_SECRETS};
use sakeeper_cel::Fuel;
use sakeeper_guest::v2::Account;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
pub struct Mutation {
    pub field: Field,
    pub is_json_patch: bool,
}

impl Program {
    /// What it wants of this account.
    pub fn mutate(
        &self,
        account: &Object,
        namespace: &Value,
        fuel: &Fuel,
    ) -> Result<Account, String> {
        let mut account = account.clone();
        let mut wanted = Account::amend(&account.name);
        for mutation in &self.mutations {
            let trigger = Trigger::new(&account, namespace);
            let result = Scope::new(&self.variables, &trigger, fuel).evaluate(&mutation.field)?;
            let amendment = mutation.read(&result, &account.name, Some(&account))?;
            account.apply(&amendment);
            wanted.merge(amendment);
        }
        Ok(wanted)
    }

    /// All that it could ever want of an account, as a [pattern](crate::pattern).
    pub fn mutated_pattern(&self, namespace: &str, account_name: &str) -> Result<Account, String> {
        let mut patterns = Patterns::new(&self.variables, Kind::ServiceAccount, namespace)?;
        let mut wanted = Account::amend(account_name);
        for mutation in &self.mutations {
            for result in patterns.of(&mutation.field)? {
                wanted.merge(mutation.read(&result, account_name, None)?);
            }
        }
        Ok(wanted)
    }
}

impl Mutation {
    /// Reads what the expression gave. With no `account`, that is a pattern.
    fn read(
        &self,
        result: &Value,
        name: &str,
        account: Option<&Object>,
    ) -> Result<Account, String> {
        let reader = ManifestReader { is_pattern: account.is_none() };
        let patch = if self.is_json_patch {
            to_merge_patch(result, account)
        } else {
            refuse_removal(result).map(|()| result.clone())
        };
        let amendment =
            patch.and_then(|patch| reader.account(Account::amend(name), &patch, "Object"));
        amendment.map_err(|why| format!("{}: {why}", self.field.title))
    }
}

fn refuse_removal(object: &Value) -> Result<(), String> {
    for field in [AUTOMOUNT, PULL_SECRETS] {
        if object.get(field).is_some_and(|value| value.is_null() || *value == json!([])) {
            return Err(format!("it removes {field}, which is not supported"));
        }
    }
    Ok(())
}

/// `replace` is `add`, for a path that must be there.
fn to_merge_patch(operations: &Value, account: Option<&Object>) -> Result<Value, String> {
    let mut merged = MergePatch::default();
    for mut operation in json::deserialize::<Vec<Operation>>(operations)? {
        let path = &operation.path;
        if operation.op == "replace" && !path.starts_with(&format!("/{PULL_SECRETS}")) {
            if account.is_some_and(|account| account.to_json("").pointer(path).is_none()) {
                return Err(format!("there is no {path} to replace"));
            }
            operation.op = "add".to_owned();
        }
        merged.add(operation)?;
    }
    // Where there is no list yet, adding an empty one only prepares for a later patch.
    if account.is_some_and(|account| !account.pull_secrets.is_empty()) {
        refuse_removal(&merged.patch)?;
    }
    Ok(merged.patch)
}
