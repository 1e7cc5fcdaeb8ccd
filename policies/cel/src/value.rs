//! CEL's values. What they point to is leaked: the instance lives for one call, and every
//! allocation is charged to [`Fuel`].

use crate::error::{EvalError, EvalResult};
use crate::fuel::Fuel;
use serde_json::Value as Json;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    Type(&'a str),
    List(&'a [Value<'a>]),
    Map(Map<'a>),
    Optional(Option<&'a Value<'a>>),
}

/// A guest's own maps are never copied.
#[derive(Clone, Copy, Debug)]
pub enum Map<'a> {
    Entries(&'a [(Value<'a>, Value<'a>)]),
    /// An object. See [`Value::get_if_set`] for how it differs from a map.
    Fields(&'a [(Value<'a>, Value<'a>)]),
    Strings(&'a BTreeMap<String, String>, &'static MapOrigin),
    Json(&'a serde_json::Map<String, Json>),
}

/// Where a map of strings comes from, for the message about a missing key.
#[derive(Debug)]
pub struct MapOrigin {
    pub variable: &'static str,
    /// What one entry is called, such as `label`.
    pub noun: &'static str,
}

impl<'a> Value<'a> {
    pub fn optional(value: Option<Self>) -> Self {
        match value {
            Some(value) => Self::Optional(Some(Box::leak(Box::new(value)))),
            None => Self::Optional(None),
        }
    }

    /// An object is converted only as far as it is read. A whole number is an int, as in
    /// Kubernetes.
    pub fn from_json(json: &'a Json, fuel: &Fuel) -> EvalResult<Self> {
        fuel.charge_elements(1)?;
        let value = match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => Self::Int(whole),
                None => Self::Double(number.as_f64().unwrap_or(f64::NAN)),
            },
            Json::String(text) => Self::String(text),
            Json::Array(array) => {
                let mut elements = Vec::new();
                for element in array {
                    elements.push(Self::from_json(element, fuel)?);
                }
                Self::List(elements.leak())
            }
            Json::Object(map) => Self::Map(Map::Json(map)),
        };
        Ok(value)
    }

    pub(crate) fn from_count(count: usize) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Type(_) => "type",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
        }
    }

    /// The error for finding this value where `expected` was needed.
    pub fn type_error(&self, expected: &str) -> EvalError {
        let advice = if matches!(self, Self::Optional(_)) { "; add .orValue(…)" } else { "" };
        format!("it gives a {}, not {expected}{advice}", self.type_name()).into()
    }

    pub fn to_bool(self) -> EvalResult<bool> {
        match self {
            Self::Bool(value) => Ok(value),
            _ => Err(self.type_error("true or false")),
        }
    }

    /// The number of bytes, elements or entries.
    pub fn count(self) -> Option<usize> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(elements) => Some(elements.len()),
            Self::Map(Map::Entries(entries) | Map::Fields(entries)) => Some(entries.len()),
            Self::Map(Map::Strings(map, _)) => Some(map.len()),
            Self::Map(Map::Json(map)) => Some(map.len()),
            _ => None,
        }
    }

    /// A list's elements, or a map's keys.
    pub fn elements(self, fuel: &Fuel) -> EvalResult<&'a [Self]> {
        match self {
            Self::List(elements) => Ok(elements),
            Self::Map(_) => {
                let entries = self.entries(fuel)?;
                let keys: Vec<Self> = entries.iter().map(|&(key, _)| key).collect();
                Ok(keys.leak())
            }
            _ => Err(self.type_error("a list")),
        }
    }

    /// A map's keys, each with its value.
    pub fn entries(self, fuel: &Fuel) -> EvalResult<&'a [(Self, Self)]> {
        match self {
            Self::Map(Map::Entries(entries) | Map::Fields(entries)) => {
                fuel.charge_elements(entries.len())?;
                Ok(entries)
            }
            Self::Map(Map::Strings(map, _)) => {
                fuel.charge_elements(2 * map.len())?;
                let entries: Vec<(Self, Self)> = map
                    .iter()
                    .map(|(key, value)| (Self::String(key), Self::String(value)))
                    .collect();
                Ok(entries.leak())
            }
            Self::Map(Map::Json(map)) => {
                fuel.charge_elements(2 * map.len())?;
                let mut entries = Vec::with_capacity(map.len());
                for (key, value) in map {
                    entries.push((Self::String(key), Self::from_json(value, fuel)?));
                }
                Ok(entries.leak())
            }
            _ => Err(self.type_error("a map")),
        }
    }

    /// A list's element or a map's value, if it has one there.
    pub fn get(self, key: Self, fuel: &Fuel) -> EvalResult<Option<Self>> {
        match self {
            Self::Map(Map::Strings(map, _)) => {
                let Self::String(key) = key else { return Ok(None) };
                charge_for_lookup(key, map.len(), fuel)?;
                Ok(map.get(key).map(|value| Self::String(value)))
            }
            Self::Map(Map::Json(map)) => {
                let Self::String(key) = key else { return Ok(None) };
                charge_for_lookup(key, map.len(), fuel)?;
                map.get(key).map(|value| Self::from_json(value, fuel)).transpose()
            }
            Self::Map(Map::Entries(entries) | Map::Fields(entries)) => {
                for (candidate, value) in entries {
                    if candidate.equals(key, fuel)? {
                        return Ok(Some(*value));
                    }
                }
                Ok(None)
            }
            Self::List(list) if let Some(index) = key.to_integer() => {
                let Ok(index) = usize::try_from(index) else { return Ok(None) };
                Ok(list.get(index).copied())
            }
            _ => Err(format!("a {} has no {} index", self.type_name(), key.type_name()).into()),
        }
    }

    /// What `has` and `.?` find. As in Kubernetes, an object's field is not set if it is an empty
    /// map, so `has(object.labels)` is false where there are no labels.
    pub(crate) fn get_if_set(self, key: Self, fuel: &Fuel) -> EvalResult<Option<Self>> {
        match (self, self.get(key, fuel)?) {
            (Self::Map(Map::Fields(_)), Some(field)) if field.count() == Some(0) => Ok(None),
            (_, found) => Ok(found),
        }
    }

    /// Numbers of different types are equal if they are the same whole number.
    pub fn equals(self, other: Self, fuel: &Fuel) -> EvalResult<bool> {
        fuel.charge_elements(1)?;
        match (self, other) {
            (Self::Null, Self::Null) => Ok(true),
            (Self::Bool(left), Self::Bool(right)) => Ok(left == right),
            (Self::Double(left), Self::Double(right)) => Ok(left == right),
            (Self::Int(_) | Self::Uint(_) | Self::Double(_), _) => {
                let number = self.to_integer();
                Ok(number.is_some() && number == other.to_integer())
            }
            (Self::String(left), Self::String(right)) | (Self::Type(left), Self::Type(right)) => {
                if left.len() != right.len() {
                    return Ok(false);
                }
                fuel.charge_bytes(left.len())?;
                Ok(left == right)
            }
            (Self::Bytes(left), Self::Bytes(right)) => {
                fuel.charge_bytes(left.len())?;
                Ok(left == right)
            }
            (Self::Optional(None), Self::Optional(None)) => Ok(true),
            (Self::Optional(Some(left)), Self::Optional(Some(right))) => left.equals(*right, fuel),
            (Self::List(left), Self::List(right)) => Self::lists_are_equal(left, right, fuel),
            (Self::Map(_), Self::Map(_)) => Self::maps_are_equal(self, other, fuel),
            _ => Ok(false),
        }
    }

    fn lists_are_equal(left: &[Self], right: &[Self], fuel: &Fuel) -> EvalResult<bool> {
        if left.len() != right.len() {
            return Ok(false);
        }
        for (left_element, right_element) in left.iter().zip(right) {
            if !left_element.equals(*right_element, fuel)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn maps_are_equal(left: Self, right: Self, fuel: &Fuel) -> EvalResult<bool> {
        if left.count() != right.count() {
            return Ok(false);
        }
        for (key, left_value) in left.entries(fuel)? {
            let Some(right_value) = right.get(*key, fuel)? else { return Ok(false) };
            if !left_value.equals(right_value, fuel)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn to_integer(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            Self::Double(value) if value.fract() == 0.0 => Some(value as i128),
            _ => None,
        }
    }
}

fn charge_for_lookup(key: &str, map_length: usize, fuel: &Fuel) -> EvalResult<()> {
    // No valid key of a label is longer than 320 bytes, so no comparison reads more.
    let comparisons = map_length.max(1).ilog2() as usize * 4;
    fuel.charge_bytes(key.len().min(320) * comparisons)
}
