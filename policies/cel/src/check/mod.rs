//! Refuses an expression when the settings load.

mod advice;
mod checker;
mod constants;
mod format;
mod passes;
mod signatures;
mod unify;

pub use passes::{check, check_as_manifest};
