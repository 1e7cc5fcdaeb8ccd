//! The policies at one moment, and how they are run on a namespace. The reconcile, the trial, the
//! webhook and every command go through [`PolicySet::run`].

mod answer;
mod evaluator;
mod long_annotations;
mod outcome;
mod policy;
mod set;

pub use answer::{Answer, INLINE_FUEL, Input};
pub use evaluator::Purpose;
pub use long_annotations::LongAnnotations;
pub use outcome::Outcome;
pub use policy::{Policy, configure};
pub use set::PolicySet;
