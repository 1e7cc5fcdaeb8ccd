//! `sakeeper policy test`.

mod judge;
mod report;
mod update;

use super::files::replace;
use crate::ambiguous_words;
use crate::exit::Exit;
use crate::flags::OfflineFlags;
use crate::output::Output;
use anyhow::Context;
use judge::PolicyUnderTest;
use report::{CaseResult, Status};
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_source::{in_file, parse_file};
use sakeeper_engine::document::{ModuleRef, PolicyDocument, cases};
use std::path::{Path, PathBuf};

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

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let loader = options.offline.modules.open()?;
    let mut results = Vec::new();
    // One broken folder or file is one failure; the others still run.
    for dir in &options.dirs {
        let (policy, files) = match open(&loader, dir).await {
            Ok(opened) => opened,
            Err(error) => {
                results.push(CaseResult::unusable(dir, &error));
                continue;
            }
        };
        for file in files {
            match run_file(&policy, &file, &options).await {
                Ok(of_file) => results.extend(of_file),
                Err(error) => results.push(CaseResult::unusable(&file, &error)),
            }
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

/// Loads a folder's policy, and lists its test files.
async fn open(loader: &Loader, dir: &Path) -> anyhow::Result<(PolicyUnderTest, Vec<PathBuf>)> {
    let file = if dir.is_file() { dir.to_owned() } else { dir.join("policy.yaml") };
    let spec = parse_file(&file, PolicyDocument::parse)?.spec;
    ambiguous_words::log(&file);
    let loaded = loader.get(&spec.module, Some(&file)).await.context(file.display().to_string())?;
    if let ModuleRef::File(built) = &spec.module
        && is_older_than_source(&file.with_file_name(built), &file.with_file_name("src"))
    {
        tracing::warn!("{} is older than its source; run `sakeeper policy build`", spec.module);
    }
    let tests = file.with_file_name("tests");
    let files = files_in(&tests, &["yaml", "yml", "json"]);
    anyhow::ensure!(!files.is_empty(), "no cases found; put them in {}/*.yaml", tests.display());
    let metrics = loader.cluster.metrics.clone();
    Ok((PolicyUnderTest { module: loaded.module, spec, metrics }, files))
}

fn is_older_than_source(module: &Path, source_dir: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let built_at = modified(module);
    files_in(source_dir, &["rs"]).iter().any(|source| modified(source) > built_at)
}

/// Sorted, and without hidden files.
fn files_in(dir: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let file = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let extension = file.extension().unwrap_or_default();
        if !is_hidden && extensions.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted)) {
            files.push(file);
        }
    }
    files.sort();
    files
}

async fn run_file(
    policy: &PolicyUnderTest,
    file: &Path,
    options: &Options,
) -> anyhow::Result<Vec<CaseResult>> {
    let (cases, text) = parse_file(file, |bytes| Ok((cases::parse(bytes)?, bytes.to_vec())))?;
    // No test file goes through kubectl, so text in one needs no quotes.
    ambiguous_words::check(file);
    let mut results = Vec::new();
    let mut recordings = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        if options.filter.as_ref().is_some_and(|filter| !case.name.contains(filter)) {
            continue;
        }
        let verdict = judge::judge(policy, case, options.offline.grants()).await;
        let mut result = CaseResult::new(file, &case.name, verdict.complaint, &verdict.log);
        if options.update
            && result.status == Status::Failed
            && let Some(recording) = verdict.recording
        {
            recordings.push((index, recording));
            result.status = Status::Updated;
        }
        results.push(result);
    }
    if !recordings.is_empty() {
        let updated = update::rewrite(&text, &recordings).map_err(|why| in_file(file, why))?;
        replace(file, updated.as_bytes()).context(format!("cannot write {}", file.display()))?;
    }
    Ok(results)
}
