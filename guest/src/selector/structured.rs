//! Selectors in settings: the `{matchLabels, matchExpressions}` form beside the string form.

use super::{Requirement, Selector, Test};
use crate::StringMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: StringMap,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    fn into_selector(self) -> Result<Selector, String> {
        let labels = self.match_labels.into_iter().map(|(key, value)| {
            Requirement::new(&key, Test::In(vec![value]))
                .map_err(|why| format!("matchLabels: {why}"))
        });
        let expressions =
            self.match_expressions.into_iter().enumerate().map(|(index, expression)| {
                expression
                    .into_requirement()
                    .map_err(|why| format!("matchExpressions[{index}]: {why}"))
            });
        labels.chain(expressions).collect::<Result<_, _>>().map(Selector)
    }
}

impl Expression {
    fn into_requirement(self) -> Result<Requirement, String> {
        let test = match (&self.operator, self.values.is_empty()) {
            (Operator::In, false) => Test::In(self.values),
            (Operator::NotIn, false) => Test::NotIn(self.values),
            (Operator::Exists, true) => Test::Exists,
            (Operator::DoesNotExist, true) => Test::DoesNotExist,
            (operator, true) => return Err(format!("{operator:?} needs at least one value")),
            (operator, false) => return Err(format!("{operator:?} takes no values; remove them")),
        };
        Requirement::new(&self.key, test)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Selector;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a selector string, or matchLabels and matchExpressions")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Selector, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Selector, A::Error> {
        let structured = LabelSelector::deserialize(MapAccessDeserializer::new(map))?;
        structured.into_selector().map_err(A::Error::custom)
    }
}

// A binary format holds the parsed requirements, so that `Policy::restore` parses no text.
impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(EitherForm)
        } else {
            Vec::deserialize(deserializer).map(Self)
        }
    }
}

impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            let parts: Vec<String> = self.0.iter().map(Requirement::to_string).collect();
            serializer.serialize_str(&parts.join(","))
        } else {
            self.0.serialize(serializer)
        }
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Selector {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Selector".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "anyOf": [{"type": "string"}, generator.subschema_for::<LabelSelector>()]
        })
    }
}
