//! From an expression's text to its tree.

mod convert;
mod parse;
mod tokens;

pub use parse::parse;
pub use tokens::closing_brace;
