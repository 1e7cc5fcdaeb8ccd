//! `text.format(list)`, as the CEL specification has it.
//!
//! Each clause takes the next element. For example, `'%s-%d'.format(['web', 2])` is `web-2`.

use super::numbers;
use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::value::Value::{self, Bool, Bytes, Double, Int, Uint};

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

pub enum Piece<'a> {
    Literal(&'a str),
    /// `%f` or `%.2f`, where the verb is `f`.
    Clause {
        verb: char,
        precision: usize,
    },
}

pub fn parse(template: &str) -> EvalResult<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    let mut rest = template;
    while let Some((literal, mut clause)) = rest.split_once('%') {
        pieces.push(Piece::Literal(literal));
        if let Some(after) = clause.strip_prefix('%') {
            pieces.push(Piece::Literal("%"));
            rest = after;
            continue;
        }
        let mut precision = DEFAULT_PRECISION;
        if let Some(digits) = clause.strip_prefix('.') {
            clause = digits.trim_start_matches(|digit: char| digit.is_ascii_digit());
            precision = match digits[..digits.len() - clause.len()].parse() {
                Ok(precision) if precision <= MAX_PRECISION => precision,
                _ => return Err(format!("a precision is 0 to {MAX_PRECISION}").into()),
            };
        }
        let Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'x' | 'X' | 'o')) = clause.chars().next()
        else {
            return Err("a % must start one of %s, %d, %f, %e, %b, %x, %X, %o and %%".into());
        };
        pieces.push(Piece::Clause { verb, precision });
        rest = &clause[1..];
    }
    pieces.push(Piece::Literal(rest));
    Ok(pieces)
}

pub fn format<'a>(template: &str, list: &[Value], fuel: &Fuel) -> EvalResult<Value<'a>> {
    fuel.charge_bytes(50 + 12 * template.len())?;
    let mut elements = list.iter();
    let mut text = String::new();
    for piece in parse(template)? {
        match piece {
            Piece::Literal(literal) => text.push_str(literal),
            Piece::Clause { verb, precision } => {
                let element = elements.next().ok_or("the format has more clauses than values")?;
                text.push_str(&clause(verb, precision, *element, fuel)?);
            }
        }
    }
    Ok(Value::String(text.leak()))
}

fn clause(verb: char, precision: usize, value: Value, fuel: &Fuel) -> EvalResult<String> {
    // A double may be written with 400 digits.
    let is_double = matches!(value, Double(_)) || matches!(verb, 'f' | 'e');
    fuel.charge_elements(if is_double { 4000 } else { 30 })?;
    let text = match (verb, value) {
        ('s' | 'd' | 'f' | 'e', Double(number)) if !number.is_finite() => {
            number.to_string().replace("inf", "Infinity")
        }
        ('s' | 'd', Int(number)) => number.to_string(),
        ('s' | 'd', Uint(number)) => number.to_string(),
        ('s' | 'd', Double(number)) => number.to_string(),
        ('s', _) => plain_text(value, fuel)?,
        ('f', _) if let Some(number) = numbers::to_double(value) => format!("{number:.precision$}"),
        ('e', _) if let Some(number) = numbers::to_double(value) => {
            numbers::with_go_exponent(&format!("{number:.precision$e}"))
        }
        ('b', Bool(value)) => u8::from(value).to_string(),
        ('b' | 'o' | 'x' | 'X', Uint(number)) => in_base(verb, number),
        ('b' | 'o' | 'x' | 'X', Int(number)) => {
            let sign = if number < 0 { "-" } else { "" };
            [sign, &in_base(verb, number.unsigned_abs())].concat()
        }
        ('x' | 'X', Value::String(text)) => hexadecimal(text.as_bytes(), fuel)?,
        ('x' | 'X', Bytes(bytes)) => hexadecimal(bytes, fuel)?,
        _ => return Err(value.type_error(&format!("a value for %{verb}"))),
    };
    fuel.charge_bytes(2 * text.len())?;
    Ok(if verb == 'X' { text.to_ascii_uppercase() } else { text })
}

/// `%s` of what is no number.
fn plain_text(value: Value, fuel: &Fuel) -> EvalResult<String> {
    match value {
        Value::Null => Ok("null".to_owned()),
        Bool(value) => Ok(value.to_string()),
        Value::String(text) | Value::Type(text) => {
            fuel.charge_copy(text.len())?;
            Ok(text.to_owned())
        }
        Bytes(bytes) => {
            fuel.charge_bytes(3 * bytes.len())?;
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
        Value::List(list) => {
            let mut texts = Vec::new();
            for &element in list {
                texts.push(clause('s', 0, element, fuel)?);
            }
            Ok(format!("[{}]", texts.join(", ")))
        }
        Value::Map(_) => {
            let mut texts: Vec<(String, String)> = Vec::new();
            for &(key, value) in value.entries(fuel)? {
                let key = clause('s', 0, key, fuel)?;
                // The entries are written in the order of their keys.
                fuel.charge_bytes(texts.len() + 20 * key.len())?;
                let place = texts.partition_point(|(other, _)| *other < key);
                texts.insert(place, (key, clause('s', 0, value, fuel)?));
            }
            let texts: Vec<String> =
                texts.iter().map(|(key, value)| format!("{key}: {value}")).collect();
            Ok(format!("{{{}}}", texts.join(", ")))
        }
        _ => Err(value.type_error("a value for %s")),
    }
}

fn in_base(verb: char, number: u64) -> String {
    match verb {
        'b' => format!("{number:b}"),
        'o' => format!("{number:o}"),
        _ => format!("{number:x}"),
    }
}

fn hexadecimal(bytes: &[u8], fuel: &Fuel) -> EvalResult<String> {
    fuel.charge_elements(6 * bytes.len())?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
