//! Warnings about an unquoted `yes`, `no`, `on` or `off` in a file of policies.

use sakeeper_engine::document::yaml;
use sakeeper_engine::model::printable;
use sakeeper_modules::files;
use std::path::Path;

/// Returns the warnings about words that kubectl would read differently, for `--strict` to judge.
/// The others are only logged, since they may well be meant as booleans.
pub fn check(file: &Path) -> Vec<String> {
    let mut warnings = Vec::new();
    // A pipe cannot be read a second time. Standard input is kept.
    if !file.is_file() && !files::is_stdin(file) {
        return warnings;
    }
    let bytes = files::read_or_stdin(file, files::DOCUMENT).unwrap_or_default();
    for word in yaml::ambiguous_words(&bytes) {
        let warning = printable(&format!("{}: {}", files::name(file), word.message));
        if word.differs_from_kubectl {
            warnings.push(warning);
        } else {
            tracing::warn!("{warning}");
        }
    }
    warnings
}

/// For a command that has no `--strict`.
pub fn log(file: &Path) {
    for warning in check(file) {
        tracing::warn!("{warning}");
    }
}
