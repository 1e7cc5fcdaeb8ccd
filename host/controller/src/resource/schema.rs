//! The CRD's schema, made from those of `Spec` and `Status`.
//!
//! The API server must store a spec as it was written. If it dropped a misspelt or empty key, the
//! policy's scope could widen unnoticed. So the schema keeps unknown fields and nulls, and the
//! controller refuses them. It has no defaults either: the server would write them into the spec.

use super::policy::ServiceAccountPolicy;
use super::status::Status;
use sakeeper_engine::document::Spec;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use std::borrow::Cow;

impl JsonSchema for ServiceAccountPolicy {
    fn schema_name() -> Cow<'static, str> {
        "ServiceAccountPolicy".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Decides which ServiceAccounts each namespace has.",
            "type": "object",
            "required": ["spec"],
            "properties": {
                "apiVersion": {"type": "string"},
                "kind": {"type": "string"},
                "metadata": {"type": "object"},
                "spec": spec_schema(generator),
                "status": status_schema(generator),
            },
        })
    }
}

fn spec_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Spec::json_schema(generator);
    RecursiveTransform(describe_choices).transform(&mut schema);
    RecursiveTransform(adapt_to_kubernetes).transform(&mut schema);
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        for field in fields.values_mut() {
            field["nullable"] = true.into();
        }
        // Or a list that the operator's apply drops would stay, if the team had applied it too.
        fields["boundary"]["x-kubernetes-map-type"] = "atomic".into();
    }
    schema
}

fn status_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Status::json_schema(generator);
    RecursiveTransform(adapt_to_kubernetes).transform(&mut schema);
    RecursiveTransform(remove_minimum).transform(&mut schema);
    // Flux takes a resource with no status for healthy.
    schema.insert("default".into(), json!({"observedGeneration": 0}));
    schema
}

/// Turns an enum into a string whose description lists the choices. The controller checks them.
fn describe_choices(schema: &mut Schema) {
    schema.remove("enum");
    let Some(Value::Array(choices)) = schema.remove("oneOf") else { return };
    schema.insert("type".into(), "string".into());
    for choice in choices {
        if let Some(name) = choice["const"].as_str()
            && let Some(meaning) = choice["description"].as_str()
        {
            add_to_description(schema, &format!("{name}: {meaning}"));
        }
    }
}

fn add_to_description(schema: &mut Schema, sentence: &str) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        description.push(' ');
        description.push_str(sentence);
    }
}

/// Rewrites what schemars says of one value in the terms that a CRD has.
fn adapt_to_kubernetes(schema: &mut Schema) {
    schema.remove("default");

    // For an `Option` it is `[TYPE, "null"]`. A `None` is left out, never written as null.
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(not_null) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".into(), not_null);
    }

    // `true` for a free-form map, and `false` for a struct that refuses unknown fields.
    if schema.get("additionalProperties").is_some_and(Value::is_boolean) {
        schema.remove("additionalProperties");
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }

    // Kubernetes has no unsigned formats, and warns of those that it does not know.
    match schema.get("format").and_then(Value::as_str) {
        Some("uint64") => {
            schema.insert("format".into(), "int64".into());
        }
        Some("int32" | "int64" | "date-time") | None => {}
        Some(_) => {
            schema.remove("format");
        }
    }

    // The line breaks are those of a doc comment.
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn remove_minimum(schema: &mut Schema) {
    schema.remove("minimum");
}
