//! Reads Namespace and ServiceAccount manifests from files and folders.

use sakeeper_controller::policy_source::{in_file, parse_file_up_to};
use sakeeper_engine::document::manifests::Manifests;
use sakeeper_engine::document::yaml;
use sakeeper_engine::model::printable;
use sakeeper_engine::objects::Snapshot;
use sakeeper_modules::files;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Input {
    /// The namespaces in input order, each with its accounts.
    pub snapshots: Vec<Snapshot>,
    pub warnings: Vec<String>,
}

pub fn check_stdin(paths: &[PathBuf], policy_files: &[PathBuf]) -> anyhow::Result<()> {
    let reads_stdin = |paths: &[PathBuf]| paths.iter().any(|path| files::is_stdin(path));
    anyhow::ensure!(
        !(reads_stdin(paths) && reads_stdin(policy_files)),
        "the policy is on standard input, so the namespaces cannot be; pass them with -f FILE"
    );
    Ok(())
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Input> {
    let mut manifests = Manifests::default();
    for path in paths {
        if path.is_dir() {
            add_folder(&mut manifests, path)?;
        } else {
            add_file(&mut manifests, path, false)?;
        }
    }
    let warnings = std::mem::take(&mut manifests.warnings);
    if !manifests.has_namespaces()
        && let Some(first) = warnings.first()
    {
        anyhow::bail!("the input has no Namespace: {first}");
    }
    let ignored = printable(&manifests.ignored.join(", "));
    if !ignored.is_empty() {
        anyhow::ensure!(manifests.has_namespaces(), "the input has no Namespace, only {ignored}");
        tracing::warn!("passing over objects of kind {ignored}");
    }
    Ok(Input { snapshots: manifests.into_snapshots(), warnings })
}

/// Adds the manifests in a folder and its folders.
fn add_folder(manifests: &mut Manifests, folder: &Path) -> anyhow::Result<()> {
    let mut has_manifests = false;
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden_folder(entry)) {
        let entry = entry.map_err(|error| in_file(folder, error))?;
        if !entry.file_type().is_file() {
            continue;
        }
        let file = entry.path();
        match why_skipped(file) {
            None => add_file(manifests, file, true)?,
            Some(why) if holds_a_namespace(file) => {
                let name = files::name(file);
                manifests.warnings.push(printable(&format!(
                    "{name}: it has a Namespace, and is passed over because {why}; rename it, or \
                     move it out of the folder"
                )));
            }
            Some(_) => continue,
        }
        has_manifests = true;
    }
    if !has_manifests {
        return Err(in_file(folder, "it has no .yaml, .yml or .json file"));
    }
    Ok(())
}

/// The folder that was asked for may itself be hidden, as `.` is.
fn is_hidden_folder(entry: &DirEntry) -> bool {
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
    is_hidden && entry.depth() > 0 && entry.file_type().is_dir()
}

/// `None` for a file that is read.
fn why_skipped(file: &Path) -> Option<&'static str> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let extension = file.extension().unwrap_or_default();
    if name.starts_with('.') {
        Some("it is hidden")
    } else if name.starts_with("kustomization.") {
        Some("its name is kustomize's")
    } else if !EXTENSIONS.iter().any(|known| extension == *known) {
        Some("its name does not end in .yaml, .yml or .json")
    } else {
        None
    }
}

/// Whether a file that is skipped is a Namespace's manifest. A README that quotes one is not.
fn holds_a_namespace(file: &Path) -> bool {
    let Ok(bytes) = files::read(file) else { return false };
    let Ok(text) = yaml::decode(&bytes) else { return false };
    if !text.contains("Namespace") {
        return false;
    }
    let mut trial = Manifests::default();
    let outcome = trial.add("", &bytes, true);
    if outcome.is_ok() || trial.has_namespaces() {
        return trial.has_namespaces();
    }
    // A template, such as `ns.yaml.j2`, is no valid YAML.
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named_as_manifest = name.split('.').any(|part| EXTENSIONS.contains(&part));
    is_named_as_manifest && text.lines().any(|line| line.trim_end() == "kind: Namespace")
}

fn add_file(manifests: &mut Manifests, file: &Path, may_be_empty: bool) -> anyhow::Result<()> {
    let name = files::name(file);
    let added =
        parse_file_up_to(file, files::EXPORT, |bytes| manifests.add(&name, bytes, may_be_empty));
    for name in manifests.accounts_without_namespace.drain(..) {
        let name = printable(&name);
        tracing::warn!(
            "ServiceAccount {name} has no metadata.namespace, so it counts as in default"
        );
    }
    added
}
