//! The two ends of a RoleBinding.

use super::names::{is_namespace_name, is_object_name, is_rbac_name, matches};
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const ACCOUNT: &str = "ServiceAccount";
/// Kubernetes' own users and groups, such as `system:masters`.
const SYSTEM: &str = "system:";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[display("{}/{}", self.kind(), self.name())]
#[serde(rename_all = "camelCase")]
pub enum Role {
    ClusterRole(String),
    Role(String),
}

impl Role {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::ClusterRole(_) => "ClusterRole",
            Self::Role(_) => "Role",
        }
    }

    pub fn name(&self) -> &str {
        let (Self::ClusterRole(name) | Self::Role(name)) = self;
        name
    }

    pub fn has_valid_name(&self) -> bool {
        is_rbac_name(self.name())
    }

    /// With its name as a pattern.
    pub fn matches(&self, other: &Self) -> bool {
        self.kind() == other.kind() && matches(self.name(), other.name())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role = text.split_once('/').and_then(|(kind, name)| {
            match kind.to_ascii_lowercase().as_str() {
                "clusterrole" => Some(Self::ClusterRole(name.to_owned())),
                "role" => Some(Self::Role(name.to_owned())),
                _ => None,
            }
        });
        role.filter(Self::has_valid_name).ok_or("write ClusterRole/NAME or Role/NAME")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

impl Subject {
    pub fn account(namespace: &str, name: &str) -> Self {
        Self { kind: ACCOUNT.into(), name: name.into(), namespace: namespace.into() }
    }

    /// As the authorizer reads it in a binding of this namespace.
    pub fn new(kind: &str, name: String, home: Option<String>, namespace: &str) -> Self {
        let home = home.filter(|home| !home.is_empty()).unwrap_or_else(|| namespace.to_owned());
        Self {
            kind: kind.into(),
            name,
            namespace: if kind == ACCOUNT { home } else { String::new() },
        }
    }

    pub fn is_account_of(&self, namespace: &str) -> bool {
        self.kind == ACCOUNT && self.namespace == namespace
    }

    pub fn is_valid(&self) -> bool {
        match self.kind.as_str() {
            ACCOUNT => is_namespace_name(&self.namespace) && is_object_name(&self.name),
            _ => (1..=1024).contains(&self.name.len()) && !self.name.contains(char::is_control),
        }
    }

    /// With its name and namespace as patterns.
    pub fn matches(&self, other: &Self) -> bool {
        self.kind == other.kind
            && matches(&self.namespace, &other.namespace)
            && matches(&self.name, &other.name)
    }

    /// The same as a grant, in which no wildcard can stand for `system:`.
    pub fn permits(&self, other: &Self) -> bool {
        self.matches(other) && (self.name.starts_with(SYSTEM) || !other.name.starts_with(SYSTEM))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self { kind, name, namespace } if namespace.is_empty() => write!(f, "{kind}/{name}"),
            Self { kind, name, namespace } => write!(f, "{kind}/{namespace}/{name}"),
        }
    }
}

/// Reads a grant, so its names may have wildcards.
impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let subject = text.split_once('/').and_then(|(kind, name)| {
            match kind.to_ascii_lowercase().as_str() {
                "user" => Some(Self::new("User", name.into(), None, "")),
                "group" => Some(Self::new("Group", name.into(), None, "")),
                "serviceaccount" => {
                    name.split_once('/').map(|(home, name)| Self::account(home, name))
                }
                _ => None,
            }
        });
        let is_valid = |Self { kind, name, namespace }: &Self| {
            let [name, namespace] = [name, namespace].map(|it| it.replace(['*', '?'], "x"));
            Self { kind: kind.clone(), name, namespace }.is_valid()
        };
        subject
            .filter(is_valid)
            .ok_or("write Group/NAME, User/NAME or ServiceAccount/NAMESPACE/NAME")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_reaches_system_names_only_if_the_grant_spells_system_out() {
        for (grant, subject, expected) in [
            ("Group/oidc:*", "Group/oidc:web", true),
            ("Group/oidc:*", "User/oidc:web", false),
            ("Group/*", "Group//teams/web", true),
            ("Group/*", "Group/system:masters", false),
            ("Group/system*", "Group/system:masters", false),
            ("Group/?ystem:*", "Group/system:masters", false),
            ("Group/*:authenticated", "Group/system:authenticated", false),
            ("User/*", "User/system:serviceaccount:kube-system:default", false),
            ("Group/system:serviceaccounts:*", "Group/system:serviceaccounts:ci", true),
            ("Group/system:serviceaccounts:*", "Group/system:masters", false),
            ("ServiceAccount/argocd/*", "ServiceAccount/argocd/controller", true),
            ("ServiceAccount/argocd/*", "ServiceAccount/argocd-2/controller", false),
        ] {
            let [grant, subject] = [grant, subject].map(|text| text.parse::<Subject>().unwrap());
            assert_eq!(grant.permits(&subject), expected, "{grant} and {subject}");
        }
        for text in ["oidc:web", "Group/", "ServiceAccount/ci", "ServiceAccount/a/B", "Team/a"] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
