//! Namespaces and ServiceAccounts from manifests, or from what `kubectl get` prints.

use super::manifest_checks::{self as checks, ACCOUNT, NAMESPACE};
use super::yaml;
use crate::kinds::{AccountWire, ServiceAccount};
use crate::model::names::check_namespace_name;
use crate::model::wire::{NamespaceWire, Trimmed};
use crate::model::{Namespace, printable};
use crate::objects::Snapshot;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::sync::Arc;

const CORE_VERSION: &str = "v1";
const MOST_WARNINGS: usize = 100;

#[derive(Default)]
pub struct Manifests {
    namespaces: Vec<Namespace>,
    accounts: HashMap<String, Vec<Arc<ServiceAccount>>>,
    /// The file and the document being read, such as `a.yaml: document 2`.
    source: Arc<str>,
    /// Where each object was first given, by its kind and name.
    first_sources: HashMap<String, Arc<str>>,
    /// What looks meant as a Namespace or a ServiceAccount, and is not read as its author meant it.
    pub warnings: Vec<String>,
    /// The other kinds that were passed over.
    pub ignored: Vec<String>,
    /// The names of accounts that count as in `default`, as they would for kubectl.
    pub accounts_without_namespace: Vec<String>,
}

/// The items of a `NamespaceList` name no kind or version themselves.
#[derive(Clone, Copy, Default)]
struct Implied<'a> {
    kind: Option<&'a str>,
    api_version: Option<&'a Value>,
}

impl Manifests {
    /// Adds a file's objects. Only a file that was found in a folder `may_be_empty`.
    pub fn add(&mut self, file: &str, bytes: &[u8], may_be_empty: bool) -> Result<(), String> {
        let yaml::Parsed { mut documents, ambiguous_words } = yaml::exported_documents(bytes)?;
        if documents.is_empty() && !may_be_empty {
            return Err("it is empty; expected Namespace manifests or a List".to_owned());
        }
        self.source = file.into();
        for word in ambiguous_words {
            self.warn("", &word.message);
        }
        let are_several = documents.len() > 1;
        for (index, document) in documents.iter_mut().enumerate() {
            if are_several {
                self.source = format!("{file}: document {}", index + 1).into();
            }
            normalize(document);
            match self.add_object(document, Implied::default(), "") {
                Ok(()) => {}
                Err(why) if are_several => return Err(format!("document {}: {why}", index + 1)),
                Err(why) => return Err(why),
            }
        }
        Ok(())
    }

    pub fn has_namespaces(&self) -> bool {
        !self.namespaces.is_empty()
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

    /// `at` is where the object is in its document.
    fn add_object(&mut self, object: &Value, implied: Implied, at: &str) -> Result<(), String> {
        let Some(kind) = object["kind"].as_str().or(implied.kind) else {
            let why = "kind is missing; expected a Namespace, a ServiceAccount or a List";
            if object.get("metadata").is_none() {
                return Err(field_path(at, why));
            }
            self.warn(at, why);
            return Ok(());
        };
        // kubectl takes anything with items for a list.
        let is_our_list = matches!(kind, "List" | "NamespaceList" | "ServiceAccountList");
        if is_our_list || object["items"].is_array() {
            return self.add_list(object, kind, is_our_list, at);
        }
        let api_version = object.get("apiVersion").or(implied.api_version);
        if !self.is_readable(object, kind, api_version, at) {
            return Ok(());
        }
        for slip in checks::check_object(object, kind) {
            self.warn(at, &slip);
        }
        if kind == NAMESPACE {
            self.add_namespace(object, at)
        } else {
            self.add_account(object, at)
        }
    }

    /// Whether it is a Namespace or a ServiceAccount with a name. If not, this notes why.
    fn is_readable(
        &mut self,
        object: &Value,
        kind: &str,
        api_version: Option<&Value>,
        at: &str,
    ) -> bool {
        let Some(intended) = checks::intended_kind(kind) else {
            if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                let why =
                    format!("kind is {kind:?}, which no object has; retype it in plain letters");
                self.warn(at, &why);
            } else {
                self.ignore(kind);
            }
            return false;
        };
        if let Some(Value::String(api_version)) = api_version
            && checks::is_custom_resource(object, api_version)
        {
            self.ignore(&format!("{kind} of {api_version}"));
            return false;
        }
        let why = if kind != intended {
            format!("kind is {kind:?}, so it is passed over; write `kind: {intended}`")
        } else if let Some(api_version) = api_version
            && api_version != CORE_VERSION
        {
            format!(
                "apiVersion is {api_version}, so this {kind} is passed over; write `apiVersion: v1`"
            )
        } else if object["metadata"].get("name").is_none_or(|name| name == "") {
            format!("metadata.name is missing; this {kind} needs one")
        } else {
            if api_version.is_none() {
                self.warn(
                    at,
                    "apiVersion is missing, and kubectl needs it; write `apiVersion: v1`",
                );
            }
            return true;
        };
        self.warn(at, &why);
        false
    }

    fn add_list(
        &mut self,
        list: &Value,
        kind: &str,
        is_our_list: bool,
        at: &str,
    ) -> Result<(), String> {
        if is_our_list {
            for slip in checks::check_list(list) {
                self.warn(at, &slip);
            }
        }
        let at = field_path(at, "items");
        let Some(items) = list.get("items") else { return Ok(()) };
        let Some(items) = items.as_array() else { return Err(format!("{at} is not a list")) };
        let implied = match kind.strip_suffix("List").unwrap_or(kind) {
            "" => Implied::default(),
            item_kind => Implied { kind: Some(item_kind), api_version: list.get("apiVersion") },
        };
        for (index, item) in items.iter().enumerate() {
            self.add_object(item, implied, &format!("{at}[{index}]"))?;
        }
        Ok(())
    }

    fn add_namespace(&mut self, object: &Value, at: &str) -> Result<(), String> {
        let wire: NamespaceWire = yaml::typed(object, at)?;
        check_namespace_name(&wire.metadata.name)
            .map_err(|why| format!("{}: {why}", field_path(at, "metadata.name")))?;
        self.check_unique(object, format!("{NAMESPACE} {}", wire.metadata.name), at);
        self.namespaces.extend(Namespace::trim(wire));
        Ok(())
    }

    fn add_account(&mut self, object: &Value, at: &str) -> Result<(), String> {
        let mut wire: AccountWire = yaml::typed(object, at)?;
        if wire.metadata.namespace.is_empty() {
            self.accounts_without_namespace.push(wire.metadata.name.clone());
            wire.metadata.namespace = "default".into();
        }
        let title = format!("{ACCOUNT} {}/{}", wire.metadata.namespace, wire.metadata.name);
        self.check_unique(object, title, at);
        let accounts = self.accounts.entry(wire.metadata.namespace.clone()).or_default();
        accounts.push(Arc::new(ServiceAccount::whole(wire)));
        Ok(())
    }

    /// `title` is the object's kind and name.
    fn check_unique(&mut self, object: &Value, title: String, at: &str) {
        let metadata = &object["metadata"];
        if generated_name(&metadata["generateName"]).is_some_and(|name| metadata["name"] == name) {
            return;
        }
        if let Some(first) = self.first_sources.get(&title) {
            let why = format!("metadata.name: {title} is given twice, first in {first}; keep one");
            self.warn(at, &why);
        } else {
            self.first_sources.insert(title, self.source.clone());
        }
    }

    /// `why` starts with the path of a field in the object.
    fn warn(&mut self, at: &str, why: &str) {
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(printable(&format!("{}: {}", self.source, field_path(at, why))));
        }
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
    if let Some(name) = metadata.get("generateName").and_then(generated_name) {
        metadata.entry("name").or_insert(name.into());
    }
}

/// The server would add five random characters.
fn generated_name(prefix: &Value) -> Option<String> {
    Some(format!("{}xxxxx", prefix.as_str()?))
}
