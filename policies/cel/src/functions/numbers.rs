//! Arithmetic, and the order of values. A whole number that overflows is an error.

use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::value::Value::{self, Bool, Bytes, Double, Int, Uint};
use cel::common::ast::operators::{ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBSTRACT};
use std::cmp::Ordering;

const OVERFLOW: &str = "the result overflows";

/// Returns `None` if it is no arithmetic on numbers of one type.
pub fn call<'a>(name: &str, args: &[Value], fuel: &Fuel) -> EvalResult<Option<Value<'a>>> {
    fuel.charge_elements(3)?;
    let result = match (args, name) {
        (&[Int(value)], NEGATE) => Int(value.checked_neg().ok_or(OVERFLOW)?),
        (&[Double(value)], NEGATE) => Double(-value),
        (&[Double(left), Double(right)], ADD) => Double(left + right),
        (&[Double(left), Double(right)], SUBSTRACT) => Double(left - right),
        (&[Double(left), Double(right)], MULTIPLY) => Double(left * right),
        (&[Double(left), Double(right)], DIVIDE) => Double(left / right),
        (&[Int(_), Int(0)] | &[Uint(_), Uint(0)], DIVIDE | MODULO) => {
            return Err("it divides by zero".into());
        }
        (&[Int(left), Int(right)], _) => {
            let result = match name {
                ADD => left.checked_add(right),
                SUBSTRACT => left.checked_sub(right),
                MULTIPLY => left.checked_mul(right),
                DIVIDE => left.checked_div(right),
                MODULO => left.checked_rem(right),
                _ => return Ok(None),
            };
            Int(result.ok_or(OVERFLOW)?)
        }
        (&[Uint(left), Uint(right)], _) => {
            let result = match name {
                ADD => left.checked_add(right),
                SUBSTRACT => left.checked_sub(right),
                MULTIPLY => left.checked_mul(right),
                DIVIDE => left.checked_div(right),
                MODULO => left.checked_rem(right),
                _ => return Ok(None),
            };
            Uint(result.ok_or(OVERFLOW)?)
        }
        _ => return Ok(None),
    };
    Ok(Some(result))
}

/// Numbers of different types can be compared too.
pub fn compare(left: Value, right: Value, fuel: &Fuel) -> EvalResult<Ordering> {
    fuel.charge_elements(1)?;
    match (left, right) {
        (Int(_) | Uint(_), Int(_) | Uint(_)) => Ok(left.to_integer().cmp(&right.to_integer())),
        (Bool(left), Bool(right)) => Ok(left.cmp(&right)),
        (Value::String(left), Value::String(right)) => {
            fuel.charge_bytes(left.len().min(right.len()))?;
            Ok(left.cmp(right))
        }
        (Bytes(left), Bytes(right)) => {
            fuel.charge_bytes(left.len().min(right.len()))?;
            Ok(left.cmp(right))
        }
        _ => match (to_double(left), to_double(right)) {
            (Some(left), Some(right)) => Ok(left.partial_cmp(&right).ok_or("NaN has no order")?),
            _ => {
                Err(format!("{} and {} have no order", left.type_name(), right.type_name()).into())
            }
        },
    }
}

pub fn to_double(number: Value) -> Option<f64> {
    match number {
        Int(value) => Some(value as f64),
        Uint(value) => Some(value as f64),
        Double(value) => Some(value),
        _ => None,
    }
}

/// `1.5e7` as Go writes it: `1.5e+07`.
pub fn with_go_exponent(scientific: &str) -> String {
    let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    format!("{digits}e{exponent:+03}")
}
