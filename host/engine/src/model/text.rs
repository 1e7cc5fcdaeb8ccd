//! Text that came from a guest, a tenant or a server, made safe to show.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

const LONGEST_LINE: usize = 2000;
/// How many characters to quote before an invisible one, so that it can be found.
const CONTEXT_CHARS: usize = 30;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// One line that cannot move a terminal's cursor, reorder text or pass for a second log line.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len().min(LONGEST_LINE));
    for c in text.chars() {
        if line.len() >= LONGEST_LINE {
            line.push('…');
            break;
        }
        push_visibly(&mut line, c);
    }
    // Rust guests quote text with escapes such as `\u{a0}`, which few readers know by heart.
    for c in escaped_chars(&line) {
        if let Some(name) = invisible_name(c) {
            line = line.replace(&c.escape_unicode().to_string(), &name);
        }
    }
    line
}

/// The same escapes, for text that must not be cut short.
pub fn escaped(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        push_visibly(&mut line, c);
    }
    line
}

fn push_visibly(line: &mut String, c: char) {
    if is_unprintable(c) {
        line.extend(c.escape_default());
    } else if let Some(name) = invisible_name(c) {
        *line += &name;
    } else {
        line.push(c);
    }
}

/// Whether it breaks a line, reorders text, acts on a terminal, or is not allowed in XML or YAML.
pub fn is_unprintable(c: char) -> bool {
    let is_bidi_or_break = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_noncharacter = matches!(c, '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}');
    c.is_control() || is_bidi_or_break || is_noncharacter
}

/// Whether a reader could not tell that it is there, or could take it for a plain space.
pub fn is_invisible(c: char) -> bool {
    is_unprintable(c) || invisible_name(c).is_some()
}

/// The characters that the line spells as `\u{HEX}`.
fn escaped_chars(line: &str) -> Vec<char> {
    let mut chars = Vec::new();
    for rest in line.split("\\u{").skip(1) {
        if let Some((hex, _)) = rest.split_once('}')
            && let Ok(code) = u32::from_str_radix(hex, 16)
            && let Some(c) = char::from_u32(code)
        {
            chars.push(c);
        }
    }
    chars
}

/// What to show for a character that looks like a space, or like nothing.
fn invisible_name(c: char) -> Option<String> {
    let name = match c {
        '\u{a0}' => "no-break space",
        '\u{ad}' => "soft hyphen",
        '\u{200b}' => "zero-width space",
        '\u{200c}' => "zero-width non-joiner",
        '\u{200d}' => "zero-width joiner",
        '\u{61c}' | '\u{200e}' | '\u{200f}' => "direction mark",
        '\u{202f}' => "narrow no-break space",
        '\u{2060}' => "word joiner",
        '\u{feff}' => "byte order mark",
        '\u{1680}' | '\u{2000}'..='\u{200a}' | '\u{205f}' | '\u{3000}' => "typographic space",
        // The rest of what Unicode calls default-ignorable, and the blank braille cell.
        '\u{34f}'
        | '\u{115f}'..='\u{1160}'
        | '\u{17b4}'..='\u{17b5}'
        | '\u{180b}'..='\u{180f}'
        | '\u{2061}'..='\u{2065}'
        | '\u{206a}'..='\u{206f}'
        | '\u{2800}'
        | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}' => "invisible character",
        _ => return None,
    };
    Some(format!("<{name} U+{:04X}>", u32::from(c)))
}

/// A refusal of `source`, with the first invisible character there unless it shows one already.
pub fn naming_invisible(refusal: &str, source: &str) -> String {
    let refusal = printable(refusal);
    // The refusal is a guest's or a library's text, so only the text can tell that it names one.
    if refusal.contains(" U+") {
        return refusal;
    }
    let Some((offset, c)) = first_invisible(source) else { return refusal };
    let before = &source[..offset];
    let place = if source.contains('\n') {
        format!("line {}", before.split('\n').count())
    } else {
        "the text".to_owned()
    };
    let excerpt = printable(&format!("{}{c}", end_of_last_line(before)));
    format!("{refusal}; {place} has an invisible character, so retype it: {excerpt}")
}

/// With its offset in bytes. A byte order mark at the very start is where it belongs.
fn first_invisible(text: &str) -> Option<(usize, char)> {
    text.char_indices().find(|&(offset, c)| {
        let is_leading_mark = offset == 0 && c == BYTE_ORDER_MARK;
        !is_leading_mark && invisible_name(c).is_some()
    })
}

fn end_of_last_line(text: &str) -> String {
    let line = text.rsplit('\n').next().unwrap_or_default();
    let surplus = line.chars().count().saturating_sub(CONTEXT_CHARS);
    line.chars().skip(surplus).collect()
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
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A flag's value as it can be pasted into a shell, though a tenant may have chosen it.
pub fn quoted(value: impl ToString) -> String {
    let value = value.to_string();
    let is_shell_safe = value.chars().all(|c| c.is_ascii_alphanumeric() || "/:@=._-".contains(c));
    if is_shell_safe {
        return value;
    }
    format!("'{}'", value.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invisible_character_is_named_once_however_it_was_quoted() {
        let named = "a<no-break space U+00A0>b";
        for text in ["a\u{a0}b", "a\\u{a0}b", named] {
            assert_eq!(printable(text), named);
            assert_eq!(naming_invisible(text, "a\u{a0}b"), named);
        }
        assert_eq!(printable("\\u{41} \\u{zz} \\u{"), "\\u{41} \\u{zz} \\u{");
        assert_eq!(naming_invisible("no", "\u{feff}a: b"), "no");
        assert_eq!(
            naming_invisible("no", "a:\n  é:\u{200b}1"),
            "no; line 2 has an invisible character, so retype it:   é:<zero-width space U+200B>"
        );
    }
}
