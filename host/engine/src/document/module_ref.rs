//! The value of a policy's `spec.module`.

use crate::model::Boundary;
use http::uri::Authority;
use oci_spec::distribution::Reference;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::str::FromStr;

/// Where a policy's module comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(try_from = "String", into = "String")]
pub enum ModuleRef {
    #[display("builtin")]
    Builtin,
    #[display("kyverno")]
    Kyverno,
    /// Relative to the policy document.
    #[display("{}", _0.display())]
    File(PathBuf),
    #[display("configmap://{namespace}/{name}/{key}")]
    ConfigMap {
        namespace: String,
        name: String,
        key: String,
    },
    Oci(OciRef),
}

/// A module in a registry. It has a tag or a digest, and never both.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("oci://{_0}")]
pub struct OciRef(pub Reference);

impl ModuleRef {
    pub fn is_embedded(&self) -> bool {
        matches!(self, Self::Builtin | Self::Kyverno)
    }

    /// A file needs no listing, because only a document that the operator runs can name one.
    pub fn is_within(&self, boundary: &Boundary) -> bool {
        self.is_embedded()
            || matches!(self, Self::File(_))
            || boundary.lists_module(&self.to_string())
    }

    pub fn is_tag(&self) -> bool {
        matches!(self, Self::Oci(OciRef(reference)) if reference.digest().is_none())
    }

    /// Whether this is a tag in the repository that `pinned` names.
    pub fn may_resolve_to(&self, pinned: &Self) -> bool {
        let Self::Oci(OciRef(tagged)) = self else { return false };
        let Self::Oci(OciRef(pinned)) = pinned else { return false };
        self.is_tag()
            && tagged.registry() == pinned.registry()
            && tagged.repository() == pinned.repository()
    }
}

impl TryFrom<String> for ModuleRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once("://") {
            None if text == "builtin" => Ok(Self::Builtin),
            None if text == "kyverno" => Ok(Self::Kyverno),
            None if text.ends_with(".wasm") || text.starts_with(['.', '/']) => {
                Ok(Self::File(text.into()))
            }
            Some(("oci", _)) => text.parse().map(Self::Oci),
            Some(("configmap", path)) => parse_config_map(path).ok_or_else(|| {
                format!("{text:?} is incomplete; write configmap://NAMESPACE/NAME/KEY")
            }),
            _ => Err(format!(
                "{text:?} is not a module; write builtin, kyverno, ./FILE.wasm, \
                 configmap://NAMESPACE/NAME/KEY or oci://REGISTRY/REPO:TAG"
            )),
        }
    }
}

/// Reads `NAMESPACE/NAME/KEY`.
fn parse_config_map(path: &str) -> Option<ModuleRef> {
    let parts: Vec<&str> = path.split('/').collect();
    let [namespace, name, key] = parts[..] else { return None };
    if parts.contains(&"") {
        return None;
    }
    Some(ModuleRef::ConfigMap { namespace: namespace.into(), name: name.into(), key: key.into() })
}

impl FromStr for OciRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_oci(text).ok_or_else(|| {
            format!(
                "{text:?} is not a registry reference; write oci://REGISTRY/REPO:TAG or \
                 oci://REGISTRY/REPO@sha256:DIGEST, with REPO in lower case"
            )
        })
    }
}

/// The library takes a host with no dot for a part of a Docker Hub repository, and no tag for
/// `latest`. Neither guess is safe here, so it is given only the path, and only with a version.
fn parse_oci(text: &str) -> Option<OciRef> {
    let (host, path) = text.strip_prefix("oci://")?.split_once('/')?;
    Authority::from_str(host).ok()?;
    if host.contains('@') || !path.contains(':') || !path.is_ascii() {
        return None;
    }
    let parsed = Reference::from_str(&format!("localhost/{path}")).ok()?;
    let repository = parsed.repository().to_owned();
    // As with images, a digest overrides a tag before it.
    let reference = match parsed.digest() {
        Some(digest) if digest.starts_with("sha256:") => {
            Reference::with_digest(host.to_owned(), repository, digest.to_ascii_lowercase())
        }
        Some(_) => return None,
        None => Reference::with_tag(host.to_owned(), repository, parsed.tag()?.to_owned()),
    };
    Some(OciRef(reference))
}

impl OciRef {
    /// The same repository, at this digest of a manifest.
    pub fn pinned(&self, digest: &str) -> Self {
        Self(self.0.clone_with_digest(digest.to_owned()))
    }
}

impl From<ModuleRef> for String {
    fn from(module: ModuleRef) -> Self {
        module.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_means_the_host_that_it_names_and_needs_a_version() {
        let digest = format!("sha256:{}", "0".repeat(64));
        for host in ["registry", "docker.io", "[::1]:5000", "registry.example.com:5000"] {
            for version in [":v1".to_owned(), format!("@{digest}")] {
                let text = format!("oci://{host}/policy{version}");
                let parsed: OciRef = text.parse().unwrap();
                assert_eq!(parsed.0.registry(), host);
                assert_eq!(parsed.to_string(), text);
            }
        }
        let both: OciRef = format!("oci://r/a/b:v1@{digest}").parse().unwrap();
        assert_eq!(both.to_string(), format!("oci://r/a/b@{digest}"));
        for text in ["r/p", "r/P:v1", "/p:v1", "u@r/p:v1", "r/../p:v1", "r/p:é", "r/p@sha256:0"] {
            assert!(format!("oci://{text}").parse::<OciRef>().is_err(), "{text}");
        }
    }
}
