//! The languages that `policy new` starts a policy in, and how each is built.

use super::files::is_module;
use anyhow::{Context, ensure};
use sakeeper_sandbox::{INTERFACE_VERSION, componentize};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-unknown-unknown";
const WIT: &str = "vendor/wit";
const BUNDLE_CONFIG: &str = "bundle.config.js";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(name = "javascript")]
    JavaScript,
}

impl Language {
    pub fn of(dir: &Path) -> anyhow::Result<Self> {
        let files =
            [("Cargo.toml", Self::Rust), ("app.py", Self::Python), ("policy.js", Self::JavaScript)];
        let found = files.into_iter().find(|(file, _)| dir.join(file).is_file());
        found.map(|(_, language)| language).with_context(|| {
            let fix = "start a policy with `sakeeper policy new`";
            format!("{} has no Cargo.toml, app.py or policy.js; {fix}", dir.display())
        })
    }

    /// Also that of its folder of templates.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::JavaScript => "javascript",
        }
    }

    /// The command that installs its compiler.
    pub fn set_up(self) -> Option<&'static str> {
        match self {
            Self::Rust => None,
            Self::Python => Some("pip install -r requirements.txt"),
            Self::JavaScript => Some("npm install"),
        }
    }

    /// Returns the component.
    pub fn build(self, dir: &Path) -> anyhow::Result<Vec<u8>> {
        let (program, arguments) = match self {
            Self::Rust => {
                check_target(dir)?;
                let hint = "the crate is not a policy; is `export_policy!` missing?";
                return componentize(&std::fs::read(cargo_build(dir)?)?).context(hint);
            }
            Self::Python => {
                ("componentize-py", format!("-d {WIT} -w policy componentize --stub-wasi app -o"))
            }
            Self::JavaScript => {
                let mut arguments = format!("componentize policy.js --wit {WIT} --disable all");
                // Without it, policy.js can import no file, but keeps its line numbers.
                if dir.join(BUNDLE_CONFIG).is_file() {
                    arguments += &format!(" --bundle --bundle-config {BUNDLE_CONFIG}");
                }
                ("jco", arguments + " --out")
            }
        };
        let fix = format!("put sakeeper's wit/{INTERFACE_VERSION}/policy.wit there");
        ensure!(dir.join(WIT).is_dir(), "{} has no {WIT}; {fix}", dir.display());
        let own = std::path::absolute(dir.join("node_modules/.bin").join(program))?;
        let scratch = tempfile::tempdir()?;
        let out = scratch.path().join("policy.wasm");
        let status = Command::new(if own.is_file() { &own } else { Path::new(program) })
            .args(arguments.split(' '))
            .arg(&out)
            .current_dir(dir)
            .stdout(std::io::stderr())
            .status();
        let fix = self.set_up().unwrap_or_default();
        let status =
            status.context(format!("cannot run {program}; run `{fix}` in {}", dir.display()))?;
        ensure!(status.success(), "{program} failed; its messages are above");
        Ok(std::fs::read(out)?)
    }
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
    // The crate itself is built last, after its dependencies.
    let mut module = None;
    for message in messages.flatten() {
        let files = message["filenames"].as_array().into_iter().flatten();
        for file in files.filter_map(Value::as_str).map(PathBuf::from) {
            if is_module(&file) {
                module = Some(file);
            }
        }
    }
    module.context("cargo built no wasm; set crate-type = [\"cdylib\"] under [lib] in Cargo.toml")
}
