//! `sakeeper policy test`.

mod judge;
mod report;
mod update;

use super::files::replace;
use crate::cli::Exit;
use crate::cli::flags::OfflineFlags;
use crate::cli::output::Output;
use crate::document::{self, ModuleRef, PolicyDocument, Spec, cases};
use crate::modules::{Got, Modules};
use crate::sandbox::Module;
use anyhow::Context;
use report::{CaseResult, Status};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Options {
    /// Folders, each with a policy.yaml and tests/*.yaml
    #[arg(value_name = "DIR", default_value = ".")]
    dirs: Vec<PathBuf>,
    /// Run only the cases whose name contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Record what the policy does as the expectation of each case that differs
    #[arg(long)]
    update: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    offline: OfflineFlags,
}

struct Subject {
    module: Arc<Module>,
    spec: Spec,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let modules = options.offline.modules.open()?;
    let mut results = Vec::new();
    for dir in &options.dirs {
        // One broken folder or file is one failure; the others still run.
        match open(&modules, dir).await {
            Ok((subject, files)) => {
                for file in files {
                    let ran = run_file(&subject, &file, &options).await;
                    let unusable = |error| vec![CaseResult::unusable(&file, &error)];
                    results.extend(ran.unwrap_or_else(unusable));
                }
            }
            Err(error) => results.push(CaseResult::unusable(dir, &error)),
        }
    }
    if results.is_empty() {
        let error =
            anyhow::anyhow!("no case's name contains {:?}", options.filter.unwrap_or_default());
        results.push(CaseResult::unusable(Path::new("--filter"), &error));
    }
    options.output.show(&results, || report::lines(&results))?;
    if let Some(file) = &options.junit {
        std::fs::write(file, report::junit(&results))
            .context(format!("cannot write {}", file.display()))?;
    }
    Ok(Exit::findings_if(results.iter().any(|result| result.status == Status::Failed)))
}

async fn open(modules: &Modules, dir: &Path) -> anyhow::Result<(Subject, Vec<PathBuf>)> {
    let file = if dir.is_file() { dir.to_owned() } else { dir.join("policy.yaml") };
    let spec = document::read(&file, PolicyDocument::parse)?.spec;
    let Got { module, .. } =
        modules.get(&spec.module, Some(&file)).await.context(file.display().to_string())?;
    if let ModuleRef::File(built) = &spec.module {
        let modified = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        let sources = files_in(&file.with_file_name("src"), &["rs"]);
        let newest = sources.into_iter().map(modified).max().flatten();
        if newest > modified(file.with_file_name(built)) {
            tracing::warn!("{} is older than its source; run `sakeeper policy build`", spec.module);
        }
    }
    let tests = file.with_file_name("tests");
    let files = files_in(&tests, &["yaml", "yml", "json"]);
    anyhow::ensure!(!files.is_empty(), "no cases found; put them in {}/*.yaml", tests.display());
    Ok((Subject { module, spec }, files))
}

fn files_in(dir: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let wanted = |file: &PathBuf| {
        file.extension()
            .is_some_and(|found| extensions.iter().any(|e| found.eq_ignore_ascii_case(e)))
    };
    let mut files: Vec<PathBuf> = visible.map(|entry| entry.path()).filter(wanted).collect();
    files.sort();
    files
}

async fn run_file(
    subject: &Subject,
    file: &Path,
    options: &Options,
) -> anyhow::Result<Vec<CaseResult>> {
    let (cases, text) = document::read(file, |bytes| Ok((cases::parse(bytes)?, bytes.to_vec())))?;
    let (mut results, mut recordings) = (Vec::new(), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        if options.filter.as_ref().is_some_and(|filter| !case.name.contains(filter)) {
            continue;
        }
        let verdict = judge::judge(subject, case, options.offline.grants()).await;
        let mut result = CaseResult::new(file, &case.name, verdict.complaint);
        if let Some(recording) =
            verdict.recording.filter(|_| options.update && result.status == Status::Failed)
        {
            recordings.push((index, recording));
            result.status = Status::Updated;
        }
        results.push(result);
    }
    if !recordings.is_empty() {
        let updated =
            update::rewrite(&text, &recordings).map_err(|why| document::in_file(file, why))?;
        replace(file, updated.as_bytes()).context(format!("cannot write {}", file.display()))?;
    }
    Ok(results)
}
