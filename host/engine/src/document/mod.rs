//! The files that users write: policy documents, manifests and test cases.

mod advice;
mod booleans;
pub mod cases;
mod encoding;
mod manifest_checks;
pub mod manifests;
mod module_ref;
mod policy;
mod shown;
pub mod yaml;

pub use booleans::AmbiguousWord;
pub use module_ref::{ModuleRef, OciRef};
pub use policy::{API_VERSION, FINALIZER, KIND, NamedSpec, OnDelete, PolicyDocument, Spec};
pub use shown::{ShownAccount, ShownBinding, ShownCopy, ShownObject};
