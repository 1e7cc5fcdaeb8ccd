use super::files::replace;
use super::language::Language;
use crate::cli::Exit;
use crate::cli::output::print;
use crate::document::{self, ModuleRef, PolicyDocument};
use crate::model::digest;
use crate::sandbox::{Limits, Runtime, Size};
use anyhow::Context;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// The policy's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the module [default: the file that policy.yaml names, or policy.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let dir = &options.dir;
    let language = Language::of(dir)?;
    let out = options.out.clone().map_or_else(|| module_path(dir), Ok)?;
    let component = language.build(dir)?;
    let hint = "what was built is not a policy; in Rust, is `export_policy!` missing?";
    Runtime::new(Limits::DEFAULT, None)?.compile(&component).context(hint)?;
    replace(&out, &component).with_context(|| format!("cannot write {}", out.display()))?;
    print(&[format!("{} ({}, {})", out.display(), Size(component.len()), digest(&component))])?;
    Ok(Exit::Clean)
}

fn module_path(dir: &Path) -> anyhow::Result<PathBuf> {
    let file = document::policy_file(dir);
    if file.exists()
        && let ModuleRef::File(path) = document::read(&file, PolicyDocument::parse)?.spec.module
    {
        return Ok(dir.join(path).components().collect());
    }
    Ok(dir.join("policy.wasm"))
}
