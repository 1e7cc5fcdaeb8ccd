use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::fmt;

/// A type of API object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    prefix: &'static str,
    pub resource: &'static str,
}

const CORE: &str = "/api/v1";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

impl Kind {
    pub const NAMESPACE: Self = Self::new(CORE, "namespaces");
    pub const ACCOUNT: Self = Self::new(CORE, "serviceaccounts");
    pub const SECRET: Self = Self::new(CORE, "secrets");
    pub const CONFIG_MAP: Self = Self::new(CORE, "configmaps");
    pub const EVENT: Self = Self::new(CORE, "events");
    pub const BINDING: Self = Self::new("/apis/rbac.authorization.k8s.io/v1", "rolebindings");
    pub const LEASE: Self = Self::new("/apis/coordination.k8s.io/v1", "leases");
    pub const POLICY: Self = Self::new("/apis/sakeeper.dev/v1alpha1", "serviceaccountpolicies");
    pub const SELF_REVIEW: Self = Self::new("/apis/authentication.k8s.io/v1", "selfsubjectreviews");
    pub const MUTATING_WEBHOOKS: Self = Self::new(ADMISSION, "mutatingwebhookconfigurations");
    pub const VALIDATING_WEBHOOKS: Self = Self::new(ADMISSION, "validatingwebhookconfigurations");

    const fn new(prefix: &'static str, resource: &'static str) -> Self {
        Self { prefix, resource }
    }

    /// Every object of this kind.
    pub fn all(self) -> Target {
        Target { kind: self, namespace: None, name: None, status: false }
    }

    pub fn within(self, namespace: &str) -> Target {
        Target { namespace: Some(namespace.to_owned()), ..self.all() }
    }
}

/// A collection, or one object in it.
#[derive(Clone, Debug)]
pub struct Target {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: Option<String>,
    status: bool,
}

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) fn escape(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

impl Target {
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// The object's status subresource.
    pub fn status(self) -> Self {
        Self { status: true, ..self }
    }

    pub(super) fn collection_path(&self) -> String {
        let Kind { prefix, resource } = self.kind;
        match &self.namespace {
            Some(namespace) => format!("{prefix}/namespaces/{}/{resource}", escape(namespace)),
            None => format!("{prefix}/{resource}"),
        }
    }

    pub(super) fn path(&self) -> String {
        let status = if self.status { "/status" } else { "" };
        match &self.name {
            Some(name) => format!("{}/{}{status}", self.collection_path(), escape(name)),
            None => self.collection_path(),
        }
    }

    /// The key under which a store files the target's objects; `None` if they span many.
    pub(super) fn bucket(&self) -> Option<&str> {
        self.namespace.as_deref().or(self.name.as_deref())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.kind.resource, if self.status { "/status" } else { "" })?;
        self.name.iter().try_for_each(|name| write!(f, " {name:?}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace:?}"))
    }
}
