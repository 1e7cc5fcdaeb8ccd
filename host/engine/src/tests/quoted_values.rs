//! `copyMetadata` must not carry a value in an annotation.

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
