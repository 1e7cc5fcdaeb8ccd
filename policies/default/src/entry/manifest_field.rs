//! A top-level field of a manifest, such as `spec`, with `${…}` in any of its strings.
//!
//! It is turned into JSON text when the settings load, so that a namespace pays only for the
//! strings that vary. For example, `{a: 1, b: "${item}"}` is the text `{"a":1,"b":`, then the
//! value of `item`, then the text `}`.

use super::fields::accept_any;
use crate::error::{FieldError, FieldResult};
use crate::expression::{Part, Text};
use crate::reader::{FieldReader, Mode};
use sakeeper_cel::{EvalError, EvalResult, Expression, Fuel};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io;

const ESCAPE_ADVICE: &str = "write $${ for a literal ${";
/// The keys that a tenant chose could otherwise take the place of those beside them.
const NO_EXPRESSION_IN_KEY: &str =
    "a key cannot hold ${…}; give the whole map as one ${…}, or write $${ for a literal ${";

#[derive(Serialize, Deserialize)]
pub struct ManifestField {
    pub name: String,
    pieces: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
enum Piece {
    Json(String),
    /// A string that has a `${…}` in it.
    Computed {
        path: String,
        text: Text,
    },
    /// Refused when the settings are validated, where the message can name the rule.
    Invalid {
        path: String,
        message: String,
    },
}

impl ManifestField {
    pub fn parse(name: &str, value: &Value) -> Self {
        let mut field = Self { name: name.to_owned(), pieces: Vec::new() };
        if name.contains("${") {
            field.add_invalid(name, NO_EXPRESSION_IN_KEY.to_owned());
        }
        field.add_value(name, value);
        field
    }

    pub fn read_json<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        let mut json = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Json(constant) => {
                    if let Mode::Evaluate(fuel) = reader.mode {
                        fuel.charge_copy(constant.len())
                            .map_err(|error| FieldError::new(&self.name, error))?;
                    }
                    json.push_str(constant);
                }
                Piece::Computed { path, text } => json.push_str(&read_text(path, text, reader)?),
                Piece::Invalid { path, message } => return Err(FieldError::new(path, message)),
            }
        }
        Ok(json)
    }

    fn add_value(&mut self, path: &str, value: &Value) {
        match value {
            Value::String(source) => match source.parse::<Text>() {
                Ok(text) if text.is_literal() => self.add_literal(&text),
                Ok(text) => self.pieces.push(Piece::Computed { path: path.to_owned(), text }),
                Err(message) => self.add_invalid(path, message),
            },
            Value::Array(elements) => {
                self.add_json("[");
                for (index, element) in elements.iter().enumerate() {
                    if index > 0 {
                        self.add_json(",");
                    }
                    self.add_value(&format!("{path}[{index}]"), element);
                }
                self.add_json("]");
            }
            Value::Object(entries) => {
                self.add_json("{");
                for (index, (key, entry)) in entries.iter().enumerate() {
                    if index > 0 {
                        self.add_json(",");
                    }
                    let path = format!("{path}.{key}");
                    self.add_key(&path, key);
                    self.add_json(":");
                    self.add_value(&path, entry);
                }
                self.add_json("}");
            }
            scalar => self.add_json(&scalar.to_string()),
        }
    }

    fn add_key(&mut self, path: &str, key: &str) {
        match key.parse::<Text>() {
            Ok(text) if text.is_literal() => self.add_literal(&text),
            _ => self.add_invalid(path, NO_EXPRESSION_IN_KEY.to_owned()),
        }
    }

    fn add_literal(&mut self, text: &Text) {
        let unescaped = text.with_placeholder("", "");
        self.add_json(&Value::String(unescaped).to_string());
    }

    fn add_json(&mut self, json: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Json(last)) => last.push_str(json),
            _ => self.pieces.push(Piece::Json(json.to_owned())),
        }
    }

    fn add_invalid(&mut self, path: &str, message: String) {
        self.pieces.push(Piece::Invalid { path: path.to_owned(), message });
    }
}

/// The JSON for a string that has a `${…}` in it.
fn read_text<'a>(path: &str, text: &'a Text, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
    if let Mode::Validate(_) = reader.mode {
        refuse_shell_variables(text).map_err(|error| FieldError::new(path, error))?;
    }
    let value = match text.parts.as_slice() {
        [Part::Expression(expression)] => reader.value(path, expression)?,
        _ => Value::String(reader.text(path, text, accept_any)?),
    };
    match reader.mode {
        Mode::Evaluate(fuel) => to_json(&value, fuel).map_err(|error| FieldError::new(path, error)),
        _ => Ok(value.to_string()),
    }
}

/// A script's `${HOME}` or `${PORT:-80}` would get a puzzling error, and its `${1}` none at all.
fn refuse_shell_variables(text: &Text) -> EvalResult<()> {
    for part in &text.parts {
        let Part::Expression(expression) = part else { continue };
        let is_argument = text.parts.len() > 1 && expression.source().parse::<u8>().is_ok();
        if is_argument || is_foreign(expression) {
            let message = format!("{part} is not an expression of the policy; {ESCAPE_ADVICE}");
            return Err(EvalError::from(message).at(expression.position()));
        }
    }
    Ok(())
}

/// Whether it mentions none of our variables, and is no constant either.
fn is_foreign(expression: &Expression) -> bool {
    let source = expression.source();
    let has_variable = ["namespace", "item", "account"].iter().any(|name| source.contains(name));
    !has_variable && expression.check(&[]).is_err()
}

/// Escaping can make a tenant's text six times as long, so it is charged as it is written.
fn to_json(value: &Value, fuel: &Fuel) -> EvalResult<String> {
    let mut writer = MeteredWriter { fuel, bytes: Vec::new() };
    serde_json::to_writer(&mut writer, value).map_err(|error| error.to_string())?;
    String::from_utf8(writer.bytes).map_err(|error| error.to_string().into())
}

struct MeteredWriter<'a> {
    fuel: &'a Fuel,
    bytes: Vec<u8>,
}

impl io::Write for MeteredWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.fuel.charge_bytes(5 + bytes.len()).map_err(|error| io::Error::other(error.message))?;
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
