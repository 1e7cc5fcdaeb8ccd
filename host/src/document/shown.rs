use crate::model::{Role, StringMap, WantedAccount};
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
            create: reasons.then_some(account.create),
            labels: account.labels.clone(),
            annotations: account.annotations.clone(),
            image_pull_secrets: account.pull_secrets.iter().cloned().map(SecretName).collect(),
            automount_service_account_token: account.automount,
            role_bindings: account.roles.clone(),
            reason: reasons.then(|| account.reason.clone()),
        }
    }
}
