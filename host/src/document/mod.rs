//! The files that users write: policy documents, manifests and test cases.

pub mod cases;
pub mod manifests;
mod module_ref;
mod policy;
pub mod schemas;
mod shown;
pub mod status;
pub mod yaml;

pub use module_ref::{ModuleRef, OciRef, OciVersion};
pub use policy::{API_VERSION, KIND, PolicyDocument, Spec};
pub use shown::ShownAccount;

use std::path::Path;

/// A file that cannot be used. It names the file, and where it can the field and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct DocumentError {
    pub file: String,
    pub problem: String,
}

impl DocumentError {
    pub fn new(file: &Path, problem: impl ToString) -> Self {
        let problem = crate::model::text::printable(&problem.to_string());
        Self { file: file.display().to_string(), problem }
    }
}

/// Reads a file and parses it, naming the file in either error.
pub fn read<T>(
    file: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, DocumentError> {
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read it: {error}"));
    bytes.and_then(|bytes| parse(&bytes)).map_err(|problem| DocumentError::new(file, problem))
}

/// The policy document that a path stands for: itself, or a folder's `policy.yaml`.
pub fn policy_file(path: &Path) -> std::path::PathBuf {
    if path.is_dir() { path.join("policy.yaml") } else { path.to_owned() }
}
