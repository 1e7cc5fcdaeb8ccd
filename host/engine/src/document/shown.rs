//! What a policy wants, as `eval` prints it and as a test case expects it.

use crate::model::{
    Role, StringMap, Subject, WantedAccount, WantedBinding, WantedCopy, WantedManifest,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// A wanted account, as `eval` prints it and as a test case expects it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ShownAccount {
    pub name: String,
    /// False if the account is only amended. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<bool>,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<SecretName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub automount_service_account_token: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub role_bindings: Vec<Role>,
    /// Why the account is wanted. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "SecretForm")]
pub struct SecretName(String);

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a Secret's name, or {name: NAME}")]
enum SecretForm {
    Name(String),
    Reference { name: String },
}

impl From<SecretForm> for SecretName {
    fn from(form: SecretForm) -> Self {
        let (SecretForm::Name(name) | SecretForm::Reference { name }) = form;
        Self(name)
    }
}

impl ShownAccount {
    /// With `reasons`, it also has `create` and `reason`.
    pub fn new(account: &WantedAccount, reasons: bool) -> Self {
        Self {
            name: account.name.clone(),
            create: if reasons { Some(account.create) } else { None },
            labels: account.labels.clone(),
            annotations: account.annotations.clone(),
            image_pull_secrets: account.pull_secrets.iter().cloned().map(SecretName).collect(),
            automount_service_account_token: account.automount,
            role_bindings: account.roles.clone(),
            reason: shown_reason(&account.reason, reasons),
        }
    }
}

/// A wanted RoleBinding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ShownBinding {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    /// The exact set, in any order.
    pub subjects: Vec<ShownSubject>,
    /// An RFC 3339 time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// Why the binding is wanted. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
pub struct ShownSubject {
    pub kind: String,
    pub name: String,
    /// For a ServiceAccount. Absent: the binding's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// A wanted copy of a Secret or of a ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ShownCopy {
    pub name: String,
    /// NAMESPACE/NAME.
    pub from: String,
    /// The only keys to copy, in any order. Absent: all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copy_metadata: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_not_present: bool,
    /// Why the copy is wanted. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A wanted object of any kind: its manifest, with no namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShownObject {
    pub api_version: String,
    pub kind: String,
    pub metadata: ShownMetadata,
    #[serde(flatten)]
    pub body: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_not_present: bool,
    /// Why the object is wanted. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShownMetadata {
    pub name: String,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
}

impl ShownBinding {
    pub fn new(binding: &WantedBinding, reasons: bool) -> Self {
        let (cluster_role, role) = match &binding.role {
            Role::ClusterRole(name) => (Some(name.clone()), None),
            Role::Role(name) => (None, Some(name.clone())),
        };
        Self {
            name: binding.name.clone(),
            cluster_role,
            role,
            labels: binding.labels.clone(),
            annotations: binding.annotations.clone(),
            subjects: binding.subjects.iter().cloned().map(ShownSubject::from).collect(),
            expires_at: binding.expires_at,
            reason: shown_reason(&binding.reason, reasons),
        }
    }

    /// Makes bindings that mean the same compare equal.
    pub fn normalize(&mut self, namespace: &str) {
        for subject in &mut self.subjects {
            let home = subject.namespace.take();
            *subject = Subject::new(&subject.kind, subject.name.clone(), home, namespace).into();
        }
        self.subjects.sort();
    }
}

impl From<Subject> for ShownSubject {
    fn from(subject: Subject) -> Self {
        let namespace = if subject.namespace.is_empty() { None } else { Some(subject.namespace) };
        Self { kind: subject.kind, name: subject.name, namespace }
    }
}

impl ShownCopy {
    pub fn new(copy: &WantedCopy, reasons: bool) -> Self {
        Self {
            name: copy.name.clone(),
            from: copy.source.clone(),
            keys: copy.keys.clone(),
            labels: copy.metadata.labels.clone(),
            annotations: copy.metadata.annotations.clone(),
            copy_metadata: copy.copy_metadata,
            if_not_present: copy.if_not_present,
            reason: shown_reason(&copy.reason, reasons),
        }
    }

    /// Makes copies that mean the same compare equal.
    pub fn normalize(&mut self) {
        if let Some(keys) = &mut self.keys {
            keys.sort();
            keys.dedup();
        }
    }
}

impl ShownObject {
    pub fn new(object: &WantedManifest, reasons: bool) -> Self {
        let mut body = BTreeMap::from_iter(object.body.fields());
        // A kind may have a field of this name itself, and JSON has room for only one.
        let reason =
            body.remove("reason").or(shown_reason(&object.reason, reasons).map(Value::from));
        Self {
            api_version: object.api_version.clone(),
            kind: object.kind.clone(),
            metadata: ShownMetadata {
                name: object.name.clone(),
                labels: object.metadata.labels.clone(),
                annotations: object.metadata.annotations.clone(),
            },
            body,
            if_not_present: object.if_not_present,
            reason,
        }
    }

    /// What objects are sorted by.
    pub fn key(&self) -> (&str, &str, &str) {
        (&self.kind, &self.metadata.name, &self.api_version)
    }

    /// Makes objects that mean the same compare equal, and print alike.
    pub fn normalize(&mut self) {
        self.body.retain(|_, value| !value.is_null());
        for value in self.body.values_mut() {
            drop_nulls(value);
            value.sort_all_objects();
        }
    }
}

/// Kubernetes takes null to mean that a field is not there.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(entries) => entries.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn shown_reason(reason: &str, is_shown: bool) -> Option<String> {
    if is_shown { Some(reason.to_owned()) } else { None }
}
