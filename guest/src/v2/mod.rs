//! Everything that a policy needs: `use sakeeper_guest::v2::*`.

mod binding;
mod decision;
mod policy;
mod problem;
mod request;
mod rule;
mod secret;

pub use crate::{Account, Filter, Glob, Namespace, Role, Scope, Selector, Template, export_policy};
pub use binding::{Binding, Subject};
pub use decision::Decision;
pub use policy::Policy;
pub use problem::{Kept, Problem};
pub use request::{AccountInput, Batch, ExistingAccount, Inputs, Keys, Limits, Request};
pub use rule::RuleResult;
pub use secret::SecretCopy;
