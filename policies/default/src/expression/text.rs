//! Text with `${…}` in it.

use super::tree::{Node, Op, Owner};
use super::{Outcome, Value, Variables, parse};
use crate::fuel::Fuel;
use sakeeper_guest::Template;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt::{self, Write};

/// Text, in which each ${…} is a CEL expression.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Text(#[cfg_attr(test, schemars(with = "String"))] pub Vec<Part>);

#[derive(Serialize, Deserialize)]
pub enum Part {
    Literal(String),
    /// A name or a quoted key, whose failures need no position.
    Plain(Op),
    /// With its source.
    Expression(Node, String),
}

impl Text {
    fn parse(source: &str) -> Result<Self, String> {
        let (mut parts, mut start) = (Vec::new(), 0);
        while let Some(length) = source[start..].find("${") {
            let (before, inside) = (&source[start..start + length], start + length + 2);
            if before.ends_with('$') {
                parts.push(Part::Literal(format!("{before}{{")));
                start = inside;
                continue;
            }
            parts.extend((!before.is_empty()).then(|| Part::Literal(before.to_owned())));
            // An unclosed quote hides the brace, and is better reported by the parser.
            let length = parse::closing_brace(&source[inside..]).or(source[inside..].rfind('}'));
            let end = inside
                + length.ok_or_else(|| {
                    format!(
                        "{source:?} has a ${{ that is never closed; write $${{ for a literal one"
                    )
                })?;
            let code = source[inside..end].trim();
            let first = end - source[inside..end].trim_start().len();
            let node = parse::parse(source, first..first + code.len());
            let is_plain = source[inside - 2..=end].parse::<Template>().is_ok();
            parts.push(if is_plain {
                Part::Plain(node.op)
            } else {
                Part::Expression(node, code.into())
            });
            start = end + 1;
        }
        parts.extend((start < source.len()).then(|| Part::Literal(source[start..].to_owned())));
        Ok(Self(parts))
    }

    /// What is filled in is never expanded again, and a part that comes out empty is an error.
    pub fn render<'a>(&'a self, variables: &Variables<'a>, fuel: &Fuel) -> Outcome<String> {
        let mut text = String::new();
        for part in &self.0 {
            let (value, at) = match part {
                Part::Literal(literal) => (Value::Text(literal), None),
                Part::Plain(op) => (variables.read(op)?, None),
                Part::Expression(node, _) => (variables.evaluate(node, fuel)?, Some(node.at)),
            };
            let failure = match (value, part) {
                (Value::Text(""), Part::Plain(Op::Key(source, key))) => {
                    let owner = variables.title(source.owner());
                    format!("{owner}'s {} {key:?} is empty", source.noun()).into()
                }
                (Value::Text(""), _) => format!("{part} is empty").into(),
                (Value::Text(more), _) => {
                    fuel.for_copy(more.len())?;
                    text.push_str(more);
                    continue;
                }
                (Value::Bool(value), _) if write!(text, "{value}").is_ok() => continue,
                (Value::Int(value), _) if write!(text, "{value}").is_ok() => continue,
                (Value::Uint(value), _) if write!(text, "{value}").is_ok() => continue,
                (Value::Double(value), _) if write!(text, "{value}").is_ok() => continue,
                (other, _) => other.is_not("text"),
            };
            return Err(super::Failure {
                at,
                is_about_result: matches!(part, Part::Expression(..)),
                ..failure
            });
        }
        Ok(text)
    }

    /// The text with a stand-in for all that may vary. A namespace's own name does not.
    pub fn sketch(&self, namespace: &str, stand_in: &str) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Literal(literal) => literal,
            Part::Plain(Op::Name(Owner::Namespace)) => namespace,
            _ => stand_in,
        });
        parts.collect()
    }

    pub fn is_literal(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Literal(_)))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Literal(literal) => f.write_str(&literal.replace("${", "$${")),
            Self::Plain(Op::Name(owner)) => write!(f, "${{{owner}.name}}"),
            Self::Plain(Op::Key(source, key)) => {
                write!(f, "${{{}.{}s['{key}']}}", source.owner(), source.noun())
            }
            Self::Plain(_) => Ok(()),
            Self::Expression(_, source) => write!(f, "${{{source}}}"),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|part| part.fmt(f))
    }
}

impl std::str::FromStr for Text {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Self::parse(source)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Self::parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
        } else {
            Vec::deserialize(deserializer).map(Self)
        }
    }
}
