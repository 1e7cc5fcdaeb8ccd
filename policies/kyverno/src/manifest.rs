//! Reads a rule's `data` or patch, once its variables are filled in, into sakeeper's types.
//!
//! A field that sakeeper cannot set is an error. Each method takes the `path` of its value, such as
//! `generate.data.subjects`, to name it in the message.

use crate::json::is_blank;
use crate::object::{AUTOMOUNT, PULL_SECRETS};
use crate::pattern::ANY;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Account, Binding, Object, Role, Subject};
use serde_json::{Map, Value};

const ACCOUNT_FIELDS: &[&str] = &["apiVersion", "kind", "metadata", PULL_SECRETS, AUTOMOUNT];
const BINDING_FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "roleRef", "subjects"];
/// Those of a subject or a `roleRef`.
const REFERENCE_FIELDS: &[&str] = &["apiGroup", "kind", "name", "namespace"];
const PATCH_METADATA_FIELDS: &[&str] = &["labels", "annotations"];
/// The last three are ignored: the rule's own name and namespace win, and the server sets the time.
const GENERATED_METADATA_FIELDS: &[&str] =
    &["labels", "annotations", "name", "namespace", "creationTimestamp"];

#[derive(Clone, Copy)]
pub struct ManifestReader {
    /// In a [pattern](crate::pattern), `*` may stand for a map, a list or a boolean too.
    pub is_pattern: bool,
}

struct Metadata {
    labels: StringMap,
    annotations: StringMap,
}

impl ManifestReader {
    /// Gives `account` the fields that `data` sets.
    pub fn account(
        self,
        mut account: Account,
        data: &Value,
        path: &str,
    ) -> Result<Account, String> {
        let data = self.fields(data, path, ACCOUNT_FIELDS)?;

        let allowed =
            if account.create { GENERATED_METADATA_FIELDS } else { PATCH_METADATA_FIELDS };
        let metadata = self.metadata(&data["metadata"], &format!("{path}.metadata"), allowed)?;
        account.labels = metadata.labels;
        account.annotations = metadata.annotations;

        let secrets_path = format!("{path}.{PULL_SECRETS}");
        for secret in self.list(&data[PULL_SECRETS], &secrets_path)? {
            let secret = self.fields(secret, &secrets_path, &["name"])?;
            let name = required_text(&secret["name"], &format!("{secrets_path}.name"))?;
            account = account.pull_secret(name);
        }

        account.automount_token = match &data[AUTOMOUNT] {
            Value::Bool(automount) => Some(*automount),
            Value::Null => None,
            other if self.is_wildcard(other) => Some(true),
            other => return Err(format!("{path}.{AUTOMOUNT} is {other}, not true or false")),
        };
        Ok(account)
    }

    /// One binding, or two for a pattern whose role may be of either kind.
    pub fn bindings(self, name: &str, data: &Value, path: &str) -> Result<Vec<Binding>, String> {
        let data = self.fields(data, path, BINDING_FIELDS)?;
        let metadata_path = format!("{path}.metadata");
        let metadata =
            self.metadata(&data["metadata"], &metadata_path, GENERATED_METADATA_FIELDS)?;

        let subjects_path = format!("{path}.subjects");
        let mut subjects = Vec::new();
        for subject in self.list(&data["subjects"], &subjects_path)? {
            subjects.extend(self.subjects(subject, &subjects_path)?);
        }

        let mut bindings = Vec::new();
        for role in self.roles(&data["roleRef"], &format!("{path}.roleRef"))? {
            let mut binding = Binding::new(name, role);
            binding.labels = metadata.labels.clone();
            binding.annotations = metadata.annotations.clone();
            binding.subjects = subjects.clone();
            bindings.push(binding);
        }
        Ok(bindings)
    }

    /// Gives `object` its labels and annotations, and every other field as it is.
    pub fn object(self, mut object: Object, data: &Value, path: &str) -> Result<Object, String> {
        let fields = match data {
            Value::Object(fields) => fields,
            other if other.is_null() || self.is_wildcard(other) => return Ok(object),
            other => return Err(not_a_map(other, path)),
        };
        let metadata_path = format!("{path}.metadata");
        let metadata =
            self.metadata(&data["metadata"], &metadata_path, GENERATED_METADATA_FIELDS)?;
        object.labels = metadata.labels;
        object.annotations = metadata.annotations;
        for (key, value) in fields {
            match key.as_str() {
                "apiVersion" | "kind" | "metadata" => {}
                "status" if is_blank(value) => {}
                // The host would take the second as an option of its own.
                "status" | "ifNotPresent" => return Err(format!("{path}.{key} is not supported")),
                _ => object = object.field(key, value.clone()),
            }
        }
        Ok(object)
    }

    /// One subject, or one of each kind for a pattern whose kind is not known.
    fn subjects(self, value: &Value, path: &str) -> Result<Vec<Subject>, String> {
        let subject = self.fields(value, path, REFERENCE_FIELDS)?;
        let name = required_text(&subject["name"], &format!("{path}.name"))?;
        let kind = &subject["kind"];
        let mut subjects = Vec::new();
        if self.may_be(kind, "User") {
            subjects.push(Subject::User(name.clone()));
        }
        if self.may_be(kind, "Group") {
            subjects.push(Subject::Group(name.clone()));
        }
        if self.may_be(kind, "ServiceAccount") {
            let namespace = match subject["namespace"].as_str() {
                None | Some("") => None,
                Some(namespace) => Some(namespace.to_owned()),
            };
            subjects.push(Subject::Account { namespace, name });
        }
        if subjects.is_empty() {
            return Err(unknown_kind(kind, path));
        }
        Ok(subjects)
    }

    /// One role, or one of each kind for a pattern whose kind is not known.
    fn roles(self, value: &Value, path: &str) -> Result<Vec<Role>, String> {
        let role_ref = self.fields(value, path, REFERENCE_FIELDS)?;
        let name = required_text(&role_ref["name"], &format!("{path}.name"))?;
        let kind = &role_ref["kind"];
        let mut roles = Vec::new();
        if self.may_be(kind, "ClusterRole") {
            roles.push(Role::ClusterRole(name.clone()));
        }
        if self.may_be(kind, "Role") {
            roles.push(Role::Role(name));
        }
        if roles.is_empty() {
            return Err(unknown_kind(kind, path));
        }
        Ok(roles)
    }

    fn metadata(self, value: &Value, path: &str, allowed: &[&str]) -> Result<Metadata, String> {
        let metadata = self.fields(value, path, allowed)?;
        let labels = self.string_map(&metadata["labels"], &format!("{path}.labels"))?;
        let annotations =
            self.string_map(&metadata["annotations"], &format!("{path}.annotations"))?;
        Ok(Metadata { labels, annotations })
    }

    /// A map that may have only the `allowed` keys. A wildcard gives each of them a wildcard.
    pub fn fields(self, value: &Value, path: &str, allowed: &[&str]) -> Result<Value, String> {
        match value {
            Value::Object(map) => match map.keys().find(|key| !allowed.contains(&key.as_str())) {
                Some(key) => Err(format!("{path}.{key} is not supported")),
                None => Ok(value.clone()),
            },
            Value::Null => Ok(Value::Object(Map::new())),
            other if self.is_wildcard(other) => Ok(allowed.iter().map(|key| (*key, ANY)).collect()),
            other => Err(not_a_map(other, path)),
        }
    }

    fn list<'a>(self, value: &'a Value, path: &str) -> Result<&'a [Value], String> {
        match value {
            Value::Array(items) => Ok(items),
            Value::Null => Ok(&[]),
            other if self.is_wildcard(other) => Ok(std::slice::from_ref(other)),
            other => Err(format!("{path} is {other}, which is not a list")),
        }
    }

    /// Labels or annotations.
    fn string_map(self, value: &Value, path: &str) -> Result<StringMap, String> {
        let mut strings = StringMap::new();
        match value {
            Value::Object(map) => {
                for (key, value) in map {
                    // These mark one of Kyverno's anchors, or a directive such as `$patch`.
                    if key.contains(['(', '$']) {
                        return Err(format!("{path}.{key} is not supported"));
                    }
                    let Value::String(text) = value else {
                        return Err(format!("{path}.{key} is {value}, which is not text"));
                    };
                    strings.insert(key.clone(), text.clone());
                }
            }
            Value::Null => {}
            other if self.is_wildcard(other) => {
                strings.insert(ANY.to_owned(), ANY.to_owned());
            }
            other => return Err(not_a_map(other, path)),
        }
        Ok(strings)
    }

    fn may_be(self, value: &Value, text: &str) -> bool {
        value == text || self.is_wildcard(value)
    }

    fn is_wildcard(self, value: &Value) -> bool {
        self.is_pattern && value == ANY
    }
}

pub fn required_text(value: &Value, path: &str) -> Result<String, String> {
    match value {
        Value::String(text) if !text.is_empty() => Ok(text.clone()),
        Value::Null | Value::String(_) => Err(format!("{path} is missing or empty")),
        other => Err(format!("{path} is {other}, which is not text")),
    }
}

fn not_a_map(value: &Value, path: &str) -> String {
    format!("{path} is {value}, which is not a map")
}

fn unknown_kind(kind: &Value, path: &str) -> String {
    format!("{path}.kind is {kind}, which RBAC does not take")
}
