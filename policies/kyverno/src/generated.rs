//! One object that a rule generates, from data or by clone, in either of Kyverno's languages.
//!
//! Accounts, bindings and Secrets each have a way of their own in sakeeper. Any other kind is
//! passed on as it is. All are returned as [`Kept`], which is the library's type for any of them.

use crate::json::is_blank;
use crate::manifest::ManifestReader;
use sakeeper_guest::v2::{Account, ConfigMapCopy, Kept, Object, SecretCopy};
use serde_json::Value;

pub const RBAC: &str = "rbac.authorization.k8s.io";

/// Older rules leave out the apiVersion, and Kyverno asks the cluster for it.
const USUAL_VERSIONS: [(&str, &str); 9] = [
    ("ConfigMap", "v1"),
    ("LimitRange", "v1"),
    ("NetworkPolicy", "networking.k8s.io/v1"),
    ("PersistentVolumeClaim", "v1"),
    ("PodDisruptionBudget", "policy/v1"),
    ("ResourceQuota", "v1"),
    ("Role", "rbac.authorization.k8s.io/v1"),
    ("Service", "v1"),
    ("Deployment", "apps/v1"),
];

/// Those of Kubernetes' own that rules generate. The host refuses the grant for any other.
const CLUSTER_SCOPED: [&str; 8] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
];

pub struct Generated<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: String,
    handling: Handling,
}

#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Account,
    Binding,
    Secret,
    ConfigMap,
    Other,
}

impl<'a> Generated<'a> {
    /// Refuses a kind that cannot be generated. The apiVersion may be empty.
    pub fn new(api_version: &'a str, kind: &'a str, name: String) -> Result<Self, String> {
        let usual = USUAL_VERSIONS.iter().find(|(usual_kind, _)| *usual_kind == kind);
        let api_version = match usual {
            Some((_, usual_version)) if api_version.is_empty() => usual_version,
            _ => api_version,
        };
        Ok(Self { api_version, kind, name, handling: handling(api_version, kind)? })
    }

    /// One object, or up to two for a pattern. `path` names `data` in messages.
    pub fn by_data(
        self,
        reader: ManifestReader,
        data: &Value,
        path: &str,
    ) -> Result<Vec<Kept>, String> {
        match self.handling {
            Handling::Account if is_blank(data) => Ok(vec![Account::new(self.name).into()]),
            Handling::Account => {
                Ok(vec![reader.account(Account::new(self.name), data, path)?.into()])
            }
            Handling::Binding => {
                Ok(reader.bindings(&self.name, data, path)?.into_iter().map(Kept::from).collect())
            }
            Handling::Secret => Err("generating a Secret from data is not supported".into()),
            Handling::ConfigMap | Handling::Other => {
                if !is_blank(&data["kind"]) && data["kind"] != self.kind {
                    return Err(format!("{path}.kind is {}, not {}", data["kind"], self.kind));
                }
                let object = Object::new(self.api_version, self.kind, self.name);
                Ok(vec![Kept::Object(reader.object(object, data, path)?)])
            }
        }
    }

    /// One copy of `NAMESPACE/NAME`, or none where it would be its own source.
    pub fn by_clone(self, source: &str, namespace: &str) -> Result<Vec<Kept>, String> {
        let is_its_source = source == format!("{namespace}/{}", self.name);
        let copy = match self.handling {
            Handling::Secret => {
                Kept::Secret(SecretCopy::of(source).named(self.name).copy_metadata())
            }
            Handling::ConfigMap => {
                Kept::ConfigMap(ConfigMapCopy::of(source).named(self.name).copy_metadata())
            }
            _ => return Err(format!("generating a {} by clone is not supported", self.kind)),
        };
        Ok(if is_its_source { Vec::new() } else { vec![copy] })
    }
}

fn handling(api_version: &str, kind: &str) -> Result<Handling, String> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is_usual = matches!(version, "" | "v1" | "v1beta1");
    let is_kubernetes = group.is_empty() || group.ends_with(".k8s.io");
    let is_kind = kind.starts_with(|first: char| first.is_ascii_uppercase())
        && kind.chars().all(|character| character.is_ascii_alphanumeric());
    let is_in_version =
        |character: char| character.is_ascii_alphanumeric() || "./-".contains(character);
    let why = match (group, kind) {
        ("", "ServiceAccount") if is_usual => return Ok(Handling::Account),
        ("" | RBAC, "RoleBinding") if is_usual => return Ok(Handling::Binding),
        ("", "Secret") if is_usual => return Ok(Handling::Secret),
        ("", "ConfigMap") if version == "v1" => return Ok(Handling::ConfigMap),
        ("", "ServiceAccount" | "Secret" | "ConfigMap" | "List")
        | ("" | RBAC | "authorization.openshift.io", "RoleBinding") => "",
        _ if is_kubernetes && CLUSTER_SCOPED.contains(&kind) => ", because it has no namespace",
        _ if !is_kind || !api_version.chars().all(is_in_version) => {
            "; write the kind and the apiVersion out, as in a manifest"
        }
        _ if api_version.is_empty() => " without an apiVersion",
        _ => return Ok(Handling::Other),
    };
    let of_version =
        if api_version.is_empty() { String::new() } else { format!(" of {api_version}") };
    Err(format!("generating kind {kind}{of_version} is not supported{why}"))
}
