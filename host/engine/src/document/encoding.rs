//! From a file's bytes to its text.

use std::borrow::Cow;

/// UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let before_damage = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = before_damage.split('\n').count();
        return Err(format!("line {line} is not {}; save the file as UTF-8", encoding.name()));
    }
    if text.contains('\0') {
        return Err("it has NUL bytes; save it as UTF-8".to_owned());
    }
    Ok(text)
}
