//! Setting and withdrawing fields on an account that others write to as well.
//!
//! We take back only what we set, and only while it is still as we set it. For that, [`grant`] notes
//! each value in the account's record with the one that it replaced, and [`withdraw`] undoes that.
//!
//! Say an account has the label `team=old` and the pull secret `a`, and a policy wants `team=web`
//! and the pull secrets `a` and `b`. The record then claims the label and `b`, but not `a`, which
//! was there already. When the policy stops, the label goes back to `old` and `b` is removed. Had
//! someone set `team=ops` just before that, the label would stay as they set it.

mod account_fields;
mod claims;
mod omitted;
mod other_writers;
mod patch;

pub use account_fields::Fields;
pub use claims::{grant, inherit, is_any_withdrawn, withdraw};
pub use other_writers::{overwritten, refill};
pub use patch::{patch, patch_without_record};
