//! The types that variables are declared with, and that the check finds.

use crate::error::{EvalError, EvalResult};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// Known only when the expression runs.
    Dyn,
    /// The type of what is not there, such as an element of `[]`. It goes with every type.
    Unknown,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    /// The type of `int` and of `type(1)`.
    TypeName,
    List(&'static Type),
    Map(&'static Type, &'static Type),
    Optional(&'static Type),
    /// It has these fields and no others.
    Object(&'static [Declaration]),
    /// In a function's signature: any type, but the same one in each place.
    Parameter,
}

/// A variable, or a field of an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Declaration {
    pub name: &'static str,
    pub value_type: Type,
}

impl Declaration {
    pub const fn new(name: &'static str, value_type: Type) -> Self {
        Self { name, value_type }
    }
}

impl Type {
    pub const STRING_MAP: Self = Self::Map(&Self::String, &Self::String);

    pub fn list(element: Self) -> Self {
        Self::List(element.leak())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.leak(), value.leak())
    }

    pub fn optional(inner: Self) -> Self {
        Self::Optional(inner.leak())
    }

    /// Refuses a type that cannot be a condition.
    pub fn require_bool(self) -> EvalResult<()> {
        match self {
            Self::Bool | Self::Dyn | Self::Unknown => Ok(()),
            Self::String => Err(self.error("true or false", "compare it, as in == 'true'")),
            Self::Optional(Self::String) => {
                Err(self.error("true or false", "add .hasValue(), or .orValue('') == 'true'"))
            }
            _ => Err(self.mismatch("true or false")),
        }
    }

    /// Refuses a type that is not a string, a number or a boolean.
    pub fn require_text(self) -> EvalResult<()> {
        match self {
            Self::String | Self::Bool | Self::Dyn | Self::Unknown => Ok(()),
            _ if self.is_number() => Ok(()),
            Self::List(_) => Err(self.error("text", "add .join(','), or take one element")),
            Self::Bytes => Err(self.error("text", "put it in string(…)")),
            Self::Optional(inner) => Err(self.error("text", &inner.or_value_advice(Self::String))),
            _ => Err(self.mismatch("text")),
        }
    }

    /// Refuses a type that cannot be a value in a manifest.
    pub fn require_json(self) -> EvalResult<()> {
        const EXPECTED: &str = "text, a number, a boolean, a list or a map";
        match self {
            Self::List(element) => element.require_json(),
            Self::Map(Self::String | Self::Dyn | Self::Unknown, value) => value.require_json(),
            Self::Map(..) => Err(self.error("a map with text for keys", "put each in string(…)")),
            Self::Bytes => Err(self.error(EXPECTED, "put it in string(…)")),
            Self::Optional(inner) => {
                Err(self.error(EXPECTED, &inner.or_value_advice(Self::String)))
            }
            Self::Null | Self::TypeName => Err(self.mismatch(EXPECTED)),
            _ => Ok(()),
        }
    }

    /// The type of a list's elements, or of a map's keys. Refuses any other type.
    pub fn require_elements(self) -> EvalResult<Self> {
        match self {
            Self::List(element) | Self::Map(element, _) => Ok(*element),
            Self::Dyn | Self::Unknown => Ok(self),
            Self::String => Err(self.error("a list", "add .split(',')")),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    /// The error for finding this type where `expected` is needed.
    pub(crate) fn mismatch(self, expected: &str) -> EvalError {
        match self {
            Self::Optional(inner) => self.error(expected, &inner.or_value_advice(Self::Unknown)),
            _ => format!("it gives {self}, not {expected}").into(),
        }
    }

    /// How to get this type out of an optional, for a part that then gives `result`.
    pub(crate) fn or_value_advice(self, result: Self) -> String {
        let example = match self {
            // It may be filled into a text, where an empty part is an error.
            Self::String if result == Self::String => "'none'",
            Self::String => "''",
            Self::Bool => "false",
            Self::Int => "0",
            Self::List(_) => "[]",
            Self::Map(..) => "{}",
            _ => "…",
        };
        format!("add .orValue({example}) to the optional")
    }

    fn error(self, expected: &str, advice: &str) -> EvalError {
        format!("it gives {self}, not {expected}; {advice}").into()
    }

    fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = match self {
            Self::List(element) => return write!(f, "list({element})"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Optional(inner) => return write!(f, "optional({inner})"),
            Self::Dyn | Self::Unknown => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::TypeName => "type",
            Self::Object(_) => "object",
            Self::Parameter => "T",
        };
        f.write_str(name)
    }
}
