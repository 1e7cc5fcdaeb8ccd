//! Modules in an OCI registry, in the CNCF wasm layout.
//!
//! oci-client 0.18 is not used because it reads manifests and tokens of any size, follows a
//! redirect from HTTPS to HTTP, and knows no identity tokens.

mod session;

use crate::document::{OciRef, OciVersion};
use crate::model::{digest, printable};
use crate::sandbox::Module;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde_json::{Value, json};
use session::Session;
use std::path::PathBuf;
use std::time::Duration;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
const LARGEST_MANIFEST: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct RegistryOptions {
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
    #[error("the registry has no such repository, tag or digest")]
    NotFound,
    #[error("the registry answered {0}")]
    Status(http::StatusCode),
    #[error("the registry sent more than {0} bytes")]
    TooLarge(usize),
    #[error("the registry sent content with digest {found}, not {expected}")]
    DigestMismatch { expected: String, found: String },
    #[error("it is not a wasm artifact ({0}); push the module with `sakeeper policy push`")]
    NotWasm(String),
}

impl RegistryError {
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::NotWasm(_) | Self::TooLarge(_))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    media_type: String,
    pub digest: String,
    pub size: usize,
}

#[derive(Deserialize)]
struct Manifest {
    config: Descriptor,
    layers: Vec<Descriptor>,
}

pub struct Registry(pub RegistryOptions);

impl Registry {
    /// The digest of the manifest that a tag or digest stands for, and its layer.
    pub async fn resolve(&self, reference: &OciRef) -> Result<(String, Descriptor)> {
        let mut session = Session::open(&self.0, reference, "pull").await?;
        let url = session.url(&format!("manifests/{}", reference.version.as_str()))?;
        let response = session.send(|http| http.get(url.clone()).header(ACCEPT, MANIFEST)).await?;
        let bytes = session::read(response, LARGEST_MANIFEST).await?;
        if let OciVersion::Digest(expected) = &reference.version {
            verify(&bytes, expected)?;
        }
        let not_wasm = |why: String| RegistryError::NotWasm(printable(&why));
        let Manifest { config, layers } =
            serde_json::from_slice(&bytes).map_err(|error| not_wasm(error.to_string()))?;
        match <[Descriptor; 1]>::try_from(layers) {
            _ if config.media_type != CONFIG => {
                Err(not_wasm(format!("its config is {}, not {CONFIG}", config.media_type)))
            }
            Ok([layer]) if layer.media_type == LAYER && OciVersion::is_digest(&layer.digest) => {
                Ok((digest(&bytes), layer))
            }
            _ => Err(not_wasm(format!("it needs exactly one {LAYER} layer"))),
        }
    }

    /// Downloads no more than the descriptor's size, and checks its digest.
    pub async fn pull(&self, reference: &OciRef, layer: &Descriptor) -> Result<Bytes> {
        let mut session = Session::open(&self.0, reference, "pull").await?;
        let url = session.url(&format!("blobs/{}", layer.digest))?;
        let response = session.send(|http| http.get(url.clone())).await?;
        let bytes = session::read(response, layer.size).await?;
        verify(&bytes, &layer.digest).map(|()| bytes)
    }

    /// Uploads a module, and returns the reference that pins it.
    pub async fn push(&self, oci: &OciRef, module: Bytes, compiled: &Module) -> Result<OciRef> {
        let mut session = Session::open(&self.0, oci, "pull,push").await?;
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
