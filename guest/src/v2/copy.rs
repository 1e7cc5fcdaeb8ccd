use crate::StringMap;

/// A copy of a Secret that a policy wants. It needs the controller's `--allow-secret`.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// assert_eq!(SecretCopy::of("infra/registry").name, "registry");
/// assert_eq!(SecretCopy::of("infra/tls").named("trust").keys(["ca.crt"]).name, "trust");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretCopy {
    /// The copy's name.
    pub name: String,
    /// `NAMESPACE/NAME`.
    pub source: String,
    /// Its keys, labels and annotations.
    pub options: CopyOptions,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

/// A copy of a ConfigMap that a policy wants. It needs the controller's `--allow-configmap`.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// assert_eq!(ConfigMapCopy::of("infra/ca-bundle").label("use", "ca").name, "ca-bundle");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigMapCopy {
    /// The copy's name.
    pub name: String,
    /// `NAMESPACE/NAME`.
    pub source: String,
    /// Its keys, labels and annotations.
    pub options: CopyOptions,
    /// Whether it is only created when missing, and never updated or deleted.
    pub if_not_present: bool,
    /// Why it is wanted, as `sakeeper explain` shows it.
    pub reason: String,
}

/// What a copy holds. By default that is all of the source's keys, and none of its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyOptions {
    /// The keys to copy. `None`: all of them.
    pub keys: Option<Vec<String>>,
    /// Labels to set.
    pub labels: StringMap,
    /// Annotations to set.
    pub annotations: StringMap,
    /// Whether it also gets the source's labels and annotations, without those by which a tool
    /// claims an object.
    pub copy_metadata: bool,
}

impl SecretCopy {
    /// A copy of `NAMESPACE/NAME`, under the same name.
    pub fn of(source: impl Into<String>) -> Self {
        let source = source.into();
        let name = name_of(&source);
        Self { name, source, options: CopyOptions::default(), reason: String::new() }
    }

    /// Gives the copy another name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Copies only these keys. An empty list is refused.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.keys = Some(keys.into_iter().map(Into::into).collect());
        self
    }

    /// Sets a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.annotations.insert(key.into(), value.into());
        self
    }

    /// Copies the source's labels and annotations too.
    pub fn copy_metadata(mut self) -> Self {
        self.options.copy_metadata = true;
        self
    }

    /// Says why the copy is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }
}

impl ConfigMapCopy {
    /// A copy of `NAMESPACE/NAME`, under the same name.
    pub fn of(source: impl Into<String>) -> Self {
        let source = source.into();
        let name = name_of(&source);
        let options = CopyOptions::default();
        Self { name, source, options, if_not_present: false, reason: String::new() }
    }

    /// Only creates the copy when it is missing. After that it is the tenant's.
    pub fn if_not_present(mut self) -> Self {
        self.if_not_present = true;
        self
    }

    /// Gives the copy another name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Copies only these keys. An empty list is refused.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.keys = Some(keys.into_iter().map(Into::into).collect());
        self
    }

    /// Sets a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.annotations.insert(key.into(), value.into());
        self
    }

    /// Copies the source's labels and annotations too.
    pub fn copy_metadata(mut self) -> Self {
        self.options.copy_metadata = true;
        self
    }

    /// Says why the copy is wanted.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }
}

fn name_of(source: &str) -> String {
    source.rsplit('/').next().unwrap_or_default().to_owned()
}
