//! The functions that Kyverno adds to CEL.
//!
//! A policy cannot read other objects. So `resource.Get` gives only a text that names its object,
//! and `generator.Apply` asks for a copy when it is given such a text.

use sakeeper_cel::{Declaration, Type};
use serde_json::Value;

const SOURCE_PREFIX: &str = "the source ";
const SOURCE_TYPE: Type = Type::Object(&[]);

pub const FUNCTIONS: [Declaration; 3] = [
    Declaration::new("resource.Get", SOURCE_TYPE),
    Declaration::new("resource.get", SOURCE_TYPE),
    Declaration::new("jsonpatch.escapeKey", Type::String),
];
/// Only an entry of `generate` may call these.
pub const GENERATOR: [Declaration; 2] = [
    Declaration::new("generator.Apply", Type::Bool),
    Declaration::new("generator.apply", Type::Bool),
];

/// One thing that a policy generates.
pub struct Applied {
    pub namespace: Value,
    /// A manifest, or what `resource.Get` gave.
    pub object: Value,
}

/// What `resource.Get` was asked for.
pub struct Source<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Source<'a> {
    pub fn parse(object: &'a Value) -> Option<Self> {
        let (kind, place) = object.as_str()?.strip_prefix(SOURCE_PREFIX)?.split_once(' ')?;
        let (namespace, name) = place.split_once('/')?;
        Some(Self { kind, namespace, name })
    }
}

/// What `generator.Apply` is given is added to `applied`.
pub fn call(name: &str, arguments: &[Value], applied: &mut Vec<Applied>) -> Result<Value, String> {
    use Value::{Array, String as Text};
    match (name.to_lowercase().as_str(), arguments) {
        ("generator.apply", [namespace, Array(objects)]) => {
            for object in objects {
                applied.push(Applied { namespace: namespace.clone(), object: object.clone() });
            }
            Ok(Value::Bool(true))
        }
        ("generator.apply", _) => Err(format!(
            "{name} takes a namespace, and a list of objects that the policy spells out"
        )),
        ("resource.get", [Text(version), Text(resource), Text(namespace), Text(source)]) => {
            let kind = match (version.as_str(), resource.as_str()) {
                ("v1", "secrets") => "Secret",
                ("v1", "configmaps") => "ConfigMap",
                _ => return Err(format!("{name} of {resource} is not supported")),
            };
            Ok(format!("{SOURCE_PREFIX}{kind} {namespace}/{source}").into())
        }
        ("jsonpatch.escapekey", [Text(key)]) => {
            Ok(key.replace('~', "~0").replace('/', "~1").into())
        }
        _ => Err(format!("{name} is not supported with these arguments")),
    }
}
