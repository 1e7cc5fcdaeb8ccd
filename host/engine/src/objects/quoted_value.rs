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

#[cfg(test)]
mod tests {
    use crate::model::Trimmed;
    use crate::objects::{SourceConfigMap, SourceSecret};
    use crate::testing::wire;
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::{Value, json};

    /// A value of the key `password`, and an annotation that has it.
    const QUOTES: [(&str, &str); 8] = [
        ("correct horse battery", "it is correct horse battery"),
        ("correct horse battery\n", "it is correct horse battery"),
        ("a\"b\\c\"d\\e\"f\\g", r#"{"old":"a\"b\\c\"d\\e\"f\\g"}"#),
        ("a<b>c&d<e>f&g", r#"{"old":"a\u003cb\u003ec\u0026d\u003ce\u003ef\u0026g"}"#),
        ("BEGIN\nMIIEvQIBADANBgkq\nEND", "old: |\n  BEGIN\n  MIIEvQIBADANBgkq\n  END"),
        ("hunter2", r#"{"stringData":{"password":"hunter2"}}"#),
        ("password1", "password: password1"),
        ("<pin>", r#"{"password":"\u003cpin\u003e"}"#),
    ];

    fn source(value: &str, saved: &str) -> Value {
        let annotations = json!({"about": "the password is not hunter2", "saved": saved});
        json!({"metadata": {"name": "s", "annotations": annotations}, "data": {"password": value}})
    }

    #[test]
    fn no_copy_of_a_secret_gets_an_annotation_that_has_a_value() {
        let in_base64 = ("hunter2", r#"{"data":{"password":"aHVudGVyMg=="}}"#);
        for (value, saved) in QUOTES.into_iter().chain([in_base64]) {
            let secret = source(&BASE64_STANDARD.encode(value), saved);
            let secret = SourceSecret::trim(wire::<SourceSecret>(&secret)).unwrap();
            assert_eq!(Vec::from_iter(secret.metadata.annotations.keys()), ["about"], "{saved}");
        }
    }

    #[test]
    fn a_config_maps_copy_gets_such_an_annotation_only_with_the_key() {
        for (value, saved) in QUOTES {
            let as_text = source(value, saved);
            let mut as_binary = source(&BASE64_STANDARD.encode(value), saved);
            as_binary["binaryData"] = as_binary["data"].take();
            for object in [as_text, as_binary] {
                let source = SourceConfigMap::trim(wire::<SourceConfigMap>(&object)).unwrap();
                let copied = |keys: Option<&[String]>| {
                    Vec::from_iter(source.metadata_with(keys).annotations.keys().cloned())
                };
                assert_eq!(copied(Some(&["other".into()])), ["about"], "{saved}");
                assert_eq!(copied(Some(&["password".into()])), ["about", "saved"]);
                assert_eq!(copied(None), ["about", "saved"]);
            }
        }
    }
}
