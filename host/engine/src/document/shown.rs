//! What a policy wants, as `eval` prints it and as a test case expects it.

use crate::model::{Role, StringMap, Subject, WantedAccount, WantedBinding, WantedCopy};
use serde::{Deserialize, Serialize};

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

/// A wanted copy of a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShownSecret {
    pub name: String,
    /// NAMESPACE/NAME.
    pub from: String,
    /// Why the copy is wanted. Compared only where a case gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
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

impl ShownSecret {
    pub fn new(secret: &WantedCopy, reasons: bool) -> Self {
        Self {
            name: secret.name.clone(),
            from: secret.source.clone(),
            reason: shown_reason(&secret.reason, reasons),
        }
    }
}

fn shown_reason(reason: &str, is_shown: bool) -> Option<String> {
    if is_shown { Some(reason.to_owned()) } else { None }
}
