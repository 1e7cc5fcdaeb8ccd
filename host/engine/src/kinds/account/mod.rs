//! ServiceAccounts, which sakeeper shares field by field with their other writers.

mod amend;
pub(super) mod checks;
pub mod fields;
mod long_annotations;
mod object;
mod owners;
mod plan;
mod values;

pub(crate) use checks::{authorize, validate_fields};
pub use fields::Fields;
pub use object::{AccountWire, ServiceAccount, has_an_owner};
pub(crate) use plan::plan;
