//! Text with `${…}` in it.
//!
//! What is filled in is never expanded again, and a part that comes out empty is an error. For
//! example, `ci-${namespace.labels['team']}` gives `ci-web`, and never `ci-`.

use super::reference::Reference;
use super::variables::Variables;
use sakeeper_cel::{EvalError, EvalResult, Expression, Fuel, Value, closing_brace};
use sakeeper_guest::Template;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt::{self, Write};
use std::str::FromStr;

/// Text, in which each ${…} is a CEL expression.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Text {
    #[cfg_attr(test, schemars(with = "String"))]
    pub parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
pub enum Part {
    Literal(String),
    /// A name or a quoted key, such as `${namespace.labels['team']}`. Its errors need no position.
    Reference(Reference),
    /// Any other `${…}`.
    Expression(Expression),
}

impl Text {
    pub fn render<'a>(&'a self, variables: &Variables<'a>, fuel: &Fuel) -> EvalResult<String> {
        let mut text = String::new();
        for part in &self.parts {
            let value = match part {
                Part::Literal(literal) => Value::String(literal),
                Part::Reference(reference) => Value::String(reference.read(variables)?),
                Part::Expression(expression) => expression.evaluate(variables, fuel)?,
            };
            match value {
                Value::String("") => return Err(part.result_error(part.empty_error())),
                Value::String(piece) => {
                    fuel.charge_copy(piece.len())?;
                    text.push_str(piece);
                }
                Value::Bool(value) => append(&mut text, value),
                Value::Int(value) => append(&mut text, value),
                Value::Uint(value) => append(&mut text, value),
                Value::Double(value) => append(&mut text, value),
                other => return Err(part.result_error(other.type_error("text"))),
            }
        }
        Ok(text)
    }

    /// The text with a placeholder for all that may vary. A namespace's own name does not.
    pub fn with_placeholder(&self, namespace_name: &str, placeholder: &str) -> String {
        let mut text = String::new();
        for part in &self.parts {
            let piece = match part {
                Part::Literal(literal) => literal,
                Part::Reference(Reference::NamespaceName) => namespace_name,
                _ => placeholder,
            };
            text.push_str(piece);
        }
        text
    }

    pub fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Literal(_)))
    }

    /// The text, if it has no `${` in it.
    pub fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Literal(literal)] => Some(literal),
            _ => None,
        }
    }
}

fn append(text: &mut String, value: impl fmt::Display) {
    // Writing to a String cannot fail.
    let _ = write!(text, "{value}");
}

impl Part {
    /// Parses the `${…}` that has its `$` at `open` and its `}` at `close`.
    fn parse(source: &str, open: usize, close: usize) -> Self {
        let inside = &source[open + "${".len()..close];
        let code = inside.trim();
        let code_start = close - inside.trim_start().len();
        let expression = Expression::parse_within(source, code_start..code_start + code.len());
        // The guest library's templates take exactly the names and quoted keys.
        if source[open..=close].parse::<Template>().is_ok()
            && let Some(path) = expression.as_path()
            && let Some(reference) = Reference::from_path(&path)
        {
            return Self::Reference(reference);
        }
        Self::Expression(expression)
    }

    fn empty_error(&self) -> EvalError {
        match self {
            Self::Reference(reference) => reference.empty_error(),
            _ => format!("{self} is empty").into(),
        }
    }

    /// Completes an error about this part's value. An empty reference counts as a missing input,
    /// not as an invalid result.
    fn result_error(&self, mut error: EvalError) -> EvalError {
        if let Self::Expression(expression) = self {
            error.position = Some(expression.position());
            error.is_invalid_result = true;
        }
        error
    }
}

impl FromStr for Text {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut start = 0;
        while let Some(literal_length) = source[start..].find("${") {
            let open = start + literal_length;
            let literal = &source[start..open];
            let inside = open + "${".len();
            // `$${` is a literal `${`.
            if literal.ends_with('$') {
                parts.push(Part::Literal(format!("{literal}{{")));
                start = inside;
                continue;
            }
            if !literal.is_empty() {
                parts.push(Part::Literal(literal.to_owned()));
            }
            let Some(code_length) = find_closing_brace(&source[inside..]) else {
                return Err(format!(
                    "{source:?} has a ${{ that is never closed; write $${{ for a literal one"
                ));
            };
            let close = inside + code_length;
            parts.push(Part::parse(source, open, close));
            start = close + 1;
        }
        if start < source.len() {
            parts.push(Part::Literal(source[start..].to_owned()));
        }
        Ok(Self { parts })
    }
}

/// An unclosed quote hides the brace. Then the last one is taken, so that the parser reports the
/// quote.
fn find_closing_brace(code: &str) -> Option<usize> {
    closing_brace(code).or_else(|| code.rfind('}'))
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Literal(literal) => f.write_str(&literal.replace("${", "$${")),
            Self::Reference(reference) => write!(f, "${{{reference}}}"),
            Self::Expression(expression) => write!(f, "${{{}}}", expression.source()),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for part in &self.parts {
            part.fmt(f)?;
        }
        Ok(())
    }
}

// A binary format holds the parsed parts, so that no evaluation parses anything.
impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let source = String::deserialize(deserializer)?;
            source.parse().map_err(D::Error::custom)
        } else {
            let parts = Vec::deserialize(deserializer)?;
            Ok(Self { parts })
        }
    }
}
