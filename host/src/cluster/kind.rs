use crate::document::API_VERSION;
use k8s_openapi::api::core::v1 as core;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::fmt;

/// A type of API object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    api_version: &'static str,
    pub resource: &'static str,
}

impl Kind {
    pub const NAMESPACE: Self = Self::of::<core::Namespace>();
    pub const ACCOUNT: Self = Self::of::<core::ServiceAccount>();
    pub const SECRET: Self = Self::of::<core::Secret>();
    pub const POLICY: Self = Self { api_version: API_VERSION, resource: "serviceaccountpolicies" };

    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { api_version: K::API_VERSION, resource: K::URL_PATH_SEGMENT }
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
        let Kind { api_version, resource } = self.kind;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let within = self.namespace.as_ref().map(|name| format!("/namespaces/{}", escape(name)));
        format!("/{root}/{api_version}{}/{resource}", within.unwrap_or_default())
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
