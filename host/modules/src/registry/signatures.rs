//! Finds what `cosign sign` left beside a manifest. A signature vouches for itself, so nothing here is checked.

use super::error::{RegistryError, Result};
use super::manifest::{Descriptor, LARGEST_MANIFEST, Manifest, NO_CONFIG};
use super::session::Session;
use crate::artifact::Signature;
use bytes::Bytes;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const MAX_REFERRERS: usize = 64;
const MAX_LAYERS: usize = 64;
const MAX_SIGNATURES: usize = 128;

pub async fn find(session: &mut Session, digest: &str) -> Result<Vec<Signature>> {
    let mut found = Vec::new();
    for name in manifests_beside(session, digest).await? {
        let manifest = get_manifest(session, &format!("manifests/{name}")).await?;
        for layer in manifest.layers.unwrap_or_default().into_iter().rev().take(MAX_LAYERS) {
            if found.len() < MAX_SIGNATURES {
                found.extend(signature_in(session, &layer).await?);
            }
        }
    }
    Ok(found)
}

/// The digests and tags of the manifests that may hold a signature, newest first.
async fn manifests_beside(session: &mut Session, digest: &str) -> Result<Vec<String>> {
    let tag = digest.replace(':', "-");
    let mut referrers = Vec::new();
    // The tag is read even where the referrers API exists, which may be younger than the signature.
    for path in [format!("referrers/{digest}"), format!("manifests/{tag}")] {
        referrers.extend(get_manifest(session, &path).await?.manifests.unwrap_or_default());
    }
    let bundles = referrers.into_iter().rev().filter(may_be_bundle).take(MAX_REFERRERS);
    let mut names: Vec<String> = bundles.map(|referrer| referrer.digest).collect();
    names.push(format!("{tag}.sig"));
    Ok(names)
}

fn may_be_bundle(referrer: &Descriptor) -> bool {
    let has_bundle_type = match &referrer.artifact_type {
        // In the tag's index, cosign gives a bundle the type of its config.
        Some(artifact_type) => artifact_type.starts_with(BUNDLE) || artifact_type == NO_CONFIG,
        None => true,
    };
    has_bundle_type && referrer.is_valid()
}

async fn signature_in(session: &mut Session, layer: &Descriptor) -> Result<Option<Signature>> {
    let signature = layer.annotation(SIGNATURE_ANNOTATION);
    let is_signature = signature.is_some() || layer.media_type.starts_with(BUNDLE);
    if !is_signature || !layer.is_valid() {
        return Ok(None);
    }
    let blob = get_optional(session, &format!("blobs/{}", layer.digest)).await?;
    Ok(Some(match (blob, signature) {
        (None, _) => Signature::Unreadable("the registry does not give its content".into()),
        (Some(bundle), None) => Signature::bundle(&bundle),
        (Some(payload), Some(signature)) => Signature::SimpleSigning {
            payload: String::from_utf8_lossy(&payload).into(),
            signature,
        },
    }))
}

/// One that is missing or unreadable counts as empty.
async fn get_manifest(session: &mut Session, path: &str) -> Result<Manifest> {
    let bytes = get_optional(session, path).await?.unwrap_or_default();
    Ok(Manifest::parse(&bytes).unwrap_or_default())
}

/// Registries refuse an API that they lack in many ways. An outage is not the lack of a signature.
async fn get_optional(session: &mut Session, path: &str) -> Result<Option<Bytes>> {
    use RegistryError::{Denied, NotFound, Status, TooLarge};
    match session.get(path, LARGEST_MANIFEST).await {
        Err(NotFound | Denied | TooLarge(_)) => Ok(None),
        Err(Status(code)) if matches!(code.as_u16(), 400 | 405 | 406 | 501) => Ok(None),
        other => other.map(Some),
    }
}
