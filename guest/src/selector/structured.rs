//! Selectors in settings: the `{matchLabels, matchExpressions}` form beside the string form.

use super::matching::Selector;
use super::requirement::{Condition, Requirement};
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
        let mut requirements = Vec::new();
        for (key, value) in self.match_labels {
            let requirement = Requirement::new(&key, Condition::In(vec![value]))
                .map_err(|why| format!("matchLabels: {why}"))?;
            requirements.push(requirement);
        }
        for (index, expression) in self.match_expressions.into_iter().enumerate() {
            let requirement = expression
                .into_requirement()
                .map_err(|why| format!("matchExpressions[{index}]: {why}"))?;
            requirements.push(requirement);
        }
        Ok(Selector { requirements })
    }
}

impl Expression {
    fn into_requirement(self) -> Result<Requirement, String> {
        let operator = self.operator;
        let takes_values = matches!(operator, Operator::In | Operator::NotIn);
        if takes_values && self.values.is_empty() {
            return Err(format!("{operator:?} needs at least one value"));
        }
        if !takes_values && !self.values.is_empty() {
            return Err(format!("{operator:?} takes no values; remove them"));
        }
        let condition = match operator {
            Operator::In => Condition::In(self.values),
            Operator::NotIn => Condition::NotIn(self.values),
            Operator::Exists => Condition::Exists,
            Operator::DoesNotExist => Condition::DoesNotExist,
        };
        Requirement::new(&self.key, condition)
    }
}

struct StringOrStructured;

impl<'de> Visitor<'de> for StringOrStructured {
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
            deserializer.deserialize_any(StringOrStructured)
        } else {
            let requirements = Vec::deserialize(deserializer)?;
            Ok(Self { requirements })
        }
    }
}

impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            let parts: Vec<String> = self.requirements.iter().map(Requirement::to_string).collect();
            serializer.serialize_str(&parts.join(","))
        } else {
            self.requirements.serialize(serializer)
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
