//! Modules in an OCI registry, in the CNCF wasm layout.
//!
//! oci-client 0.18 is not used because it reads manifests and tokens of any size, follows a
//! redirect from HTTPS to HTTP, gives credentials to a host that redirects to itself, and knows
//! no identity tokens. The tests in `registry.rs` hold this client to each.

mod credentials;
mod manifest;
mod session;
mod signatures;

pub(super) use manifest::Manifest;

use super::artifact::{Artifact, Signature};
use crate::document::{OciRef, OciVersion};
use crate::model::digest;
use crate::sandbox::Module;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use manifest::{BUNDLE_ANNOTATION, CONFIG, Descriptor, LAYER, MANIFEST};
use serde_json::{Value, json};
use session::Session;
use std::path::PathBuf;
use std::time::Duration;

const LARGEST_MANIFEST: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct RegistryOptions {
    pub allow_registry: Vec<String>,
    pub registry_config: Option<PathBuf>,
    pub registry_ca_file: Option<PathBuf>,
    pub plain_http_registry: Vec<String>,
    pub registry_timeout: Duration,
}

type Result<T> = std::result::Result<T, RegistryError>;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("{0}")]
    Setup(String),
    #[error(
        "the registry is unreachable: {0}; for one without TLS, pass --plain-http-registry, and for a private CA, --registry-ca-file"
    )]
    Unreachable(String),
    #[error(
        "the registry denied access; put credentials for it in the Docker config file (--registry-config)"
    )]
    Denied,
    #[error("the registry wants credentials, and the credential helper failed: {0}")]
    Helper(String),
    #[error(
        "that registry is not allowed; pass --allow-registry {0} (the chart's allowedRegistries)"
    )]
    NotAllowed(String),
    #[error("the registry has no such repository, tag or digest")]
    NotFound,
    #[error("the registry answered {0}")]
    Status(http::StatusCode),
    #[error("the registry sent more than {0} bytes")]
    TooLarge(usize),
    #[error("the registry sent content with digest {found}, not {expected}")]
    DigestMismatch { expected: String, found: String },
    #[error(
        "it is not a wasm artifact ({0}); push the module with `sakeeper policy push`, or with `oras push REF FILE:application/wasm`"
    )]
    NotWasm(String),
}

impl RegistryError {
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::NotWasm(_) | Self::TooLarge(_) | Self::NotAllowed(_))
    }
}

pub struct Registry(pub RegistryOptions);

/// A module whose digest and size are known, before it is downloaded.
pub struct Resolved {
    session: Session,
    manifest: Bytes,
    pub layer: Descriptor,
}

impl Resolved {
    /// Downloads no more than the descriptor's size, and checks its digest.
    pub async fn pull(self, with_signatures: bool) -> Result<Artifact> {
        let Self { mut session, manifest, layer } = self;
        let wasm = session.get(&format!("blobs/{}", layer.digest), layer.size).await?;
        verify(&wasm, &layer.digest)?;
        let mut signatures =
            Vec::from_iter(layer.annotation(BUNDLE_ANNOTATION).map(Signature::Bundle));
        if with_signatures {
            signatures.extend(signatures::of(&mut session, &digest(&manifest)).await?);
        }
        Ok(Artifact { wasm, manifest: Some(manifest), signatures })
    }
}

impl Registry {
    pub fn allows(&self, OciRef { registry, .. }: &OciRef) -> Result<()> {
        let (allowed, host) =
            (&self.0.allow_registry, |it: &str| it.trim_end_matches(":443").to_ascii_lowercase());
        let is_allowed = allowed.is_empty() || allowed.iter().any(|it| host(it) == host(registry));
        is_allowed.then_some(()).ok_or_else(|| RegistryError::NotAllowed(registry.clone()))
    }

    async fn open(&self, oci: &OciRef, actions: &str) -> Result<Session> {
        self.allows(oci)?;
        Session::open(&self.0, oci, actions).await
    }

    pub async fn resolve(&self, reference: &OciRef) -> Result<Resolved> {
        let mut session = self.open(reference, "pull").await?;
        let path = format!("manifests/{}", reference.version.as_str());
        let manifest = session.get(&path, LARGEST_MANIFEST).await?;
        if let OciVersion::Digest(expected) = &reference.version {
            verify(&manifest, expected)?;
        }
        Ok(Resolved { layer: Manifest::parse(&manifest)?.module()?, session, manifest })
    }

    /// Uploads a module, and returns the reference that pins it.
    pub async fn push(
        &self,
        oci: &OciRef,
        artifact: &Artifact,
        compiled: &Module,
    ) -> Result<OciRef> {
        let (mut session, module) = (self.open(oci, "pull,push").await?, artifact.wasm.clone());
        let export = format!("sakeeper:policy/decide@{}", compiled.interface_version());
        let config = json!({
            // A fixed time, so that the same module always has the same manifest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest(&module)],
            "component": {"exports": [export], "imports": compiled.imports},
        });
        let config = upload(&mut session, CONFIG, config.to_string().into()).await?;
        let mut layer = upload(&mut session, LAYER, module).await?;
        layer["annotations"] = json!({"org.opencontainers.image.title": "policy.wasm"});
        if let Some(bundle) = artifact.bundle() {
            layer["annotations"][BUNDLE_ANNOTATION] = bundle.into();
        }
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let manifest = manifest.to_string();
        let url = session.url(&format!("manifests/{}", oci.version.as_str()))?;
        let put = |http: &reqwest::Client| {
            http.put(url.clone()).header(CONTENT_TYPE, MANIFEST).body(manifest.clone())
        };
        session.send(put).await?;
        Ok(OciRef { version: OciVersion::Digest(digest(manifest.as_bytes())), ..oci.clone() })
    }
}

/// Uploads a blob and returns its descriptor.
async fn upload(session: &mut Session, media_type: &str, blob: Bytes) -> Result<Value> {
    let start = session.url("blobs/uploads/")?;
    let started =
        session.send(|http| http.post(start.clone()).header("content-length", "0")).await?;
    let location = started.headers().get(LOCATION).and_then(|value| value.to_str().ok());
    let location = location.and_then(|location| start.join(location).ok());
    let mut url = location.ok_or(RegistryError::Status(started.status()))?;
    let digest = digest(&blob);
    url.query_pairs_mut().append_pair("digest", &digest);
    let put = |http: &reqwest::Client| {
        http.put(url.clone()).header(CONTENT_TYPE, "application/octet-stream").body(blob.clone())
    };
    session.send(put).await?;
    Ok(json!({"mediaType": media_type, "digest": digest, "size": blob.len()}))
}

fn verify(bytes: &[u8], expected: &str) -> Result<()> {
    let found = digest(bytes);
    if found == expected {
        return Ok(());
    }
    Err(RegistryError::DigestMismatch { expected: expected.to_owned(), found })
}
