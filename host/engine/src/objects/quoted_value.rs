//! Finds a value of a Secret or a ConfigMap in an annotation, as where a tool has saved the manifest.

use base64::prelude::{BASE64_STANDARD, Engine};

/// A shorter text may be in an annotation by chance, so it counts only right after its key.
const SHORTEST_QUOTE: usize = 12;

/// The ways in which one value may be written.
pub(super) struct Spellings<'a> {
    key: &'a str,
    texts: Vec<String>,
}

impl<'a> Spellings<'a> {
    pub fn of_text(key: &'a str, value: &str) -> Self {
        let value = value.trim();
        let quoted = serde_json::Value::from(value).to_string();
        let in_json = quoted[1..quoted.len() - 1].to_owned();
        let in_json_from_go =
            in_json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        // This much is the same however the rest is escaped or indented.
        let longest_plain_part =
            value.split(may_be_escaped).map(str::trim).max_by_key(|part| part.len()).unwrap_or("");
        let texts = vec![value.to_owned(), in_json, in_json_from_go, longest_plain_part.to_owned()];
        Self { key, texts }
    }

    pub fn of_base64(key: &'a str, base64: &str) -> Self {
        let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
        let mut spellings = Self::of_text(key, &String::from_utf8(bytes).unwrap_or_default());
        spellings.texts.push(base64.to_owned());
        spellings
    }

    pub fn are_in(&self, annotation: &str) -> bool {
        self.texts.iter().any(|text| {
            if text.len() >= SHORTEST_QUOTE {
                annotation.contains(text)
            } else {
                self.follows_its_key(text, annotation)
            }
        })
    }

    fn follows_its_key(&self, text: &str, annotation: &str) -> bool {
        let text = text.trim_start_matches(is_separator);
        let is_before_it = |rest: &str| {
            rest.starts_with(is_separator)
                && rest.trim_start_matches(is_separator).starts_with(text)
        };
        let mut keys = annotation.match_indices(self.key);
        !text.is_empty() && keys.any(|(start, key)| is_before_it(&annotation[start + key.len()..]))
    }
}

fn may_be_escaped(c: char) -> bool {
    !c.is_ascii() || c.is_ascii_control() || "\"'\\<>&".contains(c)
}

/// What JSON, YAML or an env file has between a key and its value.
fn is_separator(c: char) -> bool {
    c.is_whitespace() || "\"'\\:=|-".contains(c)
}
