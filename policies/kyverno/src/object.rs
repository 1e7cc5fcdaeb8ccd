//! A Namespace or a ServiceAccount, as a rule sees it.

use crate::kind::Kind;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Account, ExistingAccount, Namespace};
use serde_json::{Value, json};

pub const AUTOMOUNT: &str = "automountServiceAccountToken";
pub const PULL_SECRETS: &str = "imagePullSecrets";
/// No rule sees it set, since an object is judged as if it were being created.
pub const DELETION_TIMESTAMP: &str = "deletionTimestamp";
/// Every namespace has this label, with its name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Default)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
}

impl Object {
    pub fn named(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), ..Self::default() }
    }

    pub fn from_namespace(namespace: Namespace) -> Self {
        Self {
            kind: Kind::Namespace,
            name: namespace.name,
            labels: namespace.labels,
            annotations: namespace.annotations,
            ..Self::default()
        }
    }

    pub fn from_account(account: ExistingAccount) -> Self {
        Self {
            kind: Kind::ServiceAccount,
            name: account.name,
            labels: account.labels,
            annotations: account.annotations,
            pull_secrets: account.image_pull_secrets,
            automount: account.automount_token,
        }
    }

    /// Adds what a rule wants, so that later rules see it.
    pub fn apply(&mut self, wanted: &Account) {
        self.labels.extend(wanted.labels.clone());
        self.annotations.extend(wanted.annotations.clone());
        self.pull_secrets.extend(wanted.image_pull_secrets.clone());
        self.automount = wanted.automount_token.or(self.automount);
    }

    /// The object as the API server has it, which leaves out what is empty.
    pub fn to_json(&self, namespace: &str) -> Value {
        let mut json = json!({
            "apiVersion": "v1",
            "kind": self.kind.name(),
            "metadata": {"name": self.name},
        });
        match self.kind {
            Kind::Namespace => json["status"] = json!({"phase": "Active"}),
            Kind::ServiceAccount => json["metadata"]["namespace"] = json!(namespace),
        }
        if !self.labels.is_empty() {
            json["metadata"]["labels"] = json!(self.labels);
        }
        if !self.annotations.is_empty() {
            json["metadata"]["annotations"] = json!(self.annotations);
        }
        if !self.pull_secrets.is_empty() {
            json[PULL_SECRETS] =
                self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        if let Some(automount) = self.automount {
            json[AUTOMOUNT] = json!(automount);
        }
        json
    }
}
