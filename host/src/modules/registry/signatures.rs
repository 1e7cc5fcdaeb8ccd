//! Finds what `cosign sign` left beside a manifest. A signature vouches for itself, so nothing here is checked.

use super::manifest::{Descriptor, Manifest, NO_CONFIG};
use super::session::Session;
use super::{LARGEST_MANIFEST, RegistryError, Result};
use crate::modules::artifact::Signature;
use bytes::Bytes;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// Of referrers, and of signatures.
const MOST: usize = 64;

pub async fn of(session: &mut Session, digest: &str) -> Result<Vec<Signature>> {
    let tag = digest.replace(':', "-");
    let mut referrers = Vec::new();
    // The tag also where there is the API, which may be younger than the signature.
    for path in [format!("referrers/{digest}"), format!("manifests/{tag}")] {
        referrers.extend(manifest(session, &path).await?.manifests.unwrap_or_default());
    }
    // In the tag's index, cosign gives a bundle the type of its config.
    let may_be_bundle = |it: &Descriptor| {
        it.is_valid()
            && it.artifact_type.as_ref().is_none_or(|it| it.starts_with(BUNDLE) || it == NO_CONFIG)
    };
    let referrers =
        referrers.into_iter().rev().filter(may_be_bundle).take(MOST).map(|it| it.digest);
    let mut found = Vec::new();
    for name in Vec::from_iter(referrers.chain([format!("{tag}.sig")])) {
        let layers =
            manifest(session, &format!("manifests/{name}")).await?.layers.unwrap_or_default();
        for layer in layers.into_iter().rev().take(MOST) {
            let signature = layer.annotation(SIGNATURE_ANNOTATION);
            let is_signature = signature.is_some() || layer.media_type.starts_with(BUNDLE);
            if !is_signature || !layer.is_valid() || found.len() >= 2 * MOST {
                continue;
            }
            let blob = optional(session, &format!("blobs/{}", layer.digest)).await?;
            found.push(match (blob, signature) {
                (None, _) => Signature::Unreadable("the registry does not give its content".into()),
                (Some(bundle), None) => Signature::bundle(&bundle),
                (Some(payload), Some(signature)) => Signature::SimpleSigning {
                    payload: String::from_utf8_lossy(&payload).into(),
                    signature,
                },
            });
        }
    }
    Ok(found)
}

async fn manifest(session: &mut Session, path: &str) -> Result<Manifest> {
    Ok(optional(session, path).await?.and_then(|it| Manifest::parse(&it).ok()).unwrap_or_default())
}

/// Registries refuse an API that they lack in many ways. An outage is not the lack of a signature.
async fn optional(session: &mut Session, path: &str) -> Result<Option<Bytes>> {
    use RegistryError::{Denied, NotFound, Status, TooLarge};
    match session.get(path, LARGEST_MANIFEST).await {
        Err(NotFound | Denied | TooLarge(_)) => Ok(None),
        Err(Status(code)) if matches!(code.as_u16(), 400 | 405 | 406 | 501) => Ok(None),
        other => other.map(Some),
    }
}
