//! A value as JSON, for a guest that puts it into a manifest.

use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::value::Value;
use serde_json::{Number, Value as Json};

impl Value<'_> {
    /// Fails for what JSON cannot hold: bytes, a type, an optional, a number that is not finite,
    /// and a key that is no string.
    pub fn to_json(self, fuel: &Fuel) -> EvalResult<Json> {
        fuel.charge_elements(4)?;
        match self {
            Self::Null => Ok(Json::Null),
            Self::Bool(value) => Ok(value.into()),
            Self::Int(value) => Ok(value.into()),
            Self::Uint(value) => Ok(value.into()),
            Self::Double(value) => match Number::from_f64(value) {
                Some(number) => Ok(number.into()),
                None => Err("it gives a number that is not finite".into()),
            },
            Self::String(text) => {
                fuel.charge_copy(text.len())?;
                Ok(text.into())
            }
            Self::List(list) => list.iter().map(|element| element.to_json(fuel)).collect(),
            Self::Map(_) => {
                let mut object = serde_json::Map::new();
                for (key, value) in self.entries(fuel)? {
                    let Self::String(key) = *key else {
                        return Err(key.type_error("a string for a key"));
                    };
                    // The key is copied, and compared with others to find its place.
                    fuel.charge_bytes(200 + 4 * key.len())?;
                    object.insert(key.to_owned(), value.to_json(fuel)?);
                }
                Ok(object.into())
            }
            Self::Bytes(_) | Self::Type(_) | Self::Optional(_) => {
                Err(self.type_error("a JSON value"))
            }
        }
    }
}
