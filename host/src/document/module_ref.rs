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

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("oci://{registry}/{repository}{version}")]
pub struct OciRef {
    /// A host, perhaps with a port.
    pub registry: String,
    pub repository: String,
    pub version: OciVersion,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum OciVersion {
    #[display(":{_0}")]
    Tag(String),
    /// Of the manifest.
    #[display("@{_0}")]
    Digest(String),
}

impl ModuleRef {
    pub fn is_tag(&self) -> bool {
        matches!(self, Self::Oci(OciRef { version: OciVersion::Tag(_), .. }))
    }

    /// Whether this is a tag in the repository that `pinned` names.
    pub fn may_resolve_to(&self, pinned: &Self) -> bool {
        matches!((self, pinned), (Self::Oci(tag), Self::Oci(pinned))
            if matches!(tag.version, OciVersion::Tag(_))
                && (&tag.registry, &tag.repository) == (&pinned.registry, &pinned.repository))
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
            Some(("configmap", path)) => match path.split('/').collect::<Vec<_>>()[..] {
                [namespace, name, key] if ![namespace, name, key].contains(&"") => {
                    let [namespace, name, key] = [namespace, name, key].map(String::from);
                    Ok(Self::ConfigMap { namespace, name, key })
                }
                _ => Err(format!("{text:?} is incomplete; write configmap://NAMESPACE/NAME/KEY")),
            },
            _ => Err(format!(
                "{text:?} is not a module; write builtin, kyverno, ./FILE.wasm, \
                 configmap://NAMESPACE/NAME/KEY or oci://REGISTRY/REPO:TAG"
            )),
        }
    }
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

fn parse_oci(text: &str) -> Option<OciRef> {
    let made_of = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let (registry, rest) = text.strip_prefix("oci://")?.split_once('/')?;
    let (repository, version) = match rest.split_once('@') {
        // As with images, a digest overrides a tag before it.
        Some((name, digest)) if OciVersion::is_digest(digest) => {
            (name.split(':').next()?, OciVersion::Digest(digest.to_owned()))
        }
        Some(_) => return None,
        None => {
            let (repository, tag) = rest.split_once(':')?;
            let valid = made_of(tag, "._-") && !tag.starts_with(['.', '-']) && tag.len() <= 128;
            (repository, valid.then(|| OciVersion::Tag(tag.to_owned()))?)
        }
    };
    let valid_part = |part: &str| {
        made_of(part, "._-") && !part.starts_with('.') && part == part.to_ascii_lowercase()
    };
    let valid = made_of(registry, ".-:[]") && repository.split('/').all(valid_part);
    valid.then(|| OciRef { registry: registry.into(), repository: repository.into(), version })
}

impl OciVersion {
    pub fn is_digest(text: &str) -> bool {
        text.strip_prefix("sha256:").is_some_and(|hex| {
            hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        })
    }

    pub fn as_str(&self) -> &str {
        let (Self::Tag(text) | Self::Digest(text)) = self;
        text
    }
}

impl From<ModuleRef> for String {
    fn from(module: ModuleRef) -> Self {
        module.to_string()
    }
}
