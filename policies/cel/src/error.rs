//! Why an expression is refused or has no value, and where.

use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

pub type EvalResult<T> = Result<T, EvalError>;

/// Why a check refused an expression, or why an evaluation gave no value.
#[derive(Clone, Debug)]
pub struct EvalError {
    pub message: String,
    pub position: Option<Position>,
    /// Everything was evaluated, but the guest cannot use what came out.
    pub is_invalid_result: bool,
}

impl<T: Into<String>> From<T> for EvalError {
    fn from(message: T) -> Self {
        Self { message: message.into(), position: None, is_invalid_result: false }
    }
}

impl EvalError {
    /// Sets the position unless there is one already, so that the innermost position wins.
    pub fn at(mut self, position: Position) -> Self {
        if self.position.is_none() {
            self.position = Some(position);
        }
        self
    }
}

/// A place within the text of one field. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    line: usize,
    column: usize,
}

impl Position {
    /// The position of the byte at `offset`.
    pub fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self { line: before.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// The start of a text, for a message. The text may be a tenant's, and so very long.
pub fn abridged(text: &str) -> &str {
    &text[..text.floor_char_boundary(320)]
}
