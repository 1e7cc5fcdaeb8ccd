//! Namespaces and ServiceAccounts from manifests, or from what `kubectl get` prints.

use super::yaml;
use crate::kinds::{AccountWire, ServiceAccount};
use crate::model::Namespace;
use crate::model::names::check_namespace_name;
use crate::model::wire::{NamespaceWire, Trimmed};
use crate::objects::Snapshot;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Manifests {
    namespaces: Vec<Namespace>,
    accounts: HashMap<String, Vec<Arc<ServiceAccount>>>,
    /// The kinds that were passed over.
    pub ignored: Vec<String>,
    /// The names of accounts that count as in `default`, as they would for kubectl.
    pub accounts_without_namespace: Vec<String>,
}

impl Manifests {
    /// Adds a file's objects. Only a file that was found in a folder `may_be_empty`.
    pub fn add(&mut self, bytes: &[u8], may_be_empty: bool) -> Result<(), String> {
        let mut documents = yaml::exported_documents(bytes)?;
        if documents.is_empty() && !may_be_empty {
            return Err("it is empty; expected Namespace manifests or a List".to_owned());
        }
        let are_several = documents.len() > 1;
        for (index, document) in documents.iter_mut().enumerate() {
            normalize(document);
            match self.add_object(document, None, "") {
                Ok(()) => {}
                Err(why) if are_several => return Err(format!("document {}: {why}", index + 1)),
                Err(why) => return Err(why),
            }
        }
        Ok(())
    }

    /// The namespaces in input order, each with its accounts.
    pub fn into_snapshots(self) -> Vec<Snapshot> {
        let mut snapshots = Vec::new();
        for namespace in self.namespaces {
            let mut accounts = self.accounts.get(&namespace.meta.name).cloned().unwrap_or_default();
            accounts.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
            accounts.dedup_by(|a, b| a.meta.name == b.meta.name);
            snapshots.push(Snapshot::new(Arc::new(namespace)).with(accounts));
        }
        snapshots
    }

    /// `at` is where the object is in its document. The items of a `NamespaceList` name no kind
    /// themselves, so theirs is implied.
    fn add_object(
        &mut self,
        object: &Value,
        implied_kind: Option<&str>,
        at: &str,
    ) -> Result<(), String> {
        let Some(kind) = object["kind"].as_str().or(implied_kind) else {
            let path = field_path(at, "kind");
            return Err(format!(
                "{path} is missing; expected a Namespace, a ServiceAccount or a List"
            ));
        };
        if let Some(item_kind) = kind.strip_suffix("List")
            && let Some(items) = object.get("items")
        {
            return self.add_items(items, item_kind, &field_path(at, "items"));
        }
        match kind {
            "Namespace" => self.add_namespace(object, at)?,
            "ServiceAccount" => self.add_account(object, at)?,
            "List" => {}
            _ => self.ignore(kind),
        }
        Ok(())
    }

    /// `item_kind` is empty for a plain `List`.
    fn add_items(&mut self, items: &Value, item_kind: &str, at: &str) -> Result<(), String> {
        let Some(items) = items.as_array() else { return Err(format!("{at} is not a list")) };
        let implied_kind = if item_kind.is_empty() { None } else { Some(item_kind) };
        for (index, item) in items.iter().enumerate() {
            self.add_object(item, implied_kind, &format!("{at}[{index}]"))?;
        }
        Ok(())
    }

    fn add_namespace(&mut self, object: &Value, at: &str) -> Result<(), String> {
        let wire: NamespaceWire = yaml::typed(object, at)?;
        require_name(&wire.metadata.name, "Namespace", at)?;
        check_namespace_name(&wire.metadata.name)
            .map_err(|why| format!("{}: {why}", field_path(at, "metadata.name")))?;
        self.namespaces.extend(Namespace::trim(wire));
        Ok(())
    }

    fn add_account(&mut self, object: &Value, at: &str) -> Result<(), String> {
        let mut wire: AccountWire = yaml::typed(object, at)?;
        require_name(&wire.metadata.name, "ServiceAccount", at)?;
        if wire.metadata.namespace.is_empty() {
            self.accounts_without_namespace.push(wire.metadata.name.clone());
            wire.metadata.namespace = "default".into();
        }
        let accounts = self.accounts.entry(wire.metadata.namespace.clone()).or_default();
        accounts.push(Arc::new(ServiceAccount::whole(wire)));
        Ok(())
    }

    fn ignore(&mut self, kind: &str) {
        if !self.ignored.iter().any(|ignored| ignored == kind) {
            self.ignored.push(kind.into());
        }
    }
}

fn field_path(at: &str, field: &str) -> String {
    if at.is_empty() { field.to_owned() } else { format!("{at}.{field}") }
}

fn require_name(name: &str, kind: &str, at: &str) -> Result<(), String> {
    if name.is_empty() {
        let path = field_path(at, "metadata.name");
        return Err(format!("{path} is missing; this {kind} needs one"));
    }
    Ok(())
}

/// Makes a manifest what the API server would store. To the server a null is no field.
fn normalize(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                normalize(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
                normalize_metadata(metadata);
            }
            for field in fields.values_mut() {
                normalize(field);
            }
        }
        _ => {}
    }
}

fn normalize_metadata(metadata: &mut Map<String, Value>) {
    // In a map of strings, a null is the empty string.
    for field in ["labels", "annotations"] {
        let Some(Value::Object(map)) = metadata.get_mut(field) else { continue };
        for value in map.values_mut() {
            if value.is_null() {
                *value = "".into();
            }
        }
    }
    // The server would add five random characters.
    if let Some(prefix) = metadata.get("generateName").and_then(Value::as_str) {
        let name = format!("{prefix}xxxxx");
        metadata.entry("name").or_insert(name.into());
    }
}
