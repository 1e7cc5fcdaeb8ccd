//! What a request asks for, read from its method and URI as the API server reads it.
//!
//! `PATCH /api/v1/namespaces/a/serviceaccounts/ci` is the verb `patch` on the object
//! `serviceaccounts "ci" in namespace "a"`.

use http::{Method, Request, Uri};
use percent_encoding::percent_decode_str;
use std::borrow::Cow;
use std::fmt;
use url::form_urlencoded;

/// A collection, or one object in it, as messages name it.
#[derive(Clone, Debug, Default)]
pub struct ResourcePath {
    pub resource: String,
    pub subresource: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl ResourcePath {
    /// A path that names no resource, such as `/version`, stands for itself.
    pub fn parse(path: &str) -> Self {
        let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
        let after_version = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, rest) = match after_version {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => (None, after_version),
            ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
            _ => (None, after_version),
        };
        let decode = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Self {
            resource: rest.first().copied().unwrap_or(path).to_owned(),
            name: rest.get(1).copied().map(decode),
            subresource: rest.get(2).copied().map(decode),
            namespace: namespace.map(decode),
        }
    }
}

impl fmt::Display for ResourcePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        if let Some(subresource) = &self.subresource {
            write!(f, "/{subresource}")?;
        }
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace {namespace:?}")?;
        }
        Ok(())
    }
}

/// The verb, as RBAC spells it.
pub fn verb<B>(request: &Request<B>, path: &ResourcePath) -> &'static str {
    match *request.method() {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ if path.name.is_some() => "get",
        _ if is_watch(request) => "watch",
        _ => "list",
    }
}

pub fn is_watch<B>(request: &Request<B>) -> bool {
    parameter(request, "watch").as_deref() == Some("true")
}

pub fn parameter<'a, B>(request: &'a Request<B>, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value)
}

/// Adds a query parameter, or replaces its value.
pub fn set_parameter<B>(request: &mut Request<B>, name: &str, value: &str) {
    let pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.filter(|(key, _)| key != name))
        .append_pair(name, value)
        .finish();
    // The path was valid and the query is encoded, so only a URI of over 64 KiB stays as it is.
    if let Ok(uri) = Uri::try_from(format!("{}?{query}", request.uri().path())) {
        *request.uri_mut() = uri;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_described_by_its_method_and_uri() {
        for (method, uri, expected) in [
            ("GET", "/api/v1/namespaces?&limit=500", "list namespaces"),
            ("GET", "/api/v1/namespaces/a", r#"get namespaces "a""#),
            ("GET", "/api/v1/secrets?&watch=true", "watch secrets"),
            ("POST", "/api/v1/namespaces/a/events?", r#"create events in namespace "a""#),
            ("PATCH", "/apis/g/v1/policies/p/status", r#"patch policies/status "p""#),
            (
                "DELETE",
                "/apis/g/v1/namespaces/a/rolebindings/x%20y%3F",
                r#"delete rolebindings "x y?" in namespace "a""#,
            ),
        ] {
            let request = Request::builder().method(method).uri(uri).body(()).unwrap();
            let path = ResourcePath::parse(request.uri().path());
            assert_eq!(format!("{} {path}", verb(&request, &path)), expected);
        }
    }
}
