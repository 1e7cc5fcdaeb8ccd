//! Pulls and pushes a module.

use super::error::{RegistryError, Result};
use super::manifest::{
    BUNDLE_ANNOTATION, CONFIG, Descriptor, LARGEST_MANIFEST, LAYER, MANIFEST, Manifest,
};
use super::options::RegistryOptions;
use super::session::Session;
use super::signatures::{self, Found};
use crate::artifact::{Artifact, Signature};
use crate::digest::digest;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use oci_spec::distribution::Reference;
use serde_json::{Value, json};

/// cosign keeps signatures in this repository if it is set, and not beside what they sign.
const COSIGN_REPOSITORY: &str = "COSIGN_REPOSITORY";

#[derive(Clone)]
pub struct Registry {
    options: RegistryOptions,
}

/// A module whose digest and size are known, before it is downloaded.
pub struct Resolved {
    registry: Registry,
    session: Session,
    manifest: Bytes,
    layer: Descriptor,
}

impl Resolved {
    /// The digest of the module's own bytes, not of its manifest.
    pub fn wasm_digest(&self) -> &str {
        &self.layer.digest
    }

    pub fn size(&self) -> usize {
        self.layer.size
    }

    /// Downloads no more than the descriptor's size, and checks its digest.
    ///
    /// A failure in the search for signatures is an error only if none was found. Otherwise it
    /// goes with them as [`Signature::NotFetched`], and is reported if none of them verifies.
    pub async fn pull(self, with_signatures: bool) -> Result<Artifact> {
        let Self { registry, mut session, manifest, layer } = self;
        let wasm = session.get(&format!("blobs/{}", layer.digest), layer.size).await?;
        check_digest(&wasm, &layer.digest)?;
        let mut found = Found::default();
        found.signatures.extend(layer.annotation(BUNDLE_ANNOTATION).map(Signature::Bundle));
        if with_signatures {
            let signed = digest(&manifest);
            signatures::find(&mut session, &signed, &mut found).await;
            match registry.open_cosign_repository().await {
                Ok(Some(mut session)) => signatures::find(&mut session, &signed, &mut found).await,
                Ok(None) => {}
                Err(error) => found.fail(error),
            }
        }
        let Found { mut signatures, failure } = found;
        if let Some(failure) = failure {
            let error = RegistryError::SignatureSearch(Box::new(failure));
            if signatures.is_empty() {
                return Err(error);
            }
            signatures.push(Signature::NotFetched(error.to_string()));
        }
        Ok(Artifact { wasm, manifest: Some(manifest), signatures })
    }
}

impl Registry {
    pub fn new(options: RegistryOptions) -> Self {
        Self { options }
    }

    /// Without `--allow-registry`, every registry is allowed.
    pub fn check_allowed(&self, reference: &Reference) -> Result<()> {
        let normalize = |host: &str| host.trim_end_matches(":443").to_ascii_lowercase();
        let allowed = &self.options.allow_registry;
        let registry = reference.registry();
        if allowed.is_empty() || allowed.iter().any(|host| normalize(host) == normalize(registry)) {
            return Ok(());
        }
        Err(RegistryError::NotAllowed(registry.to_owned()))
    }

    async fn open(&self, reference: &Reference, actions: &str) -> Result<Session> {
        self.check_allowed(reference)?;
        Session::open(&self.options, reference, actions).await
    }

    async fn open_cosign_repository(&self) -> Result<Option<Session>> {
        let repository = std::env::var(COSIGN_REPOSITORY).unwrap_or_default();
        if repository.is_empty() {
            return Ok(None);
        }
        let reference: Reference = repository
            .parse()
            .map_err(|why| RegistryError::Setup(format!("{COSIGN_REPOSITORY}: {why}")))?;
        Ok(Some(self.open(&reference, "pull").await?))
    }

    pub async fn resolve(&self, reference: &Reference) -> Result<Resolved> {
        let mut session = self.open(reference, "pull").await?;
        let manifest = session.get(&manifest_path(reference), LARGEST_MANIFEST).await?;
        if let Some(expected) = reference.digest() {
            check_digest(&manifest, expected)?;
        }
        let layer = Manifest::parse(&manifest)?.module()?;
        Ok(Resolved { registry: self.clone(), session, manifest, layer })
    }

    /// Uploads a module with these WIT interfaces, and returns the digest of its manifest.
    pub async fn push(
        &self,
        reference: &Reference,
        artifact: &Artifact,
        exports: &[String],
        imports: &[String],
    ) -> Result<String> {
        let mut session = self.open(reference, "pull,push").await?;
        let config = json!({
            // A fixed time, so that the same module always has the same manifest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest(&artifact.wasm)],
            "component": {"exports": exports, "imports": imports},
        });
        let config = upload(&mut session, CONFIG, config.to_string().into()).await?;
        let mut layer = upload(&mut session, LAYER, artifact.wasm.clone()).await?;
        layer["annotations"] = json!({"org.opencontainers.image.title": "policy.wasm"});
        if let Some(bundle) = artifact.bundle() {
            layer["annotations"][BUNDLE_ANNOTATION] = bundle.into();
        }
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let manifest = manifest.to_string();
        let url = session.url(&manifest_path(reference))?;
        let put = |http: &reqwest::Client| {
            http.put(url.clone()).header(CONTENT_TYPE, MANIFEST).body(manifest.clone())
        };
        session.send(put).await?;
        Ok(digest(manifest.as_bytes()))
    }
}

fn manifest_path(reference: &Reference) -> String {
    format!("manifests/{}", reference.digest().or(reference.tag()).unwrap_or("latest"))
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

fn check_digest(bytes: &[u8], expected: &str) -> Result<()> {
    let found = digest(bytes);
    if found == expected {
        return Ok(());
    }
    Err(RegistryError::DigestMismatch { expected: expected.to_owned(), found })
}
