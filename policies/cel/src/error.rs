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
        Self { line: 1, column: 1 }.after(&text.as_bytes()[..text.floor_char_boundary(offset)])
    }

    /// The position at the end of UTF-8 text that starts here.
    pub(crate) fn after(mut self, text: &[u8]) -> Self {
        for byte in text {
            match byte {
                b'\n' => self = Self { line: self.line + 1, column: 1 },
                // These continue a character.
                0x80..0xC0 => {}
                _ => self.column += 1,
            }
        }
        self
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
