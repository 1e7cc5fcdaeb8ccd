//! Two variables to try expressions on: `namespace`, which is typed, and `json`, which is `dyn`.

use crate::{Declaration, EvalResult, Expression, Fuel, Map, Type, Value, Variables};
use serde_json::{Value as Json, json};

const FIELDS: &[Declaration] =
    &[Declaration::new("name", Type::String), Declaration::new("labels", Type::STRING_MAP)];
pub const DECLARED: &[Declaration] =
    &[Declaration::new("namespace", Type::Object(FIELDS)), Declaration::new("json", Type::Dyn)];

pub struct Sample;

impl<'a> Variables<'a> for Sample {
    fn value(&self, variable: &str, fuel: &Fuel) -> EvalResult<Value<'a>> {
        let json = match variable {
            "namespace" => {
                json!({"name": "web", "labels": {"team": "é", "namespace": "n", "if": "i"}})
            }
            "json" => json!({"ports": [80, 1.5], "owner": null, "spec": {"on": true}}),
            _ => return Err("no such variable".into()),
        };
        Value::from_json(Box::leak(Box::new(json)), fuel)
    }
}

/// Evaluates without the check, because the specification allows more than Kubernetes does.
pub fn run(expression: &Expression) -> Result<Json, String> {
    let value = expression.evaluate(&Sample, &Fuel::new(10_000_000));
    value.map(to_json).map_err(|error| error.message)
}

/// In the form of the specification's examples.
pub fn to_json(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => value.into(),
        Value::String(value) => value.into(),
        Value::Int(value) => json!({"int": value.to_string()}),
        Value::Uint(value) => json!({"uint": value.to_string()}),
        Value::Double(value) => json!({"double": value.to_string()}),
        Value::Bytes(value) => json!({"bytes": value}),
        Value::Type(name) => json!({"type": name}),
        Value::List(list) => list.iter().copied().map(to_json).collect(),
        Value::Map(Map::Entries(entries)) => {
            let pairs: Vec<[Json; 2]> =
                entries.iter().map(|&(key, value)| [to_json(key), to_json(value)]).collect();
            json!({"map": pairs})
        }
        other => format!("{other:?}").into(),
    }
}
