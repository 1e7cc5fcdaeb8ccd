//! The functions that can grow a value or that most rules use. Each is charged before it runs.
//! Those on strings are in [`strings`], and all others go to [`library`].

use super::value::Value;
use super::{library, strings};
use crate::error::EvalResult;
use crate::fuel::Fuel;
use cel::common::ast::operators::{
    ADD, EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, LOGICAL_NOT, NOT_EQUALS,
};

/// For a method, the first of `args` is the receiver.
pub fn call<'a>(
    name: &str,
    is_method: bool,
    args: &[Value<'a>],
    fuel: &Fuel,
) -> EvalResult<Value<'a>> {
    use Value::{Bool, Int, List, Map, Metadata, Optional};

    // The arguments are matched first, because that is cheaper than comparing names.
    let result = match (args, name) {
        (&[Bool(value)], LOGICAL_NOT) => Bool(!value),
        (&[left, right], EQUALS) => Bool(left.equals(right, fuel)?),
        (&[left, right], NOT_EQUALS) => Bool(!left.equals(right, fuel)?),
        (&[key, map @ (Map(_) | Metadata(..))], IN) => Bool(map.get(key, fuel)?.is_some()),
        (&[wanted, List(list)], IN) => Bool(list_contains(list, wanted, fuel)?),
        (&[Int(left), Int(right)], LESS) => Bool(left < right),
        (&[Int(left), Int(right)], LESS_EQUALS) => Bool(left <= right),
        (&[Int(left), Int(right)], GREATER) => Bool(left > right),
        (&[Int(left), Int(right)], GREATER_EQUALS) => Bool(left >= right),
        (&[Int(left), Int(right)], ADD) => {
            Int(left.checked_add(right).ok_or("the sum overflows")?)
        }
        (&[List(left), List(right)], ADD) => {
            fuel.charge_elements(left.len() + right.len())?;
            List([left, right].concat().leak())
        }
        (&[List(list)], "join") => strings::join(list, "", fuel)?,
        (&[List(list), Value::String(separator)], "join") => strings::join(list, separator, fuel)?,
        (&[value], "size") if let Some(count) = value.count() => Value::from_count(count),
        (&[value], "type") => Value::Type(value.type_name()),
        (&[value], "dyn") => value,
        (&[value @ Value::String(_)], "string") => value,
        (&[], "optional.none") => Optional(None),
        (&[value], "optional.of") => Value::optional(Some(value)),
        (&[value], "optional.ofNonZeroValue") => {
            if is_zero_value(value) {
                Optional(None)
            } else {
                Value::optional(Some(value))
            }
        }
        (&[Optional(inner)], "hasValue") => Bool(inner.is_some()),
        (&[Optional(inner)], "value") => *inner.ok_or("the optional has no value")?,
        (&[Value::String(text), ref rest @ ..], _) => {
            match strings::call(text, name, rest, fuel)? {
                Some(result) => result,
                None => library::call(name, is_method, args, fuel)?,
            }
        }
        _ => library::call(name, is_method, args, fuel)?,
    };
    Ok(result)
}

fn list_contains<'a>(list: &[Value<'a>], wanted: Value<'a>, fuel: &Fuel) -> EvalResult<bool> {
    for element in list {
        if element.equals(wanted, fuel)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_zero_value(value: Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::String("") => true,
        Value::Int(0) | Value::Uint(0) | Value::Double(0.0) => true,
        _ => value.count() == Some(0),
    }
}
