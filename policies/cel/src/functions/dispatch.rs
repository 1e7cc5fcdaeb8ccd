//! Finds the function for a name and its evaluated arguments. The simplest are here.

use super::{conversions, lists, numbers, strings};
use crate::error::{EvalError, EvalResult};
use crate::fuel::Fuel;
use crate::value::Value;
use cel::common::ast::operators::{
    ADD, EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, LOGICAL_NOT, NOT_EQUALS,
};

/// For a method, the first of `args` is the receiver.
pub fn call<'a>(name: &str, args: &[Value<'a>], fuel: &Fuel) -> EvalResult<Value<'a>> {
    use Value::{Bool, Bytes, List, Map, Optional};

    // The arguments are matched first, because that is cheaper than comparing names.
    let result = match (args, name) {
        (&[Bool(value)], LOGICAL_NOT) => Bool(!value),
        (&[left, right], EQUALS) => Bool(left.equals(right, fuel)?),
        (&[left, right], NOT_EQUALS) => Bool(!left.equals(right, fuel)?),
        (&[key, map @ Map(_)], IN) => Bool(map.get(key, fuel)?.is_some()),
        (&[wanted, List(list)], IN) => Bool(lists::contains(list, wanted, fuel)?),
        (&[left, right], LESS) => Bool(numbers::compare(left, right, fuel)?.is_lt()),
        (&[left, right], LESS_EQUALS) => Bool(numbers::compare(left, right, fuel)?.is_le()),
        (&[left, right], GREATER) => Bool(numbers::compare(left, right, fuel)?.is_gt()),
        (&[left, right], GREATER_EQUALS) => Bool(numbers::compare(left, right, fuel)?.is_ge()),
        (&[Bytes(left), Bytes(right)], ADD) => {
            fuel.charge_bytes(left.len() + right.len())?;
            Bytes([left, right].concat().leak())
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
        (&[value], "bool" | "bytes" | "double" | "int" | "string" | "uint") => {
            conversions::convert(value, name, fuel)?.ok_or_else(|| wrong_types_error(name, args))?
        }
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
        _ => {
            let result = match args {
                [Value::String(text), rest @ ..] => strings::call(text, name, rest, fuel)?,
                [List(list), rest @ ..] => lists::call(list, name, rest, fuel)?,
                _ => numbers::call(name, args, fuel)?,
            };
            result.ok_or_else(|| wrong_types_error(name, args))?
        }
    };
    Ok(result)
}

/// After the check at load, only a `dyn` value can lead here.
fn wrong_types_error(name: &str, args: &[Value]) -> EvalError {
    let name_as_written = name.trim_matches(['_', '@']);
    let types: Vec<&str> = args.iter().map(Value::type_name).collect();
    format!("{name_as_written} does not apply to ({})", types.join(", ")).into()
}

fn is_zero_value(value: Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::String("") => true,
        Value::Int(0) | Value::Uint(0) | Value::Double(0.0) => true,
        _ => value.count() == Some(0),
    }
}
