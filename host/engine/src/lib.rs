//! What sakeeper works out, as pure functions. Nothing here has a client, a clock or a guest.
//!
//! A policy's answer for one namespace goes through four steps:
//!
//! 1. [`confine`] and [`authorize`] take out what the operator has not granted.
//! 2. [`compose`] joins the answers of several policies.
//! 3. [`plan`] compares that with the namespace's objects, and lists the writes.
//! 4. [`holds::withhold`] takes out the writes that `maxRemovals` keeps waiting.

mod compose;
mod confine;
pub mod document;
pub mod existing;
pub mod holds;
pub mod kinds;
pub mod model;
pub mod objects;
pub mod planning;
mod steps;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use compose::{Decision, compose};
pub use confine::confine;
pub use steps::{authorize, goal, plan};
