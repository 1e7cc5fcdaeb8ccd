//! Everything that a policy needs: `use sakeeper_guest::v2::*`.

mod binding;
mod copy;
mod decision;
mod object;
mod policy;
mod problem;
mod request;
mod rule;

pub use crate::{
    Account, Filter, Glob, Namespace, Role, Scope, Selector, Template, Time, export_policy,
};
pub use binding::{Binding, Subject};
pub use copy::{ConfigMapCopy, CopyOptions, SecretCopy};
pub use decision::Decision;
pub use object::Object;
pub use policy::Policy;
pub use problem::{Kept, Problem};
pub use request::{AccountInput, Batch, ExistingAccount, Inputs, Keys, Limits, Request};
pub use rule::RuleResult;
pub use serde_json::json;
