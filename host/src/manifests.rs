//! Reads Namespace and ServiceAccount manifests from files and folders.

use sakeeper_controller::policy_source::{in_file, parse_file_up_to};
use sakeeper_engine::document::manifests::Manifests;
use sakeeper_engine::model::printable;
use sakeeper_engine::objects::Snapshot;
use sakeeper_modules::files;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// The namespaces in input order, each with its accounts.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Snapshot>> {
    let mut manifests = Manifests::default();
    for path in paths {
        if path.is_dir() {
            add_folder(&mut manifests, path)?;
        } else {
            add_file(&mut manifests, path, false)?;
        }
    }
    let ignored = printable(&manifests.ignored.join(", "));
    let snapshots = manifests.into_snapshots();
    if !ignored.is_empty() {
        anyhow::ensure!(!snapshots.is_empty(), "the input has no Namespace, only {ignored}");
        tracing::warn!("passing over objects of kind {ignored}");
    }
    Ok(snapshots)
}

/// Adds the manifests in a folder and its folders.
fn add_folder(manifests: &mut Manifests, folder: &Path) -> anyhow::Result<()> {
    let mut has_manifests = false;
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !is_skipped(entry)) {
        let file = entry.map_err(|error| in_file(folder, error))?.into_path();
        let extension = file.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("yaml" | "yml" | "json")) && file.is_file() {
            add_file(manifests, &file, true)?;
            has_manifests = true;
        }
    }
    if !has_manifests {
        return Err(in_file(folder, "it has no .yaml, .yml or .json file"));
    }
    Ok(())
}

/// The folder that was asked for may itself be hidden, as `.` is.
fn is_skipped(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() > 0 && (name.starts_with('.') || name.starts_with("kustomization."))
}

fn add_file(manifests: &mut Manifests, file: &Path, may_be_empty: bool) -> anyhow::Result<()> {
    let added = parse_file_up_to(file, files::EXPORT, |bytes| manifests.add(bytes, may_be_empty));
    for name in manifests.accounts_without_namespace.drain(..) {
        let name = printable(&name);
        tracing::warn!(
            "ServiceAccount {name} has no metadata.namespace, so it counts as in default"
        );
    }
    added
}
