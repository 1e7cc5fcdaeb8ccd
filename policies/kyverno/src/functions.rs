//! The functions that Kyverno adds to JMESPath, with the meanings that they have in Go.

use crate::json::{into_jmespath, into_text};
use base64::prelude::*;
use jmespath::Rcvar;
use regex_lite::{NoExpand, Regex};
use sakeeper_guest::v2::Glob;
use serde_json::{Value, json};

/// A longer text fails its rule. It could otherwise use up the fuel of the whole call.
const MAX_TEXT_BYTES: usize = 32 * 1024;

pub const FUNCTIONS: &[Function] = &[
    Function::new("base64_decode", &[Type::Text], base64_decode),
    Function::new("base64_encode", &[Type::Text], base64_encode),
    Function::new("compare", &[Type::Text, Type::Text], compare),
    Function::new("equal_fold", &[Type::Text, Type::Text], equal_fold),
    Function::new("items", &[Type::Map, Type::Text, Type::Text], items),
    Function::new("label_match", &[Type::Map, Type::Map], label_match),
    Function::new("lookup", &[Type::Any, Type::Any], lookup),
    Function::new("object_from_lists", &[Type::List, Type::List], object_from_lists),
    Function::new("parse_json", &[Type::Text], parse_json),
    Function::new("pattern_match", &[Type::Text, Type::Any], pattern_match),
    Function::new("regex_match", &[Type::Text, Type::Any], regex_match),
    Function::new("regex_replace_all", &[Type::Text, Type::Any, Type::Any], regex_replace_all),
    Function::new(
        "regex_replace_all_literal",
        &[Type::Text, Type::Any, Type::Any],
        regex_replace_all_literal,
    ),
    Function::new("replace", &[Type::Text, Type::Text, Type::Text, Type::Number], replace),
    Function::new("replace_all", &[Type::Text, Type::Text, Type::Text], replace_all),
    Function::new("split", &[Type::Text, Type::Text], split),
    Function::new("to_boolean", &[Type::Text], to_boolean),
    Function::new("to_lower", &[Type::Text], to_lower),
    Function::new("to_upper", &[Type::Text], to_upper),
    Function::new("trim", &[Type::Text, Type::Text], trim),
    Function::new("trim_prefix", &[Type::Text, Type::Text], trim_prefix),
    Function::new("truncate", &[Type::Text, Type::Number], truncate),
];

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [Type],
    body: Body,
}

type Body = fn(&Arguments) -> Result<Value, String>;

impl Function {
    const fn new(name: &'static str, parameters: &'static [Type], body: Body) -> Self {
        Self { name, parameters, body }
    }

    pub fn call(&self, arguments: &[Rcvar]) -> Result<Rcvar, String> {
        let arguments = Arguments::check(arguments, self.parameters)?;
        let result = (self.body)(&arguments)?;
        into_jmespath(result)
    }
}

pub enum Type {
    Text,
    Number,
    List,
    Map,
    /// Anything but null.
    Any,
}

impl Type {
    fn accepts(&self, value: &Value) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Number => value.is_number(),
            Self::List => value.is_array(),
            Self::Map => value.is_object(),
            Self::Any => !value.is_null(),
        }
    }
}

/// The arguments of one call, whose types have been checked.
struct Arguments {
    values: Vec<Value>,
}

impl Arguments {
    fn check(arguments: &[Rcvar], parameters: &[Type]) -> Result<Self, String> {
        let mut values = Vec::new();
        for (argument, expected) in arguments.iter().zip(parameters) {
            let position = values.len() + 1;
            let value = serde_json::to_value(&**argument).map_err(|error| error.to_string())?;
            if value.as_str().is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
                return Err(format!("argument {position} is over 32 KiB"));
            }
            if !expected.accepts(&value) {
                let actual = argument.get_type();
                return Err(format!("argument {position} is of the wrong type, {actual}"));
            }
            values.push(value);
        }
        Ok(Self { values })
    }

    fn value(&self, index: usize) -> &Value {
        self.values.get(index).unwrap_or(&Value::Null)
    }

    fn text(&self, index: usize) -> String {
        into_text(self.value(index).clone())
    }

    fn number(&self, index: usize) -> f64 {
        self.value(index).as_f64().unwrap_or_default()
    }

    fn list(&self, index: usize) -> &[Value] {
        match self.value(index) {
            Value::Array(items) => items,
            _ => &[],
        }
    }

    fn map(&self, index: usize) -> impl Iterator<Item = (&String, &Value)> {
        self.value(index).as_object().into_iter().flatten()
    }
}

pub fn compile_regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|why| format!("the pattern {pattern:?} is not supported: {why}"))
}

fn base64_decode(arguments: &Arguments) -> Result<Value, String> {
    let bytes = BASE64_STANDARD.decode(arguments.text(0)).map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn base64_encode(arguments: &Arguments) -> Result<Value, String> {
    Ok(BASE64_STANDARD.encode(arguments.text(0)).into())
}

/// Gives -1, 0 or 1.
fn compare(arguments: &Arguments) -> Result<Value, String> {
    let ordering = arguments.text(0).cmp(&arguments.text(1));
    Ok(Value::from(ordering as i8))
}

fn equal_fold(arguments: &Arguments) -> Result<Value, String> {
    let left = arguments.text(0).to_lowercase();
    let right = arguments.text(1).to_lowercase();
    Ok(Value::Bool(left == right))
}

/// `items({a: 1}, 'k', 'v')` is `[{k: 'a', v: 1}]`.
fn items(arguments: &Arguments) -> Result<Value, String> {
    let key_field = arguments.text(1);
    let value_field = arguments.text(2);
    Ok(arguments.map(0).map(|(key, value)| json!({&key_field: key, &value_field: value})).collect())
}

/// Whether the second map has every entry of the first.
fn label_match(arguments: &Arguments) -> Result<Value, String> {
    let labels = arguments.value(1);
    let has_all = arguments.map(0).all(|(key, value)| labels.get(key) == Some(value));
    Ok(Value::Bool(has_all))
}

/// Takes an index into a list, or a key of a map.
fn lookup(arguments: &Arguments) -> Result<Value, String> {
    let collection = arguments.value(0);
    let found = match arguments.value(1).as_f64() {
        Some(index) if index >= 0.0 => &collection[index as usize],
        _ => &collection[arguments.text(1)],
    };
    Ok(found.clone())
}

/// A key that has no value gets null.
fn object_from_lists(arguments: &Arguments) -> Result<Value, String> {
    let keys = arguments.list(0).iter().cloned().map(into_text);
    let values = arguments.list(1).iter().cloned().chain(std::iter::repeat(Value::Null));
    Ok(keys.zip(values).collect())
}

fn parse_json(arguments: &Arguments) -> Result<Value, String> {
    serde_json::from_str(&arguments.text(0)).map_err(|error| error.to_string())
}

fn pattern_match(arguments: &Arguments) -> Result<Value, String> {
    let glob = Glob::new(arguments.text(0));
    Ok(glob.matches(&arguments.text(1)).into())
}

fn regex_match(arguments: &Arguments) -> Result<Value, String> {
    let regex = compile_regex(&arguments.text(0))?;
    Ok(regex.is_match(&arguments.text(1)).into())
}

fn regex_replace_all(arguments: &Arguments) -> Result<Value, String> {
    let regex = compile_regex(&arguments.text(0))?;
    let text = arguments.text(1);
    let replacement = arguments.text(2);
    Ok(regex.replace_all(&text, &replacement).into())
}

/// A `$1` in the replacement stays as it is.
fn regex_replace_all_literal(arguments: &Arguments) -> Result<Value, String> {
    let regex = compile_regex(&arguments.text(0))?;
    let text = arguments.text(1);
    let replacement = arguments.text(2);
    Ok(regex.replace_all(&text, NoExpand(&replacement)).into())
}

/// A negative count replaces all.
fn replace(arguments: &Arguments) -> Result<Value, String> {
    let count = arguments.number(3);
    if count < 0.0 {
        return replace_all(arguments);
    }
    let old = arguments.text(1);
    let new = arguments.text(2);
    Ok(arguments.text(0).replacen(&old, &new, count as usize).into())
}

fn replace_all(arguments: &Arguments) -> Result<Value, String> {
    let old = arguments.text(1);
    let new = arguments.text(2);
    Ok(arguments.text(0).replace(&old, &new).into())
}

/// An empty separator splits into characters.
fn split(arguments: &Arguments) -> Result<Value, String> {
    let text = arguments.text(0);
    let separator = arguments.text(1);
    if separator.is_empty() {
        return Ok(text.chars().map(String::from).collect());
    }
    Ok(text.split(&separator).collect())
}

fn to_boolean(arguments: &Arguments) -> Result<Value, String> {
    let text = arguments.text(0).to_lowercase();
    text.parse::<bool>().map(Value::Bool).map_err(|error| error.to_string())
}

fn to_lower(arguments: &Arguments) -> Result<Value, String> {
    Ok(arguments.text(0).to_lowercase().into())
}

fn to_upper(arguments: &Arguments) -> Result<Value, String> {
    Ok(arguments.text(0).to_uppercase().into())
}

/// The second argument is a set of characters to take off both ends.
fn trim(arguments: &Arguments) -> Result<Value, String> {
    let text = arguments.text(0);
    let unwanted = arguments.text(1);
    Ok(text.trim_matches(|character| unwanted.contains(character)).into())
}

fn trim_prefix(arguments: &Arguments) -> Result<Value, String> {
    let text = arguments.text(0);
    let prefix = arguments.text(1);
    Ok(text.strip_prefix(&prefix).unwrap_or(&text).into())
}

/// The length is in characters.
fn truncate(arguments: &Arguments) -> Result<Value, String> {
    let length = arguments.number(1) as usize;
    let truncated: String = arguments.text(0).chars().take(length).collect();
    Ok(truncated.into())
}
