//! All that is written in CEL: GeneratingPolicy, MutatingPolicy, and `celPreconditions`.
//!
//! `document.rs` reads either kind of policy as one rule. Its expressions are that rule's
//! [`Program`], which is checked when the settings load.

mod constraints;
mod declarations;
pub mod document;
mod generation;
mod library;
mod mutation;
mod patterns;
mod program;
mod scope;
mod yaml_template;

pub use program::{NamedExpression, Program};
pub use scope::Trigger;
