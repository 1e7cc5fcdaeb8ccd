//! Kubernetes' functions on lists, and those that take lists as sets.

use super::numbers;
use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::tree::Zero;
use crate::value::Value::{self, Bool, List};
use cel::common::ast::operators::ADD;
use std::cmp::Ordering;

/// Calls a function whose first argument is `list`. Returns `None` if it is not one of these.
pub fn call<'a>(
    list: &'a [Value<'a>],
    name: &str,
    args: &[Value<'a>],
    fuel: &Fuel,
) -> EvalResult<Option<Value<'a>>> {
    fuel.charge_elements(2)?;
    let result = match (args, name) {
        (&[wanted], "indexOf") => index_of(list, 0..list.len(), wanted, fuel)?,
        (&[wanted], "lastIndexOf") => index_of(list, (0..list.len()).rev(), wanted, fuel)?,
        ([], "isSorted") => Bool(is_sorted(list, fuel)?),
        ([], "min") => extreme(list, Ordering::Less, fuel)?,
        ([], "max") => extreme(list, Ordering::Greater, fuel)?,
        ([], "first") => Value::Optional(list.first()),
        ([], "last") => Value::Optional(list.last()),
        ([], "unwrapOpt" | "optional.unwrap") => present_values(list, fuel)?,
        (&[List(other)], "sets.contains") => Bool(contains_all(list, other, fuel)?),
        (&[List(other)], "sets.equivalent") => {
            Bool(contains_all(list, other, fuel)? && contains_all(other, list, fuel)?)
        }
        (&[List(other)], "sets.intersects") => Bool(contains_any(list, other, fuel)?),
        _ => return Ok(None),
    };
    Ok(Some(result))
}

pub fn contains<'a>(list: &[Value<'a>], wanted: Value<'a>, fuel: &Fuel) -> EvalResult<bool> {
    for element in list {
        if element.equals(wanted, fuel)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn sum<'a>(list: Value<'a>, zero: Zero, fuel: &Fuel) -> EvalResult<Value<'a>> {
    let List(elements) = list else { return Err(list.type_error("a list")) };
    let mut total = match (elements.first(), zero) {
        (Some(Value::Uint(_)), _) | (None, Zero::Uint) => Value::Uint(0),
        (Some(Value::Double(_)), _) | (None, Zero::Double) => Value::Double(0.0),
        _ => Value::Int(0),
    };
    for &element in elements {
        let next = numbers::call(ADD, &[total, element], fuel)?;
        total = next.ok_or_else(|| element.type_error("a number like the others"))?;
    }
    Ok(total)
}

/// The first of `indexes` at which the list has `wanted`, or -1.
fn index_of<'a>(
    list: &[Value<'a>],
    indexes: impl Iterator<Item = usize>,
    wanted: Value<'a>,
    fuel: &Fuel,
) -> EvalResult<Value<'a>> {
    for index in indexes {
        if list[index].equals(wanted, fuel)? {
            return Ok(Value::from_count(index));
        }
    }
    Ok(Value::Int(-1))
}

fn is_sorted(list: &[Value], fuel: &Fuel) -> EvalResult<bool> {
    for pair in list.windows(2) {
        if numbers::compare(pair[0], pair[1], fuel)?.is_gt() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The least or the greatest element.
fn extreme<'a>(list: &[Value<'a>], wanted: Ordering, fuel: &Fuel) -> EvalResult<Value<'a>> {
    let [first, rest @ ..] = list else { return Err("the list is empty".into()) };
    let mut best = *first;
    for &element in rest {
        if numbers::compare(element, best, fuel)? == wanted {
            best = element;
        }
    }
    Ok(best)
}

fn present_values<'a>(list: &[Value<'a>], fuel: &Fuel) -> EvalResult<Value<'a>> {
    fuel.charge_elements(list.len())?;
    let mut values = Vec::new();
    for element in list {
        match element {
            Value::Optional(Some(value)) => values.push(**value),
            Value::Optional(None) => {}
            other => return Err(other.type_error("an optional")),
        }
    }
    Ok(List(values.leak()))
}

fn contains_all<'a>(list: &[Value<'a>], wanted: &[Value<'a>], fuel: &Fuel) -> EvalResult<bool> {
    for &element in wanted {
        if !contains(list, element, fuel)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn contains_any<'a>(list: &[Value<'a>], wanted: &[Value<'a>], fuel: &Fuel) -> EvalResult<bool> {
    for &element in wanted {
        // An empty list would otherwise cost nothing, however long the other is.
        fuel.charge_elements(1)?;
        if contains(list, element, fuel)? {
            return Ok(true);
        }
    }
    Ok(false)
}
