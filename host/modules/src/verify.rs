//! Checks cosign's signatures against `--module-key`.
//!
//! sigstore-verify, on top of the two crates used here, wants Sigstore's trusted root for the
//! timestamp in an ordinary bundle, takes any attestation for a signature, and knows no `.sig` tags.

use crate::artifact::{Artifact, SIGN_PREDICATE, Signature};
use crate::digest::{digest, format_digest};
use crate::files;
use crate::text::decode;
use anyhow::{Context, ensure};
use aws_lc_rs::digest::{SHA256, digest as hash};
use base64::prelude::*;
use serde_json::Value;
use sigstore_crypto::VerificationKey;
use sigstore_types::{Bundle, DerPublicKey, SignatureBytes, SignatureContent};
use std::path::{Path, PathBuf};

const KEY_ADVICE: &str = "give the cosign.pub that `cosign generate-key-pair` writes";

pub struct Keys(Vec<Key>);

struct Key {
    name: String,
    /// How a bundle names it.
    hint: String,
    public_key: VerificationKey,
}

/// A signature of the module, by one of the keys.
pub struct Verified {
    pub key_name: String,
    pub signature: Signature,
}

/// Of several signatures, the one that came closest is reported, which is the last in this list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unverified {
    #[error("it has no signature")]
    Unsigned,
    #[error("it has an attestation, but no signature")]
    OnlyAttested,
    #[error("it is signed by another key than those of --module-key")]
    OtherKey,
    #[error("its signature is keyless, which is not supported")]
    Keyless,
    #[error("its signature bundle is damaged ({0})")]
    Damaged(String),
    #[error("its signature is valid, but of a different digest, {0}")]
    OtherDigest(String),
    /// The right signature may be there, so nothing that is wrong with the others is the cause.
    #[error("{0}")]
    NotFetched(String),
}

impl Keys {
    pub fn read(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut keys = Vec::new();
        for file in files {
            keys.extend(keys_in(file).with_context(|| format!("--module-key {}", file.display()))?);
        }
        Ok(Self(keys))
    }

    pub fn are_given(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn verify(&self, artifact: &Artifact) -> Result<Verified, Unverified> {
        let mut closest = Unverified::Unsigned;
        for signature in &artifact.signatures {
            match self.check(signature, artifact) {
                Ok(key) => {
                    return Ok(Verified {
                        key_name: key.name.clone(),
                        signature: signature.clone(),
                    });
                }
                Err(cause) => closest = closest.max(cause),
            }
        }
        Err(closest)
    }

    fn check(&self, signature: &Signature, artifact: &Artifact) -> Result<&Key, Unverified> {
        match signature {
            Signature::Unreadable(why) => Err(damaged(why)),
            Signature::NotFetched(why) => Err(Unverified::NotFetched(why.clone())),
            Signature::SimpleSigning { payload, signature } => {
                let signature = SignatureBytes::from_base64(signature).map_err(damaged)?;
                let key =
                    self.signer(payload.as_bytes(), &signature).ok_or(Unverified::OtherKey)?;
                let payload: Value = serde_json::from_str(payload).map_err(damaged)?;
                let signed = payload["critical"]["image"]["docker-manifest-digest"].as_str();
                covers(signed.map(str::to_owned), artifact)?;
                Ok(key)
            }
            Signature::Bundle(text) => {
                let json: Value = serde_json::from_str(text).map_err(damaged)?;
                // cosign 2's `sign-blob --bundle`.
                let Some(signature) = json["base64Signature"].as_str() else {
                    return self.check_bundle(&json, artifact);
                };
                let signature = SignatureBytes::from_base64(signature).map_err(damaged)?;
                self.signer(&artifact.wasm, &signature).ok_or(Unverified::OtherKey)
            }
        }
    }

    fn check_bundle(&self, json: &Value, artifact: &Artifact) -> Result<&Key, Unverified> {
        let bundle = Bundle::from_json(&json.to_string()).map_err(damaged)?;
        let hint = &json["verificationMaterial"]["publicKey"]["hint"];
        let not_ours = match bundle.signing_certificate() {
            Some(_) => Unverified::Keyless,
            None if self.0.iter().any(|key| *hint == key.hint) => {
                damaged("the signature does not fit the key that it names")
            }
            None => Unverified::OtherKey,
        };
        match &bundle.content {
            SignatureContent::MessageSignature(message) => {
                if let Some(key) = self.signer(&artifact.wasm, &message.signature) {
                    return Ok(key);
                }
                // It may be a good signature of another version of the module.
                if let Some(named) = &message.message_digest
                    && self.has_signed_hash(named.digest.as_bytes(), &message.signature)
                {
                    return Err(Unverified::OtherDigest(format_digest(named.digest.as_bytes())));
                }
                Err(not_ours)
            }
            SignatureContent::DsseEnvelope(envelope) => {
                let key = self.signer(&envelope.pae(), &envelope.signature.sig).ok_or(not_ours)?;
                let statement: Value =
                    serde_json::from_slice(envelope.payload.as_bytes()).map_err(damaged)?;
                if statement["predicateType"] != SIGN_PREDICATE {
                    return Err(Unverified::OnlyAttested);
                }
                let subjects = statement["subject"].as_array().into_iter().flatten();
                let hashes = subjects.filter_map(|subject| subject["digest"]["sha256"].as_str());
                covers(hashes.map(|hex| format!("sha256:{hex}")), artifact)?;
                Ok(key)
            }
            _ => Err(damaged("it holds no signature")),
        }
    }

    fn signer(&self, message: &[u8], signature: &SignatureBytes) -> Option<&Key> {
        self.0.iter().find(|key| key.public_key.verify(message, signature).is_ok())
    }

    fn has_signed_hash(&self, hash: &[u8], signature: &SignatureBytes) -> bool {
        self.0.iter().any(|key| key.public_key.verify_prehashed(hash, signature).is_ok())
    }
}

fn covers(signed: impl IntoIterator<Item = String>, artifact: &Artifact) -> Result<(), Unverified> {
    let signed = Vec::from_iter(signed);
    if !signed.contains(&artifact.digest()) {
        return Err(Unverified::OtherDigest(signed.join(", ")));
    }
    Ok(())
}

fn damaged(why: impl ToString) -> Unverified {
    Unverified::Damaged(why.to_string())
}

fn keys_in(file: &Path) -> anyhow::Result<Vec<Key>> {
    let text = decode(&files::read(file)?).unwrap_or_default();
    // Helm's and YAML's indentation may have come along.
    let text = Vec::from_iter(text.lines().map(str::trim)).join("\n");
    let blocks = pem::parse_many(&text).unwrap_or_default();
    let begun = text.matches("-----BEGIN").count();
    ensure!(begun > 0 && blocks.len() == begun, "it is not a public key in PEM; {KEY_ADVICE}");
    blocks.iter().map(|block| parse_key(block, file)).collect()
}

fn parse_key(block: &pem::Pem, file: &Path) -> anyhow::Result<Key> {
    ensure!(block.tag() == "PUBLIC KEY", "it holds a {}; {KEY_ADVICE}", block.tag());
    let der = block.contents();
    let public_key = VerificationKey::from_spki(&DerPublicKey::from_bytes(der))
        .map_err(|why| anyhow::anyhow!("{why}; {KEY_ADVICE}"))?;
    Ok(Key {
        name: format!("{} ({})", file.display(), digest(der)),
        hint: BASE64_STANDARD.encode(hash(&SHA256, der)),
        public_key,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `cosign sign-blob` of "hi\n".
    const KEY: &str = "-----BEGIN PUBLIC KEY-----
        MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAES/GCA+Khz9X7xzJEK0TBgTmA0KQ7
        ZMyY5sT57jGG4/yO2ENw0ttd6AjYAHG9xFYXpXGsKSg9kNMD49EBv/gaYw==
        -----END PUBLIC KEY-----";
    const BUNDLE: &str = r#"{"mediaType":"application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial":{"publicKey":{"hint":"Rf9GWDmpLk0s/rLc6razVhm0jPFpka5BiCnpYYGOdVw="}},
        "messageSignature":{"messageDigest":{"algorithm":"SHA2_256","digest":"mOpuTyFvL7S2n/+bOkSELDhobKaF8/VdxIxdP7EQe+Q="},
        "signature":"MEYCIQDEQIJ2tby9YiLQBWrdCF95DAYmTtVra/cRzMgqKYuz0QIhAIk1DApvbkl6tZfKBESQIlgdnVyDNOSyNBJGDlXkDsqS"}}"#;

    fn keys(text: &str) -> anyhow::Result<Keys> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Keys::read(&[file.path().into()])
    }

    fn verify(keys: &Keys, wasm: &'static [u8], bundle: &[u8]) -> Result<(), Unverified> {
        let signatures = vec![Signature::bundle(bundle)];
        keys.verify(&Artifact { wasm: wasm.into(), manifest: None, signatures }).map(drop)
    }

    #[test]
    fn no_change_to_a_bundle_makes_it_cover_other_bytes() {
        let keys = keys(KEY).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(verify(&keys, b"hi\n", BUNDLE.as_bytes()), Ok(()));
        assert_eq!(
            verify(&keys, b"ho\n", BUNDLE.as_bytes()),
            Err(Unverified::OtherDigest(digest(b"hi\n")))
        );
        let renamed = BUNDLE.replace(
            "mOpuTyFvL7S2n/+bOkSELDhobKaF8/VdxIxdP7EQe+Q=",
            &BASE64_STANDARD.encode(hash(&SHA256, b"ho\n")),
        );
        assert!(matches!(verify(&keys, b"ho\n", renamed.as_bytes()), Err(Unverified::Damaged(_))));
        for _ in 0..1000 {
            let mut bundle = BUNDLE.as_bytes().to_vec();
            bundle[random.usize(..BUNDLE.len())] = random.u8(..);
            bundle.truncate(random.usize(..4 * BUNDLE.len()));
            assert!(verify(&keys, b"ho\n", &bundle).is_err());
        }
    }

    #[test]
    fn a_key_file_that_is_partly_unusable_is_refused() {
        let private = KEY.replace("PUBLIC", "ENCRYPTED SIGSTORE PRIVATE");
        for text in
            ["", "key", &private, &KEY.replace("MFkw", "AAAA"), &format!("{KEY}\n{}", &KEY[..90])]
        {
            let error = format!("{:#}", keys(text).err().unwrap());
            assert!(error.starts_with("--module-key") && error.contains("cosign.pub"), "{error}");
        }
        assert_eq!(keys(&format!("\u{feff}{KEY}\r\n{KEY}")).unwrap().0.len(), 2);
    }
}
