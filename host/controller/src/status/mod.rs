//! Keeps each ServiceAccountPolicy's status and finalizer current.

mod conditions;
mod content;
mod finalizer;
mod leftovers;
mod writer;

pub use content::set_grants;
pub use writer::StatusWriter;
