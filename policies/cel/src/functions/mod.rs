//! CEL's functions and operators, on arguments that are evaluated already.

mod conversions;
mod dispatch;
pub mod format;
mod lists;
mod numbers;
mod re2;
pub mod regex;
mod strings;

pub use dispatch::call;
pub use lists::sum;
