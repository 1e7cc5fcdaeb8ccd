use crate::StringMap;
use crate::merge::join_reasons;
use serde_json::Value;

/// An object of any namespaced kind that a policy wants. It needs the controller's
/// `--allow-resource`.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// let quota = Object::new("v1", "ResourceQuota", "tier")
///     .field("spec", json!({"hard": {"pods": "20"}}));
/// assert_eq!(quota.fields["spec"], r#"{"hard":{"pods":"20"}}"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// Such as `networking.k8s.io/v1`.
    pub api_version: String,
    /// Such as `NetworkPolicy`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Labels to set.
    pub labels: StringMap,
    /// Annotations to set.
    pub annotations: StringMap,
    /// The manifest's other top-level fields, such as `spec`, each as JSON text.
    pub fields: StringMap,
    /// Whether it is only created when missing, and never updated or deleted.
    pub if_not_present: bool,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

impl Object {
    /// An object with no fields yet.
    pub fn new(
        api_version: impl Into<String>,
        kind: impl Into<String>,
        name: impl Into<String>,
    ) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            labels: StringMap::new(),
            annotations: StringMap::new(),
            fields: StringMap::new(),
            if_not_present: false,
            reason: String::new(),
        }
    }

    /// Sets a top-level field of the manifest, such as `spec`, `data` or `rules`.
    pub fn field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into().to_string());
        self
    }

    /// Sets a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Only creates the object when it is missing. After that it is the tenant's.
    pub fn if_not_present(mut self) -> Self {
        self.if_not_present = true;
        self
    }

    /// Says why the object is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }

    /// Merges the labels and annotations of a later object of the same kind and name into this
    /// one. If it differs in more it replaces this one, so that no manifest is made of two halves.
    pub fn merge(&mut self, later: Self) {
        if later.api_version != self.api_version
            || later.fields != self.fields
            || later.if_not_present != self.if_not_present
        {
            *self = later;
            return;
        }
        self.labels.extend(later.labels);
        self.annotations.extend(later.annotations);
        join_reasons(&mut self.reason, &later.reason);
    }

    /// Its kind, name and API group. Two versions of one group serve the same object.
    pub(super) fn identity(&self) -> (&str, &str, &str) {
        let (group, _) = self.api_version.split_once('/').unwrap_or_default();
        (&self.kind, &self.name, group)
    }
}
