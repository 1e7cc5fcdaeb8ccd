//! CEL, for `when`, `forEach` and `${…}`.
//!
//! The `cel` crate parses it, and runs the functions in [`library`]. Its interpreter is not used
//! for the rest because it cannot be stopped: a costly expression on a tenant's data would fail
//! the whole call, where here it fails only its entry. It also spends 400,000 fuel on set-up.

mod evaluate;
mod functions;
mod library;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod value;

pub use evaluate::{Object, Variables};
pub use text::{Part, Text};
pub use tree::{Node, Position};
pub use value::Value;

use serde::{Deserialize, Deserializer, Serialize};

/// A CEL expression.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Expression(pub Node, pub String);

// A binary format holds the tree beside the source, so that no evaluation parses anything.
impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let source = String::deserialize(deserializer)?;
            Ok(Self(parse::parse(&source, 0..source.len()), source))
        } else {
            Deserialize::deserialize(deserializer).map(|(node, source)| Self(node, source))
        }
    }
}

/// Why there is no value.
#[derive(Clone, Debug)]
pub struct Failure {
    pub why: String,
    pub at: Option<Position>,
    /// Everything was evaluated, but the text is empty or invalid.
    pub is_about_result: bool,
}

impl<T: Into<String>> From<T> for Failure {
    fn from(why: T) -> Self {
        Self { why: why.into(), at: None, is_about_result: false }
    }
}

impl Failure {
    /// The innermost position wins.
    pub fn at(self, position: Position) -> Self {
        Self { at: self.at.or(Some(position)), ..self }
    }
}

pub type Outcome<T> = Result<T, Failure>;
