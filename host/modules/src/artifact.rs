use crate::digest::digest;
use crate::text::decode;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// What follows a module's file name, or its key in a ConfigMap, to name its bundle.
pub const BUNDLE_SUFFIX: &str = ".sigstore.json";

/// Other predicates are attestations, such as a scan's findings, and approve nothing.
pub const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// A module's bytes, with all that it takes to verify them without their source.
#[derive(Clone, Default, PartialEq)]
pub struct Artifact {
    pub wasm: Bytes,
    /// From a registry: the manifest whose layer `wasm` is.
    pub manifest: Option<Bytes>,
    pub signatures: Vec<Signature>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signature {
    Bundle(String),
    /// What cosign 2 stores under a `.sig` tag.
    SimpleSigning {
        payload: String,
        signature: String,
    },
    /// Why a bundle that is there could not be read.
    Unreadable(String),
    /// Stands for the signatures that a registry may have but did not give, and says why.
    NotFetched(String),
}

impl Signature {
    pub fn bundle(bytes: &[u8]) -> Self {
        match decode(bytes) {
            Ok(text) => Self::Bundle(text),
            Err(error) => Self::Unreadable(error.to_string()),
        }
    }
}

impl Artifact {
    /// The digest that pins it: its manifest's if it has one.
    pub fn digest(&self) -> String {
        digest(self.manifest.as_ref().unwrap_or(&self.wasm))
    }

    pub fn bundle(&self) -> Option<&str> {
        self.signatures.iter().find_map(|signature| match signature {
            Signature::Bundle(text) => Some(text.as_str()),
            _ => None,
        })
    }
}
