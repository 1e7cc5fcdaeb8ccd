//! CEL's values. What they point to is leaked: the instance lives for one call, and every
//! allocation is charged to [`Fuel`].

use super::tree::MetadataField;
use crate::error::{EvalError, EvalResult};
use crate::fuel::Fuel;
use sakeeper_guest::StringMap;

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
    Map(&'a [(Value<'a>, Value<'a>)]),
    /// Labels or annotations. To an expression they are a map, but they are never copied.
    Metadata(&'a StringMap, MetadataField),
    Optional(Option<&'a Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn optional(value: Option<Self>) -> Self {
        match value {
            Some(value) => Self::Optional(Some(Box::leak(Box::new(value)))),
            None => Self::Optional(None),
        }
    }

    pub fn from_count(count: usize) -> Self {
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
            Self::Map(_) | Self::Metadata(..) => "map",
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
            Self::Map(entries) => Some(entries.len()),
            Self::Metadata(map, _) => Some(map.len()),
            _ => None,
        }
    }

    /// A list's elements, or a map's keys.
    pub fn elements(self, fuel: &Fuel) -> EvalResult<&'a [Self]> {
        match self {
            Self::List(elements) => Ok(elements),
            Self::Map(_) | Self::Metadata(..) => {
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
            Self::Map(entries) => {
                fuel.charge_elements(entries.len())?;
                Ok(entries)
            }
            Self::Metadata(map, _) => {
                fuel.charge_elements(2 * map.len())?;
                let entries: Vec<(Self, Self)> = map
                    .iter()
                    .map(|(key, value)| (Self::String(key), Self::String(value)))
                    .collect();
                Ok(entries.leak())
            }
            _ => Err(self.type_error("a map")),
        }
    }

    /// A list's element or a map's value, if it has one there.
    pub fn get(self, key: Self, fuel: &Fuel) -> EvalResult<Option<Self>> {
        match self {
            Self::Metadata(map, _) => {
                let Self::String(key) = key else { return Ok(None) };
                // No valid key is longer than 320 bytes, so no comparison reads more.
                let comparisons = map.len().max(1).ilog2() as usize * 4;
                fuel.charge_bytes(key.len().min(320) * comparisons)?;
                Ok(map.get(key).map(|value| Self::String(value)))
            }
            Self::Map(entries) => {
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
            (Self::Map(_) | Self::Metadata(..), Self::Map(_) | Self::Metadata(..)) => {
                Self::maps_are_equal(self, other, fuel)
            }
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

    fn to_integer(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            Self::Double(value) if value.fract() == 0.0 => Some(value as i128),
            _ => None,
        }
    }
}
