use super::files::replace;
use crate::cli::Exit;
use crate::cli::output::print;
use crate::document::{self, ModuleRef, PolicyDocument};
use crate::model::digest;
use crate::sandbox::{Limits, Runtime, Size, componentize};
use anyhow::{Context, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
pub struct Options {
    /// The policy's crate
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the module [default: the file that policy.yaml names, or policy.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let dir = &options.dir;
    let fix = "start a policy with `sakeeper policy new`";
    ensure!(dir.join("Cargo.toml").is_file(), "{} has no Cargo.toml; {fix}", dir.display());
    let out = options.out.clone().map_or_else(|| module_path(dir), Ok)?;
    check_target(dir)?;
    let core_module = std::fs::read(cargo_build(dir)?)?;
    let hint = "the crate is not a policy; is `export_policy!` missing?";
    let component = componentize(&core_module).context(hint)?;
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

fn check_target(dir: &Path) -> anyhow::Result<()> {
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let arguments = ["--print", "target-libdir", "--target", TARGET];
    let output = Command::new(rustc).args(arguments).current_dir(dir).output();
    let output = output.context("cannot run rustc; install Rust, or put it on PATH")?;
    ensure!(
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir(),
        "Rust's {TARGET} target is not installed; run `rustup target add {TARGET}`, or with \
         conda install rust-std-{TARGET}"
    );
    Ok(())
}

/// Builds the crate and returns its core module's path.
fn cargo_build(dir: &Path) -> anyhow::Result<PathBuf> {
    let output = Command::new("cargo")
        .args(["build", "--release", "--lib", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(dir)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; install Rust, or put it on PATH")?;
    ensure!(output.status.success(), "cargo failed; its messages are above");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let files = messages.flatten().filter_map(|message| message["filenames"].as_array().cloned());
    let files = files.flatten().filter_map(|file| file.as_str().map(PathBuf::from));
    let module = files.filter(|file| file.extension().is_some_and(|end| end == "wasm")).last();
    module.context("cargo built no wasm; set crate-type = [\"cdylib\"] under [lib] in Cargo.toml")
}
