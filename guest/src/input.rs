use std::collections::BTreeMap;

/// Labels or annotations.
pub type StringMap = BTreeMap<String, String>;

/// The label in which Kubernetes repeats a namespace's name.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The namespace being decided on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    /// Its name.
    pub name: String,
    /// Its labels. Whoever may edit the namespace chooses them.
    pub labels: StringMap,
    /// Its annotations. Whoever may edit the namespace chooses them.
    pub annotations: StringMap,
}

impl Namespace {
    /// A namespace for a test, with the one label that Kubernetes always sets.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        let labels = StringMap::from([(NAME_LABEL.to_owned(), name.clone())]);
        Self { name, labels, annotations: StringMap::new() }
    }

    /// Adds a label.
    pub fn with_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds an annotation.
    pub fn with_annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}
