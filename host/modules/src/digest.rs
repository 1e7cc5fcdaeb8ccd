//! SHA-256 digests, as OCI spells them.

use aws_lc_rs::digest::SHA256;

pub fn digest(bytes: &[u8]) -> String {
    format_digest(aws_lc_rs::digest::digest(&SHA256, bytes).as_ref())
}

pub fn format_digest(hash: &[u8]) -> String {
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

pub fn is_digest(text: &str) -> bool {
    let Some(hex) = text.strip_prefix("sha256:") else { return false };
    hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
