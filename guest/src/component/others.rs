//! Converts what the interface has no record for to a `wanted-object`, whose fields are JSON.

use super::bindings::exports::sakeeper::policy::decide as wit;
use crate::v2::{Binding, ConfigMapCopy, CopyOptions, Object, RuleResult, SecretCopy, Subject};
use crate::{Role, Time};
use serde::Serialize;

const OWN_API_VERSION: &str = "sakeeper.dev/v1alpha1";
pub const CONFIG_MAP_COPY: &str = "ConfigMapCopy";

pub fn object_to_wit(object: Object) -> wit::WantedObject {
    let mut fields = JsonObject::new();
    if !object.labels.is_empty() || !object.annotations.is_empty() {
        let mut metadata = JsonObject::new();
        metadata.add("labels", &object.labels);
        metadata.add("annotations", &object.annotations);
        fields.add_json("metadata", &metadata.finish());
    }
    if object.if_not_present {
        fields.add("ifNotPresent", &true);
    }
    for (name, json) in &object.fields {
        fields.add_json(name, json);
    }
    wit::WantedObject {
        api_version: object.api_version,
        kind: object.kind,
        name: object.name,
        fields: fields.finish(),
        reason: object.reason,
    }
}

pub fn secret_to_wit(copy: SecretCopy) -> wit::WantedObject {
    let fields = copy_fields(&copy.source, &copy.options);
    own_object("SecretCopy", copy.name, fields, copy.reason)
}

pub fn config_map_to_wit(copy: ConfigMapCopy) -> wit::WantedObject {
    let mut fields = copy_fields(&copy.source, &copy.options);
    fields.add("ifNotPresent", &copy.if_not_present);
    own_object(CONFIG_MAP_COPY, copy.name, fields, copy.reason)
}

pub fn binding_to_wit(binding: Binding, expires_at: Time) -> wit::WantedObject {
    let mut fields = binding_fields(&binding, expires_at);
    fields.add("labels", &binding.labels);
    fields.add("annotations", &binding.annotations);
    own_object("Binding", binding.name, fields, binding.reason)
}

pub fn kept_binding_to_wit(binding: &Binding, expires_at: Time) -> wit::WantedObject {
    let fields = binding_fields(binding, expires_at);
    own_object("KeptBinding", binding.name.clone(), fields, String::new())
}

pub fn rule_to_wit(rule: RuleResult) -> wit::WantedObject {
    let mut fields = JsonObject::new();
    fields.add("applies", &rule.unmet.is_none());
    fields.add("remarks", &rule.remarks);
    fields.add("optional", &rule.optional);
    own_object("Rule", rule.name, fields, rule.unmet.unwrap_or_default())
}

fn binding_fields(binding: &Binding, expires_at: Time) -> JsonObject {
    let mut role = JsonObject::new();
    match &binding.role {
        Role::ClusterRole(name) => role.add("clusterRole", name),
        Role::Role(name) => role.add("role", name),
    }
    let subjects: Vec<String> = binding.subjects.iter().map(subject_to_json).collect();
    let mut fields = JsonObject::new();
    fields.add_json("role", &role.finish());
    fields.add_json("subjects", &format!("[{}]", subjects.join(",")));
    fields.add("expiresAt", &expires_at.to_string());
    fields
}

fn subject_to_json(subject: &Subject) -> String {
    let (kind, name, namespace) = match subject {
        Subject::User(name) => ("User", name, None),
        Subject::Group(name) => ("Group", name, None),
        Subject::Account { namespace, name } => ("ServiceAccount", name, namespace.as_ref()),
    };
    let mut fields = JsonObject::new();
    fields.add("kind", &kind);
    fields.add("name", name);
    if let Some(namespace) = namespace {
        fields.add("namespace", namespace);
    }
    fields.finish()
}

fn copy_fields(source: &str, options: &CopyOptions) -> JsonObject {
    let mut fields = JsonObject::new();
    fields.add("from", &source);
    if let Some(keys) = &options.keys {
        fields.add("keys", keys);
    }
    fields.add("labels", &options.labels);
    fields.add("annotations", &options.annotations);
    fields.add("copyMetadata", &options.copy_metadata);
    fields
}

fn own_object(kind: &str, name: String, fields: JsonObject, reason: String) -> wit::WantedObject {
    wit::WantedObject {
        api_version: OWN_API_VERSION.to_owned(),
        kind: kind.to_owned(),
        name,
        fields: fields.finish(),
        reason,
    }
}

/// The text of a JSON object. A field that is JSON already is copied in, since parsing it again
/// would take fuel in every namespace.
struct JsonObject(String);

impl JsonObject {
    fn new() -> Self {
        Self("{".to_owned())
    }

    fn add(&mut self, name: &str, value: &impl Serialize) {
        self.add_json(name, &to_json(value));
    }

    fn add_json(&mut self, name: &str, json: &str) {
        if self.0 != "{" {
            self.0.push(',');
        }
        self.0.extend([&to_json(&name), ":", json]);
    }

    fn finish(self) -> String {
        self.0 + "}"
    }
}

/// Text, booleans, and lists and maps of text always serialize.
fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
