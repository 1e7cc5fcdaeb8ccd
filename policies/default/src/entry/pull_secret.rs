//! An item of an account's `imagePullSecrets`.

use crate::expression::Text;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;

/// Written `registry` or, as in a manifest, `{name: registry}`.
#[derive(Serialize)]
#[serde(transparent)]
pub struct PullSecret(pub Text);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct SecretReference {
    name: Text,
}

impl<'de> Deserialize<'de> for PullSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(NameOrReference).map(Self)
        } else {
            Text::deserialize(deserializer).map(Self)
        }
    }
}

struct NameOrReference;

impl<'de> Visitor<'de> for NameOrReference {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Secret's name, or {name: NAME}")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Text, A::Error> {
        let reference = SecretReference::deserialize(MapAccessDeserializer::new(map))?;
        Ok(reference.name)
    }
}

#[cfg(test)]
impl schemars::JsonSchema for PullSecret {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "PullSecret".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let forms =
            [generator.subschema_for::<Text>(), generator.subschema_for::<SecretReference>()];
        schemars::json_schema!({ "anyOf": forms })
    }
}
