//! CEL's values. What they point to is leaked: the instance lives for one call, and every
//! allocation is paid for in [`Fuel`].

use super::tree::Source;
use super::{Failure, Outcome};
use crate::fuel::Fuel;
use sakeeper_guest::StringMap;

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Type(&'a str),
    List(&'a [Value<'a>]),
    Map(&'a [(Value<'a>, Value<'a>)]),
    /// Labels or annotations, which are never copied.
    Keys(&'a StringMap, Source),
    Optional(Option<&'a Value<'a>>),
}

use Value::*;

impl<'a> Value<'a> {
    pub fn optional(value: Option<Self>) -> Self {
        Optional(value.map(|value| &*Box::leak(Box::new(value))))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Null => "null_type",
            Bool(_) => "bool",
            Int(_) => "int",
            Uint(_) => "uint",
            Double(_) => "double",
            Text(_) => "string",
            Bytes(_) => "bytes",
            Type(_) => "type",
            List(_) => "list",
            Map(_) | Keys(..) => "map",
            Optional(_) => "optional_type",
        }
    }

    pub fn is_not(&self, wanted: &str) -> Failure {
        let advice = if matches!(self, Optional(_)) { "; add .orValue(…)" } else { "" };
        format!("it gives a {}, not {wanted}{advice}", self.type_name()).into()
    }

    pub fn to_bool(self) -> Outcome<bool> {
        if let Bool(value) = self { Ok(value) } else { Err(self.is_not("true or false")) }
    }

    /// A list's elements, or a map's keys.
    pub fn elements(self, fuel: &Fuel) -> Outcome<&'a [Self]> {
        match self {
            List(elements) => Ok(elements),
            Map(_) | Keys(..) => {
                Ok(Vec::from_iter(self.entries(fuel)?.iter().map(|it| it.0)).leak())
            }
            _ => Err(self.is_not("a list")),
        }
    }

    pub fn entries(self, fuel: &Fuel) -> Outcome<&'a [(Self, Self)]> {
        match self {
            Map(entries) => fuel.for_elements(entries.len()).map(|()| entries),
            Keys(keys, _) => {
                fuel.for_elements(2 * keys.len())?;
                Ok(Vec::from_iter(keys.iter().map(|(key, value)| (Text(key), Text(value)))).leak())
            }
            _ => Err(self.is_not("a map")),
        }
    }

    /// A list's element or a map's value, if it has one there.
    pub fn get(self, key: Self, fuel: &Fuel) -> Outcome<Option<Self>> {
        match (self, key) {
            (Keys(keys, _), Text(key)) => {
                fuel.for_bytes(key.len().min(320) * keys.len().max(1).ilog2() as usize * 4)?;
                Ok(keys.get(key).map(|value| Text(value)))
            }
            (Keys(..), _) => Ok(None),
            (Map(entries), _) => {
                for (candidate, value) in entries {
                    if candidate.equals(key, fuel)? {
                        return Ok(Some(*value));
                    }
                }
                Ok(None)
            }
            (List(list), _) if let Some(index) = key.to_integer() => {
                Ok(usize::try_from(index).ok().and_then(|index| list.get(index)).copied())
            }
            _ => Err(format!("a {} has no {} index", self.type_name(), key.type_name()).into()),
        }
    }

    fn to_integer(self) -> Option<i128> {
        match self {
            Int(value) => Some(value.into()),
            Uint(value) => Some(value.into()),
            Double(value) => (value.fract() == 0.0).then_some(value as i128),
            _ => None,
        }
    }

    pub fn equals(self, other: Self, fuel: &Fuel) -> Outcome<bool> {
        fuel.for_elements(1)?;
        Ok(match (self, other) {
            (Null, Null) | (Optional(None), Optional(None)) => true,
            (Bool(a), Bool(b)) => a == b,
            (Double(a), Double(b)) => a == b,
            (Int(_) | Uint(_) | Double(_), _) => {
                self.to_integer().is_some_and(|number| Some(number) == other.to_integer())
            }
            (Text(a), Text(b)) | (Type(a), Type(b)) => {
                a.len() == b.len() && fuel.for_bytes(a.len()).map(|()| a == b)?
            }
            (Bytes(a), Bytes(b)) => fuel.for_bytes(a.len()).map(|()| a == b)?,
            (Optional(Some(a)), Optional(Some(b))) => a.equals(*b, fuel)?,
            (List(a), List(b)) if a.len() == b.len() => {
                for (a, b) in a.iter().zip(b) {
                    if !a.equals(*b, fuel)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Map(_) | Keys(..), Map(_) | Keys(..)) if self.count() == other.count() => {
                for (key, a) in self.entries(fuel)? {
                    if !other.get(*key, fuel)?.map_or(Ok(false), |b| a.equals(b, fuel))? {
                        return Ok(false);
                    }
                }
                true
            }
            _ => false,
        })
    }

    /// Of elements or entries.
    pub fn count(self) -> Option<usize> {
        match self {
            Bytes(bytes) => Some(bytes.len()),
            List(elements) => Some(elements.len()),
            Map(entries) => Some(entries.len()),
            Keys(keys, _) => Some(keys.len()),
            _ => None,
        }
    }
}

/// The start of a text that may be a tenant's, and so very long.
pub fn abridged(text: &str) -> &str {
    &text[..text.floor_char_boundary(320)]
}
