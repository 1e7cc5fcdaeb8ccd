//! Why a field has no value, and where in the settings it went wrong.

use sakeeper_cel::EvalError;
use std::fmt::Display;

pub type FieldResult<T> = Result<T, FieldError>;

/// An error, and the field of the settings in which it happened.
pub struct FieldError {
    pub field: String,
    pub cause: EvalError,
}

impl FieldError {
    pub fn new(field: impl Display, cause: impl Into<EvalError>) -> Self {
        Self { field: field.to_string(), cause: cause.into() }
    }

    /// Puts the field within an element of a list: `name` becomes `subjects[2].name`.
    pub fn within(mut self, list: impl Display, index: usize) -> Self {
        self.field = format!("{list}[{index}].{}", self.field);
        self
    }

    /// Puts the field under another: `labels` becomes `metadata.labels`.
    pub fn under(mut self, parent: &str) -> Self {
        self.field = format!("{parent}.{}", self.field);
        self
    }

    /// The text for a problem in a decision.
    pub fn into_message(self) -> String {
        match self.cause.position {
            Some(position) => format!("{} (in {}, {position})", self.cause.message, self.field),
            None => self.cause.message,
        }
    }
}
