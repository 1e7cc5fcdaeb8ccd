//! Kubernetes label selectors.
//!
//! They are implemented here because no Rust library parses the string form as the API server does.

mod matching;
mod parse;
mod requirement;
mod structured;

pub use matching::Selector;
pub(crate) use requirement::{Condition, Requirement};
