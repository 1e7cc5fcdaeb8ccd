//! Policies in files, for `--policy`.

use super::DesiredPolicy;
use crate::file_watch::FileWatch;
use sakeeper_engine::document::{ModuleRef, NamedSpec, PolicyDocument, yaml};
use sakeeper_engine::model::names::is_object_name;
use sakeeper_engine::model::{naming_invisible, printable};
use sakeeper_modules::{bundle_beside, files};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// An error that names the file. The problem should name the field and the fix.
pub fn in_file(file: &Path, problem: impl ToString) -> anyhow::Error {
    anyhow::anyhow!("{}: {}", files::name(file), printable(&problem.to_string()))
}

/// Reads a file that a person writes and parses it, naming the file in either error.
pub fn parse_file<T>(
    file: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> anyhow::Result<T> {
    parse_file_up_to(file, files::DOCUMENT, parse)
}

pub fn parse_file_up_to<T>(
    file: &Path,
    limit: usize,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> anyhow::Result<T> {
    let bytes = files::read_or_stdin(file, limit)
        .map_err(|error| in_file(file, format!("cannot read it: {error}")))?;
    parse(&bytes).map_err(|problem| {
        let text = yaml::decode(&bytes).unwrap_or_default();
        in_file(file, naming_invisible(&problem, &text))
    })
}

/// The policy document that a path stands for: itself, or a folder's `policy.yaml`.
pub fn policy_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("policy.yaml") } else { path.to_owned() }
}

/// On another thread, because a large file takes seconds.
pub(super) async fn read_policies(file: &Path) -> anyhow::Result<Vec<DesiredPolicy>> {
    let path = file.to_owned();
    let parsing = tokio::task::spawn_blocking(move || parse_file(&path, PolicyDocument::parse_all));
    let mut all = Vec::new();
    for NamedSpec { name, spec, boundary } in parsing.await?? {
        let spec = spec.map_err(|why| in_file(file, why).to_string());
        let mut desired = DesiredPolicy::of_spec(&name.unwrap_or_default(), spec, Some(file));
        desired.set_boundary(boundary);
        all.push(desired);
    }
    Ok(all)
}

/// Records go by these names, so each of several documents needs one of its own.
pub(super) fn check_names(all: &[DesiredPolicy]) -> anyhow::Result<()> {
    if all.len() < 2 {
        return Ok(());
    }
    let mut seen = BTreeSet::new();
    for DesiredPolicy { name, file, .. } in all {
        if !is_object_name(name) || !seen.insert(name) {
            let problem = format!(
                "metadata.name is {name:?}, but each of the {} documents needs a valid name of its own",
                all.len()
            );
            return Err(in_file(file.as_deref().unwrap_or(Path::new("")), problem));
        }
    }
    Ok(())
}

/// Watches the documents, the modules that they name and their signatures.
pub struct PolicyFiles {
    files: Vec<PathBuf>,
    watch: FileWatch,
    /// As last read.
    pub desired: Vec<DesiredPolicy>,
    generation: u64,
}

impl PolicyFiles {
    /// Make it before the first load, so that it notices edits made during start-up.
    pub async fn start(files: &[PathBuf]) -> anyhow::Result<Self> {
        let watch = FileWatch::default();
        let mut this = Self { files: files.to_vec(), watch, desired: Vec::new(), generation: 0 };
        for file in files {
            let found = this.read(file).await?;
            this.desired.extend(found);
        }
        check_names(&this.desired)?;
        Ok(this)
    }

    pub async fn changed(&mut self) {
        self.watch.changed().await;
    }

    /// Waits until the files are whole. Where one cannot be read, each policy that it had is refused
    /// and stays.
    pub async fn read_again(&mut self) {
        self.watch.settled().await;
        self.watch.clear();
        let mut all = Vec::new();
        for file in self.files.clone() {
            match self.read(&file).await {
                Ok(found) => all.extend(found),
                Err(why) => {
                    let earlier =
                        self.desired.iter().filter(|old| old.file.as_ref() == Some(&file));
                    all.extend(earlier.map(|old| refused(old, &why)));
                }
            }
        }
        if let Err(why) = check_names(&all) {
            all = self.desired.iter().map(|old| refused(old, &why)).collect();
        }
        // A module may have changed where its document has not, so all are news.
        self.generation += 1;
        for desired in &mut all {
            desired.generation = self.generation;
        }
        self.desired = all;
    }

    async fn read(&mut self, file: &Path) -> anyhow::Result<Vec<DesiredPolicy>> {
        self.watch.track(file);
        let found = read_policies(file).await?;
        for spec in found.iter().flat_map(|desired| &desired.spec) {
            if let ModuleRef::File(module) = &spec.module {
                let module = file.with_file_name(module);
                self.watch.track(&module);
                self.watch.track(&bundle_beside(&module));
            }
        }
        Ok(found)
    }
}

fn refused(earlier: &DesiredPolicy, why: &anyhow::Error) -> DesiredPolicy {
    let mut desired = earlier.clone();
    desired.spec = Err(why.to_string());
    desired
}
