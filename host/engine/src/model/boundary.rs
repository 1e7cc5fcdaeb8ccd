//! `spec.boundary`: what the operator lets one policy reach, within the controller's grants.
//!
//! The doc comments on its types are published, as the descriptions in the schemas and the CRD.

use super::names::{is_key, is_label_value, matches};
use super::{Namespace, ResourceGrant, ResourceName, Role, StringMap, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt::Display;
use std::str::FromStr;

/// The policy gets only what both this and the controller's grants allow. A list that is absent
/// allows nothing. In names, * and ? are wildcards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Boundary {
    /// The only namespaces that it sees.
    pub namespaces: BoundaryNamespaces,
    /// The roles that it may bind, as ClusterRole/NAME or Role/NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub roles: Vec<Spelt<Role>>,
    /// Whom it may bind beside a namespace's own accounts, as Group/NAME, User/NAME or
    /// ServiceAccount/NAMESPACE/NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub subjects: Vec<Spelt<Subject>>,
    /// The Secrets that it may copy, as NAMESPACE/NAME, or NAMESPACE/NAME=COPY for only that copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub secrets: Vec<Spelt<CopyPattern>>,
    /// The ConfigMaps that it may copy, spelt in the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub config_maps: Vec<Spelt<CopyPattern>>,
    /// The objects that it may own, as RESOURCE or RESOURCE/NAME, with no wildcards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub resources: Vec<Spelt<ResourceGrant>>,
    /// The keys of the annotations that it may set on accounts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub account_annotations: Vec<String>,
    /// The values that spec.module may have, beside builtin and kyverno.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<String>,
}

/// Each condition that is given has to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields, rename_all = "camelCase")]
pub struct BoundaryNamespaces {
    /// The namespace has one of these names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<String>>,
    /// It has all these labels.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub match_labels: StringMap,
}

impl<'de> Deserialize<'de> for BoundaryNamespaces {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let namespaces = Self::deserialize(deserializer)?;
        // A template whose values are missing must not come out as every namespace.
        if namespaces.names.is_none() && namespaces.match_labels.is_empty() {
            let why = "it has no condition; give names or matchLabels, or names: ['*'] for all";
            return Err(serde::de::Error::custom(why));
        }
        // The API server would refuse the webhooks' selectors, which are every policy's.
        for (key, value) in namespaces.match_labels.pairs() {
            if !is_key(key) || !is_label_value(value) {
                let why = format!(
                    "matchLabels has {key:?}: {value:?}, which is not a valid label; correct it \
                     (only names takes wildcards)"
                );
                return Err(serde::de::Error::custom(why));
            }
        }
        Ok(namespaces)
    }
}

impl Serialize for BoundaryNamespaces {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// A value that is written as text, as its flag takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelt<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Spelt<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<T: Display> Serialize for Spelt<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// `NAMESPACE/NAME` or `NAMESPACE/NAME=COPY`.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub struct CopyPattern(String);

impl FromStr for CopyPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !text.contains('/') {
            return Err("write NAMESPACE/NAME, or NAMESPACE/NAME=COPY");
        }
        Ok(Self(text.to_owned()))
    }
}

impl CopyPattern {
    fn matches(&self, source: &str, copy: &str) -> bool {
        let (source_pattern, copy_pattern) = self.0.split_once('=').unwrap_or((&self.0, "*"));
        matches(source_pattern, source) && matches(copy_pattern, copy)
    }
}

impl Boundary {
    /// Why something is refused, and what would allow it.
    pub fn advice(field: &str, entry: &impl ToString) -> String {
        format!(
            "it is outside the policy's boundary; add {} to boundary.{field} to permit it",
            entry.to_string()
        )
    }

    pub fn covers(&self, namespace: &Namespace) -> bool {
        let mut labels = self.namespaces.match_labels.pairs().iter();
        self.may_cover(&namespace.meta.name)
            && labels.all(|(key, value)| namespace.labels.get(key) == Some(value))
    }

    /// Whether it could cover a namespace of this name, given the right labels.
    pub fn may_cover(&self, namespace: &str) -> bool {
        self.namespaces.names.as_ref().is_none_or(|names| any_matches(names, namespace))
    }

    pub fn allows_role(&self, role: &Role) -> bool {
        self.roles.iter().any(|Spelt(pattern)| pattern.matches(role))
    }

    pub fn allows_subject(&self, subject: &Subject, namespace: &str) -> bool {
        subject.is_account_of(namespace)
            || self.subjects.iter().any(|Spelt(pattern)| pattern.permits(subject))
    }

    pub fn allows_secret(&self, source: &str, copy: &str) -> bool {
        self.secrets.iter().any(|Spelt(pattern)| pattern.matches(source, copy))
    }

    pub fn allows_config_map(&self, source: &str, copy: &str) -> bool {
        self.config_maps.iter().any(|Spelt(pattern)| pattern.matches(source, copy))
    }

    pub fn allows_object(&self, resource: &ResourceName, name: &str) -> bool {
        self.resources.iter().any(|Spelt(grant)| grant.resource == *resource && grant.covers(name))
    }

    pub fn allows_annotation(&self, key: &str) -> bool {
        any_matches(&self.account_annotations, key)
    }

    /// For a module that has to be fetched.
    pub fn lists_module(&self, module: &str) -> bool {
        any_matches(&self.modules, module)
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}
