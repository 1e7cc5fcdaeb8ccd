//! Text that came from a guest, a tenant or a server, made safe to show.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

const LONGEST_LINE: usize = 2000;

/// One line that cannot move a terminal's cursor, reorder text or pass for a second log line.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len().min(LONGEST_LINE));
    for c in text.chars() {
        if line.len() >= LONGEST_LINE {
            line.push('…');
            break;
        }
        let bidi_or_break = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || bidi_or_break {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// An error and its causes on one line, without the causes that a wrapper already quotes.
pub fn with_causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| Error::source(*cause)) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    printable(&line)
}

/// "1 namespace", "2 namespaces".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `sha256:` and the hash in hex, as OCI spells it.
pub fn digest(bytes: &[u8]) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// The first `length` hex digits of the [`digest`], for use in a name.
pub fn short_hash(bytes: &[u8], length: usize) -> String {
    digest(bytes).chars().skip("sha256:".len()).take(length).collect()
}

/// For telling values apart within one process.
pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A flag's value as it can be pasted into a shell, though a tenant may have chosen it.
pub(crate) fn quoted(value: impl ToString) -> String {
    let value = value.to_string();
    match value.chars().all(|c| c.is_ascii_alphanumeric() || "/:@=._-".contains(c)) {
        true => value,
        false => format!("'{}'", value.replace('\'', r"'\''")),
    }
}
