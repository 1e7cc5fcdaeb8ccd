//! `int(…)`, `string(…)` and the other conversions. They read and write text as Go does.

use super::numbers;
use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use crate::value::Value::{self, Bool, Bytes, Double, Int, Uint};

const OUT_OF_RANGE: &str = "the number is out of range";

/// Returns `None` if there is no such conversion.
pub fn convert<'a>(value: Value<'a>, target: &str, fuel: &Fuel) -> EvalResult<Option<Value<'a>>> {
    if value.type_name() == target {
        return Ok(Some(value));
    }
    fuel.charge_elements(8)?;
    let result = match (value, target) {
        (Value::String(text), _) => {
            fuel.charge_bytes(2 * text.len())?;
            parse(text, target, fuel)?.ok_or_else(|| parse_error(text, target))?
        }
        (Uint(value), "int") => Int(value.try_into().map_err(|_| OUT_OF_RANGE)?),
        (Int(value), "uint") => Uint(value.try_into().map_err(|_| OUT_OF_RANGE)?),
        (Double(value), "int") if value.abs() < i64::MAX as f64 => Int(value as i64),
        (Double(value), "uint") if (0.0..u64::MAX as f64).contains(&value) => Uint(value as u64),
        (Double(_), "int" | "uint") => return Err(OUT_OF_RANGE.into()),
        (_, "double") => return Ok(numbers::to_double(value).map(Double)),
        (Bool(value), "string") => Value::String(if value { "true" } else { "false" }),
        (Int(value), "string") => Value::String(value.to_string().leak()),
        (Uint(value), "string") => Value::String(value.to_string().leak()),
        (Double(value), "string") => {
            fuel.charge_elements(2000)?;
            Value::String(double_to_string(value).leak())
        }
        (Bytes(bytes), "string") => {
            fuel.charge_bytes(bytes.len())?;
            Value::String(str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8")?)
        }
        _ => return Ok(None),
    };
    Ok(Some(result))
}

fn parse<'a>(text: &'a str, target: &str, fuel: &Fuel) -> EvalResult<Option<Value<'a>>> {
    let value = match (target, text) {
        ("bytes", _) => Some(Bytes(text.as_bytes())),
        ("bool", "1" | "t" | "T" | "true" | "True" | "TRUE") => Some(Bool(true)),
        ("bool", "0" | "f" | "F" | "false" | "False" | "FALSE") => Some(Bool(false)),
        ("int", _) => text.parse().ok().map(Int),
        ("uint", _) if !text.starts_with('+') => text.parse().ok().map(Uint),
        ("double", _) => {
            // Many digits can take a slow path, which reads 768 of them at most.
            fuel.charge_elements(100 * text.len().min(768))?;
            let has_digits = text.bytes().any(|byte| byte.is_ascii_digit());
            match text.parse::<f64>() {
                Ok(number) if number.is_infinite() && has_digits => None,
                parsed => parsed.ok().map(Double),
            }
        }
        _ => None,
    };
    Ok(value)
}

fn parse_error(text: &str, target: &str) -> EvalError {
    format!("{:?} is no {target}", abridged(text)).into()
}

/// Go's `%g`.
fn double_to_string(value: f64) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    if value.is_nan() || value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
        return value.to_string();
    }
    numbers::with_go_exponent(&format!("{value:e}"))
}
