use super::files::replace;
use super::language::Language;
use crate::exit::Exit;
use crate::output::print;
use anyhow::Context;
use sakeeper_controller::policy_source::{parse_file, policy_file};
use sakeeper_engine::document::{ModuleRef, PolicyDocument};
use sakeeper_engine::model::digest;
use sakeeper_sandbox::{Limits, PolicyError, Runtime, Size};
use std::path::{Path, PathBuf};
use std::time::Duration;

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
    let out = match &options.out {
        Some(out) => out.clone(),
        None => module_path(dir)?,
    };
    let component = language.build(dir)?;
    check(&component)?;
    replace(&out, &component).with_context(|| format!("cannot write {}", out.display()))?;
    print(&[format!("{} ({}, {})", out.display(), Size(component.len()), digest(&component))])?;
    Ok(Exit::Clean)
}

/// Compiles it as a controller with the default limits would.
fn check(component: &[u8]) -> anyhow::Result<()> {
    // How fast this machine is says nothing about the controller's, and a user can press Ctrl-C.
    let limits = Limits { compile_timeout: Duration::MAX, ..Limits::DEFAULT };
    let Err(error) = Runtime::isolated(limits, None)?.compile(component) else { return Ok(()) };
    let hint = match error {
        PolicyError::CompileOutOfMemory(_) | PolicyError::CompiledTooLarge(_) => {
            "a controller with the default limits would refuse what was built"
        }
        _ => "what was built is not a policy; in Rust, is `export_policy!` missing?",
    };
    Err(error).context(hint)
}

fn module_path(dir: &Path) -> anyhow::Result<PathBuf> {
    let file = policy_file(dir);
    if file.exists()
        && let ModuleRef::File(path) = parse_file(&file, PolicyDocument::parse)?.spec.module
    {
        return Ok(dir.join(path).components().collect());
    }
    Ok(dir.join("policy.wasm"))
}
