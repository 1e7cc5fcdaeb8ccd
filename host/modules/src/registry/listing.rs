//! The entries of an index or a manifest that may lead to one of cosign's signatures.

use super::error::{RegistryError, Result};
use super::manifest::{Descriptor, NO_CONFIG};
use crate::artifact::{SIGN_PREDICATE, Signature};
use serde::Deserialize;
use serde_json::value::RawValue;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// The type of cosign 2's signature under `--registry-referrers-mode oci-1-1`.
const SIMPLE_SIGNING_REFERRER: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";

/// What an index or a manifest lists, oldest first.
#[derive(Default)]
pub struct Listed {
    pub referrers: Vec<Referrer>,
    pub layers: Vec<Layer>,
}

pub struct Referrer {
    pub digest: String,
    pub size: usize,
    pub looks_like_signature: bool,
}

/// A layer that holds a bundle, or the payload of `signature`.
pub struct Layer {
    pub digest: String,
    pub size: usize,
    signature: Option<String>,
}

impl Listed {
    /// Each entry is parsed apart, so that a broken one hides no other.
    pub fn add(&mut self, body: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Entries<'a> {
            #[serde(borrow)]
            manifests: Option<Vec<&'a RawValue>>,
            #[serde(borrow)]
            layers: Option<Vec<&'a RawValue>>,
        }
        let entries: Entries =
            serde_json::from_slice(body).map_err(|_| RegistryError::DamagedManifest)?;
        for referrer in descriptors(entries.manifests) {
            let looks_like_signature = looks_like_signature(&referrer);
            let Descriptor { digest, size, .. } = referrer;
            self.referrers.push(Referrer { digest, size, looks_like_signature });
        }
        for layer in descriptors(entries.layers) {
            let signature = layer.annotation(SIGNATURE_ANNOTATION);
            // An attestation in cosign 2's format has this annotation too, but empty.
            let signature = signature.filter(|signature| !signature.is_empty());
            if signature.is_some() || layer.media_type.starts_with(BUNDLE) {
                self.layers.push(Layer { digest: layer.digest, size: layer.size, signature });
            }
        }
        Ok(())
    }
}

impl Layer {
    pub fn into_signature(self, blob: &[u8]) -> Signature {
        let Some(signature) = self.signature else { return Signature::bundle(blob) };
        match str::from_utf8(blob) {
            Ok(payload) => Signature::SimpleSigning { payload: payload.to_owned(), signature },
            Err(_) => Signature::Unreadable("its payload is not UTF-8".into()),
        }
    }
}

fn descriptors(entries: Option<Vec<&RawValue>>) -> impl Iterator<Item = Descriptor> {
    let entries = entries.unwrap_or_default().into_iter();
    entries.filter_map(|entry| serde_json::from_str(entry.get()).ok()).filter(Descriptor::is_valid)
}

fn looks_like_signature(referrer: &Descriptor) -> bool {
    if let Some(predicate) = referrer.annotation(PREDICATE_ANNOTATION) {
        return predicate == SIGN_PREDICATE;
    }
    match referrer.artifact_type.as_deref() {
        // In the tag's index, cosign gives a bundle the type of its config.
        None | Some("" | NO_CONFIG | SIMPLE_SIGNING_REFERRER) => true,
        Some(artifact_type) => artifact_type.starts_with(BUNDLE),
    }
}
