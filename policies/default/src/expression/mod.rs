//! CEL, for `when`, `forEach` and `${…}`.
//!
//! The `cel` crate parses it, and runs the functions in [`library`]. Its interpreter is not used
//! for the rest because it cannot be stopped: a costly expression on a tenant's data would fail
//! the whole call, where here it fails only its entry. It also spends 400,000 fuel on set-up.

mod convert;
mod evaluate;
mod functions;
mod library;
mod parse;
mod parsed;
mod regex;
mod signatures;
mod strings;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod validate;
mod value;
mod variables;

pub use evaluate::evaluate;
pub use parsed::Expression;
pub use text::{Part, Text};
pub use validate::Validation;
pub use value::Value;
pub use variables::{ObjectMeta, Variables};
