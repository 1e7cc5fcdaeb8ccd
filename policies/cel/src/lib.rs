//! CEL as Kubernetes has it, for a policy that runs in sakeeper's sandbox.
//!
//! When its settings load, a guest parses each [`Expression`], checks it against the [`Type`]s of
//! its variables, and asks which paths it [reads](Expression::reads). In each namespace, it
//! evaluates the stored tree with its [`Variables`] and a share of [`Fuel`]. For example,
//! `object.labels.frozen != true` is refused at load if the labels are declared as strings.
//!
//! Values and types are leaked, because a guest's instance lives for one call.
//!
//! Only the parser is the `cel` crate's. Its evaluator, as of 0.16, stops only between iterations,
//! so two `split`s or one `replace` on a tenant's 256 KiB of annotations can fail the whole call,
//! where here only the entry fails. A condition that calls `endsWith` costs about 200,000 fuel
//! in the `cel` crate's evaluator, and about 30,000 in this one.

mod check;
mod error;
mod evaluate;
mod expression;
mod fuel;
mod functions;
mod iterations;
mod json;
mod pattern;
mod reads;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod value;
mod variables;

pub use error::{EvalError, EvalResult, Position};
pub use expression::Expression;
pub use fuel::{Fuel, FuelBudget, PER_BYTE_OF_MEMORY};
pub use pattern::{PatternVariables, merge_patterns};
pub use reads::Read;
pub use syntax::closing_brace;
pub use types::{Declaration, Type};
pub use value::{Map, MapOrigin, Value};
pub use variables::{Variables, missing_key_error};
