//! The admission webhook: the same policies, applied as objects arrive.

mod accounts;
mod admission;
mod certificates;
mod merge;
mod options;
mod paths;
mod probe;
mod records;
mod registration;
mod review;
mod start;
mod tls;

pub use options::{Protection, WebhookOptions};
pub use registration::Registrar;
pub use start::{Surroundings, start};
pub use tls::Identity;
