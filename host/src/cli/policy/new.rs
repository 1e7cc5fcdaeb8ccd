use crate::cli::Exit;
use crate::cli::output::print;
use crate::document::schemas::Schema;
use crate::model::names::is_namespace_name;
use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};
use std::fs;
use std::path::PathBuf;

/// Copied into each new policy, so that it builds against the interface that this binary runs.
static GUEST: Dir = include_dir!("$CARGO_MANIFEST_DIR/../guest/src");

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make; its name becomes the policy's
    dir: PathBuf,
    /// Only settings and tests for the built-in module, with no Rust
    #[arg(long)]
    builtin: bool,
}

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../../templates/", $path))
    };
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let dir = &options.dir;
    let shown = dir.display();
    let is_free = !dir.exists() || fs::read_dir(dir).is_ok_and(|mut files| files.next().is_none());
    ensure!(is_free, "{shown} is not empty; choose a new folder");
    let name =
        policy_name(&std::path::absolute(dir)?.file_name().unwrap_or_default().to_string_lossy());
    let named = |template: &str| template.replace("NAME", &name);

    let write = |path: &str, content: &[u8]| {
        let path = dir.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))
    };
    write("tests/cases.yaml", template!("cases.yaml").as_bytes())?;
    write("vendor/schemas/policy.json", Schema::Policy.text().as_bytes())?;
    write("vendor/schemas/test.json", Schema::Test.text().as_bytes())?;
    let mut steps = vec![format!("Made policy {name}. Next:"), format!("  cd {shown}")];
    if options.builtin {
        write("policy.yaml", named(template!("builtin/policy.yaml")).as_bytes())?;
    } else {
        write("policy.yaml", named(template!("rust/policy.yaml")).as_bytes())?;
        write("Cargo.toml", named(template!("rust/Cargo.toml.in")).as_bytes())?;
        write("src/lib.rs", template!("rust/lib.rs").as_bytes())?;
        write(".gitignore", b"/target\n/policy.wasm\n")?;
        write("vendor/wit/policy.wit", include_bytes!("../../../../wit/policy.wit"))?;
        let manifest = template!("rust/guest.toml").replace("VERSION", env!("CARGO_PKG_VERSION"));
        write("vendor/guest/Cargo.toml", manifest.as_bytes())?;
        let mut folders = vec![&GUEST];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                write(&format!("vendor/guest/src/{}", file.path().display()), file.contents())?;
            }
        }
        steps.push("  sakeeper policy build".to_owned());
    }
    steps.push("  sakeeper policy test".to_owned());
    print(&steps)?;
    Ok(Exit::Clean)
}

/// A name that suits both a crate and a Kubernetes object.
fn policy_name(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let usable = is_namespace_name(&name) && name.starts_with(|c: char| c.is_ascii_alphabetic());
    if usable { name } else { "policy".to_owned() }
}
