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

    /// Whether `other` matches, with this one's name as a pattern.
    pub fn matches(&self, other: &Self) -> bool {
        self.kind() == other.kind() && matches(self.name(), other.name())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match parse_role(text) {
            Some(role) if role.has_valid_name() => Ok(role),
            _ => Err("write ClusterRole/NAME or Role/NAME"),
        }
    }
}

fn parse_role(text: &str) -> Option<Role> {
    let (kind, name) = text.split_once('/')?;
    match kind.to_ascii_lowercase().as_str() {
        "clusterrole" => Some(Role::ClusterRole(name.to_owned())),
        "role" => Some(Role::Role(name.to_owned())),
        _ => None,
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

    /// As the authorizer reads it in a binding of `namespace`. `home` is the subject's own
    /// `namespace` field, which only an account has, and which defaults to the binding's.
    pub fn new(kind: &str, name: String, home: Option<String>, namespace: &str) -> Self {
        if kind != ACCOUNT {
            return Self { kind: kind.into(), name, namespace: String::new() };
        }
        let namespace = match home {
            Some(home) if !home.is_empty() => home,
            _ => namespace.to_owned(),
        };
        Self { kind: kind.into(), name, namespace }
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

    /// Whether it would be valid with a letter in place of each wildcard.
    fn is_valid_pattern(&self) -> bool {
        let example = Self {
            kind: self.kind.clone(),
            name: self.name.replace(['*', '?'], "x"),
            namespace: self.namespace.replace(['*', '?'], "x"),
        };
        example.is_valid()
    }

    /// Whether `other` matches, with this one's name and namespace as patterns.
    pub fn matches(&self, other: &Self) -> bool {
        self.kind == other.kind
            && matches(&self.namespace, &other.namespace)
            && matches(&self.name, &other.name)
    }

    /// The same as a grant, in which a wildcard stands neither for `system:` nor for nothing.
    pub fn permits(&self, other: &Self) -> bool {
        self.reaches(other)
            && fills_wildcards(&self.namespace, &other.namespace)
            && fills_wildcards(&self.name, &other.name)
    }

    /// Whether this grant would permit `other` if a `*` could stand for nothing.
    pub fn reaches(&self, other: &Self) -> bool {
        self.matches(other) && (self.name.starts_with(SYSTEM) || !other.name.starts_with(SYSTEM))
    }
}

/// Whether the name matches with at least one character for each run of `*`. A template whose
/// variable came out empty gives `oidc:`, which `oidc:*` was never meant to allow.
fn fills_wildcards(pattern: &str, name: &str) -> bool {
    let mut stricter = String::new();
    for c in pattern.chars() {
        if c == '*' && !stricter.ends_with('*') {
            stricter.push('?');
        }
        stricter.push(c);
    }
    matches(&stricter, name)
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { kind, name, namespace } = self;
        if namespace.is_empty() {
            write!(f, "{kind}/{name}")
        } else {
            write!(f, "{kind}/{namespace}/{name}")
        }
    }
}

/// Reads a grant, so its names may have wildcards.
impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match parse_subject(text) {
            Some(subject) if subject.is_valid_pattern() => Ok(subject),
            _ => Err("write Group/NAME, User/NAME or ServiceAccount/NAMESPACE/NAME"),
        }
    }
}

fn parse_subject(text: &str) -> Option<Subject> {
    let (kind, rest) = text.split_once('/')?;
    match kind.to_ascii_lowercase().as_str() {
        "user" => Some(Subject::new("User", rest.into(), None, "")),
        "group" => Some(Subject::new("Group", rest.into(), None, "")),
        "serviceaccount" => {
            let (namespace, name) = rest.split_once('/')?;
            Some(Subject::account(namespace, name))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_in_a_grant_stands_for_at_least_one_character() {
        for (grant, subject, expected) in [
            ("Group/oidc:*", "Group/oidc:", false),
            ("Group/oidc:*", "Group/oidc:é", true),
            ("Group/oidc:**", "Group/oidc:a", true),
            ("Group/oidc:", "Group/oidc:", true),
            ("User/*@example.com", "User/@example.com", false),
            ("Group/team-*-*", "Group/team--dev", false),
            ("Group/team-*-*", "Group/team-web-", false),
            ("Group/team-*-*", "Group/team-a-b", true),
            ("ServiceAccount/ci*/runner", "ServiceAccount/ci/runner", false),
            ("ServiceAccount/ci/runner*", "ServiceAccount/ci/runner", false),
        ] {
            let grant: Subject = grant.parse().unwrap();
            let subject: Subject = subject.parse().unwrap();
            assert_eq!(grant.permits(&subject), expected, "{grant} and {subject}");
        }
    }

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
            let grant: Subject = grant.parse().unwrap();
            let subject: Subject = subject.parse().unwrap();
            assert_eq!(grant.permits(&subject), expected, "{grant} and {subject}");
        }
        for text in ["oidc:web", "Group/", "ServiceAccount/ci", "ServiceAccount/a/B", "Team/a"] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
