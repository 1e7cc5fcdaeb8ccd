//! The functions that Kyverno adds to JMESPath, with Go's meanings.

use crate::Outcome;
use crate::scope::{as_text, variable};
use base64::prelude::*;
use jmespath::ast::Ast;
use jmespath::{Context, ErrorReason, JmespathError, Rcvar, Runtime};
use regex_lite::{NoExpand, Regex};
use sakeeper_guest::v2::Glob;
use serde_json::{Value, json};
use std::sync::LazyLock;

/// A longer text is a problem for its rule, where it could otherwise use up the whole call's fuel.
const LONGEST_TEXT: usize = 32 << 10;

/// Each with its arguments: text, number, list, map, or `?` for any type.
const FUNCTIONS: [(&str, &str); 22] = [
    ("base64_decode", "t"),
    ("base64_encode", "t"),
    ("compare", "tt"),
    ("equal_fold", "tt"),
    ("items", "mtt"),
    ("label_match", "mm"),
    ("lookup", "??"),
    ("object_from_lists", "ll"),
    ("parse_json", "t"),
    ("pattern_match", "t?"),
    ("regex_match", "t?"),
    ("regex_replace_all", "t??"),
    ("regex_replace_all_literal", "t??"),
    ("replace", "tttn"),
    ("replace_all", "ttt"),
    ("split", "tt"),
    ("to_boolean", "t"),
    ("to_lower", "t"),
    ("to_upper", "t"),
    ("trim", "tt"),
    ("trim_prefix", "tt"),
    ("truncate", "tn"),
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    for (name, types) in FUNCTIONS {
        let function = move |arguments: &[Rcvar], _: &mut Context| {
            let result =
                checked(arguments, types).and_then(|all| call(name, &all)).and_then(variable);
            result.map_err(|why| {
                JmespathError::new("", 0, ErrorReason::Parse(format!("{name}(): {why}")))
            })
        };
        runtime.register_function(name, Box::new(function));
    }
    runtime
});

pub fn interpret(data: &Rcvar, ast: &Ast) -> Outcome<Rcvar> {
    jmespath::interpret(data, ast, &mut Context::new("", &RUNTIME)).map_err(|error| {
        match error.reason {
            ErrorReason::Parse(why) => why,
            ErrorReason::Runtime(why) => why.to_string(),
        }
    })
}

/// Refuses a call that could never work.
pub fn check(name: &str, arguments: &[Ast]) -> Outcome<()> {
    RUNTIME.get_function(name).ok_or(format!("the function {name} is not supported"))?;
    match (FUNCTIONS.iter().find(|(known, _)| *known == name), arguments) {
        (Some((_, types)), _) if types.len() != arguments.len() => {
            Err(format!("{name}() takes {} arguments", types.len()))
        }
        (_, [Ast::Literal { value, .. }, ..]) if name.starts_with("regex_") => {
            value.as_string().map_or(Ok(()), |it| regex(it).map(drop))
        }
        _ => Ok(()),
    }
}

fn regex(pattern: &str) -> Outcome<Regex> {
    Regex::new(pattern).map_err(|why| format!("the pattern {pattern:?} is not supported: {why}"))
}

fn checked(arguments: &[Rcvar], types: &str) -> Outcome<Vec<Value>> {
    let one = |(index, (argument, wanted)): (usize, (&Rcvar, char))| {
        let value = serde_json::to_value(&**argument).map_err(|why| why.to_string())?;
        match (&value, wanted) {
            (Value::String(text), _) if text.len() > LONGEST_TEXT => {
                Err(format!("argument {} is over 32 KiB", index + 1))
            }
            (Value::String(_), 't')
            | (Value::Number(_), 'n')
            | (Value::Array(_), 'l')
            | (Value::Object(_), 'm') => Ok(value),
            (other, '?') if !other.is_null() => Ok(value),
            _ => {
                Err(format!("argument {} is of the wrong type, {}", index + 1, argument.get_type()))
            }
        }
    };
    arguments.iter().zip(types.chars()).enumerate().map(one).collect()
}

fn call(name: &str, all: &[Value]) -> Outcome<Value> {
    let argument = |index| all.get(index).unwrap_or(&Value::Null);
    let [a, b, c] = &[0, 1, 2].map(|index| as_text(argument(index).clone()));
    let number = |index| argument(index).as_f64().unwrap_or_default();
    let (list, map) = (
        |index| argument(index).as_array().into_iter().flatten(),
        argument(0).as_object().into_iter().flatten(),
    );
    Ok(match name {
        "base64_decode" => {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(a).map_err(|why| why.to_string())?)
                .into()
        }
        "base64_encode" => BASE64_STANDARD.encode(a).into(),
        "compare" => (a.cmp(b) as i8).into(),
        "equal_fold" => (a.to_lowercase() == b.to_lowercase()).into(),
        "items" => map.map(|(key, value)| json!({b: key, c: value})).collect(),
        "label_match" => {
            map.into_iter().all(|(key, value)| argument(1).get(key) == Some(value)).into()
        }
        "lookup" if argument(1).is_number() && number(1) >= 0.0 => {
            argument(0)[number(1) as usize].clone()
        }
        "lookup" => argument(0)[b].clone(),
        "object_from_lists" => {
            let values = list(1).cloned().chain(std::iter::repeat(Value::Null));
            list(0).cloned().map(as_text).zip(values).collect()
        }
        "parse_json" => serde_json::from_str(a).map_err(|why| why.to_string())?,
        "pattern_match" => Glob::new(a).matches(b).into(),
        "regex_match" => regex(a)?.is_match(b).into(),
        "regex_replace_all" => regex(a)?.replace_all(b, c).into(),
        "regex_replace_all_literal" => regex(a)?.replace_all(b, NoExpand(c)).into(),
        "replace" if number(3) >= 0.0 => a.replacen(b, c, number(3) as usize).into(),
        "replace" | "replace_all" => a.replace(b, c).into(),
        "split" if b.is_empty() => a.chars().map(String::from).collect(),
        "split" => a.split(b).collect(),
        "to_boolean" => a.to_lowercase().parse::<bool>().map_err(|why| why.to_string())?.into(),
        "to_lower" => a.to_lowercase().into(),
        "to_upper" => a.to_uppercase().into(),
        "trim" => a.trim_matches(|it| b.contains(it)).into(),
        "trim_prefix" => a.strip_prefix(b).unwrap_or(a).into(),
        "truncate" => String::from_iter(a.chars().take(number(1) as usize)).into(),
        _ => return Err("it is not supported".to_owned()),
    })
}
