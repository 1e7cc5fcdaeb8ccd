//! What the built-in adds to CEL: its variables, and text with `${…}` in it.

mod reference;
#[cfg(test)]
mod tests;
mod text;
mod validate;
mod variables;

pub use text::{Part, Text};
pub use validate::Validation;
pub use variables::{ObjectMeta, Variables, reads_account};
