//! The files that users write: policy documents, manifests and test cases.

pub mod cases;
pub mod manifests;
mod module_ref;
mod policy;
mod shown;
pub mod status;
pub mod yaml;

pub use module_ref::{ModuleRef, OciRef, OciVersion};
pub use policy::{API_VERSION, KIND, OnDelete, PolicyDocument, Spec};
pub use shown::{ShownAccount, ShownBinding, ShownSecret};

use std::path::Path;

/// An error that names the file. The problem should name the field and the fix.
pub fn in_file(file: &Path, problem: impl ToString) -> anyhow::Error {
    anyhow::anyhow!("{}: {}", file.display(), crate::model::printable(&problem.to_string()))
}

/// Reads a file and parses it, naming the file in either error.
pub fn read<T>(file: &Path, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> anyhow::Result<T> {
    let bytes = crate::files::read(file).map_err(|error| format!("cannot read it: {error}"));
    bytes.and_then(|bytes| parse(&bytes)).map_err(|problem| in_file(file, problem))
}

/// The policy document that a path stands for: itself, or a folder's `policy.yaml`.
pub fn policy_file(path: &Path) -> std::path::PathBuf {
    if path.is_dir() { path.join("policy.yaml") } else { path.to_owned() }
}
