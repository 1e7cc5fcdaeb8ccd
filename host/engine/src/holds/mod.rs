//! What `maxRemovals` keeps waiting.
//!
//! The policy controller judges each version by its [`Impact`], and keeps the result in
//! [`PolicyHolds`]. It publishes a [`Withholding`], under which each reconcile calls [`withhold`] and
//! reports what was [`Withheld`]. After a restart a held version is counted again, with what its
//! status says, and a held deletion is found by the mark in its account's record.

mod admission;
mod hold;
mod policy_holds;
mod speed_limit;
mod withhold;

pub use admission::{Admission, History, Impact};
pub use hold::{Hold, HoldKind};
pub use policy_holds::{PolicyHolds, Standing};
pub use speed_limit::SpeedLimits;
pub use withhold::{HeldIn, PlanInputs, Withheld, Withholding, Withholdings, withhold};
