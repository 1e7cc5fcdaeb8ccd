//! The files that users write: policy documents, manifests and test cases.

pub mod cases;
pub mod manifests;
mod module_ref;
mod policy;
mod shown;
pub mod status;
pub mod yaml;

pub use module_ref::{ModuleRef, OciRef, OciVersion};
pub use policy::{API_VERSION, FINALIZER, KIND, OnDelete, PolicyDocument, Spec};
pub use shown::{ShownAccount, ShownBinding, ShownSecret};

use crate::files;
use crate::model::{naming_invisible, printable};
use std::path::Path;

/// An error that names the file. The problem should name the field and the fix.
pub fn in_file(file: &Path, problem: impl ToString) -> anyhow::Error {
    anyhow::anyhow!("{}: {}", files::name(file), printable(&problem.to_string()))
}

/// Reads a file and parses it, naming the file in either error.
pub fn read<T>(file: &Path, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> anyhow::Result<T> {
    read_up_to(file, files::DOCUMENT, parse)
}

pub(crate) fn read_up_to<T>(
    file: &Path,
    limit: crate::sandbox::Size,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> anyhow::Result<T> {
    let bytes = files::read_or_stdin(file, limit);
    let bytes = bytes.map_err(|error| in_file(file, format!("cannot read it: {error}")))?;
    let text = || yaml::decode(&bytes).unwrap_or_default();
    parse(&bytes).map_err(|problem| in_file(file, naming_invisible(&problem, &text())))
}

/// The policy document that a path stands for: itself, or a folder's `policy.yaml`.
pub fn policy_file(path: &Path) -> std::path::PathBuf {
    if path.is_dir() { path.join("policy.yaml") } else { path.to_owned() }
}
