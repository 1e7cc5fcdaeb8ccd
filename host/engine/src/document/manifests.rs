//! Namespaces and ServiceAccounts from manifests, or from what `kubectl get` prints.

use super::yaml;
use crate::kinds::{AccountWire, ServiceAccount};
use crate::model::Namespace;
use crate::model::names::check_namespace_name;
use crate::model::wire::{self, Trimmed};
use crate::objects::Snapshot;
use serde_json::Value;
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
        documents.iter_mut().for_each(as_stored);
        documents.iter().enumerate().try_for_each(|(index, document)| {
            self.add_object(document, None, "").map_err(|problem| match documents.len() {
                1 => problem,
                _ => format!("document {}: {problem}", index + 1),
            })
        })
    }

    /// The namespaces in input order, each with its accounts.
    pub fn into_snapshots(self) -> Vec<Snapshot> {
        let snapshot = |namespace: Namespace| {
            let mut accounts = self.accounts.get(&namespace.meta.name).cloned().unwrap_or_default();
            accounts.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
            accounts.dedup_by(|a, b| a.meta.name == b.meta.name);
            Snapshot::new(Arc::new(namespace)).with(accounts)
        };
        self.namespaces.into_iter().map(snapshot).collect()
    }

    /// The items of a `NamespaceList` name no kind themselves, so it is `implied`.
    fn add_object(
        &mut self,
        object: &Value,
        implied: Option<&str>,
        at: &str,
    ) -> Result<(), String> {
        let field = |name: &str| format!("{at}.{name}").trim_start_matches('.').to_owned();
        let expected = "is missing; expected a Namespace, a ServiceAccount or a List";
        let kind = object["kind"]
            .as_str()
            .or(implied)
            .ok_or_else(|| format!("{} {expected}", field("kind")))?;
        if let Some((item_kind, items)) = kind.strip_suffix("List").zip(object.get("items")) {
            let items =
                items.as_array().ok_or_else(|| format!("{} is not a list", field("items")))?;
            return items.iter().enumerate().try_for_each(|(index, item)| {
                let implied = Some(item_kind).filter(|kind| !kind.is_empty());
                self.add_object(item, implied, &field(&format!("items[{index}]")))
            });
        }
        let required = |value: &str, key: &str| match value {
            "" => Err(format!("{} is missing; this {kind} needs one", field(key))),
            _ => Ok(value.to_owned()),
        };
        match kind {
            "Namespace" => {
                let wire: wire::NamespaceWire = yaml::typed(object, at)?;
                required(&wire.metadata.name, "metadata.name")?;
                check_namespace_name(&wire.metadata.name)
                    .map_err(|why| format!("{}: {why}", field("metadata.name")))?;
                self.namespaces.extend(Namespace::trim(wire));
            }
            "ServiceAccount" => {
                let mut wire: AccountWire = yaml::typed(object, at)?;
                required(&wire.metadata.name, "metadata.name")?;
                if wire.metadata.namespace.is_empty() {
                    self.accounts_without_namespace.push(wire.metadata.name.clone());
                    wire.metadata.namespace = "default".into();
                }
                let accounts = self.accounts.entry(wire.metadata.namespace.clone()).or_default();
                accounts.extend(ServiceAccount::trim(wire).map(Arc::new));
            }
            "List" => {}
            other if !self.ignored.iter().any(|kind| kind == other) => {
                self.ignored.push(other.into())
            }
            _ => {}
        }
        Ok(())
    }
}

/// As the API server reads a manifest: a null is no field, except in a map of strings.
fn as_stored(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(as_stored);
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
                let maps = metadata
                    .iter_mut()
                    .filter(|(key, _)| ["labels", "annotations"].contains(&key.as_str()));
                let texts = maps
                    .filter_map(|(_, map)| map.as_object_mut())
                    .flat_map(|map| map.values_mut());
                texts.filter(|text| text.is_null()).for_each(|text| *text = "".into());
                if let Some(prefix) = metadata.get("generateName").and_then(Value::as_str) {
                    let name = format!("{prefix}xxxxx");
                    metadata.entry("name").or_insert(name.into());
                }
            }
            fields.values_mut().for_each(as_stored);
        }
        _ => {}
    }
}
