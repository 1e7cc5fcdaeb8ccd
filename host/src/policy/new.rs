use super::language::Language;
use crate::exit::Exit;
use crate::output::print;
use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};
use sakeeper_engine::model::names::is_namespace_name;
use std::fs;
use std::path::{Path, PathBuf};

/// They link to the guest library and the schemas, so that a new policy has those of this binary.
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make; its name becomes the policy's
    dir: PathBuf,
    /// Only settings and tests for the built-in module, with no code
    #[arg(long, conflicts_with = "language")]
    builtin: bool,
    /// What to write it in
    #[arg(long, value_enum, default_value = "rust")]
    language: Language,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    let dir = &options.dir;
    let shown = dir.display();
    let is_free = !dir.exists() || fs::read_dir(dir).is_ok_and(|mut files| files.next().is_none());
    ensure!(is_free, "{shown} is not empty; choose a new folder");
    let absolute = std::path::absolute(dir)?;
    let name = policy_name(&absolute.file_name().unwrap_or_default().to_string_lossy());
    let templates: &[&str] = if options.builtin {
        &["common", "builtin"]
    } else {
        &["common", "module", options.language.name()]
    };
    for template in templates.iter().filter_map(|folder| TEMPLATES.get_dir(folder)) {
        copy_template(template, dir, &name)?;
    }

    let mut steps = vec![format!("Made policy {name}. Next:"), format!("  cd {shown}")];
    if let Some(command) = options.language.set_up() {
        steps.push(format!("  {command}"));
    }
    if !options.builtin {
        steps.push("  sakeeper policy build".to_owned());
    }
    steps.push("  sakeeper policy test".to_owned());
    print(&steps)?;
    Ok(Exit::Clean)
}

fn copy_template(template: &Dir, dir: &Path, name: &str) -> anyhow::Result<()> {
    let mut folders = vec![template];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        for file in folder.files() {
            let mut path = dir.join(file.path().strip_prefix(template.path())?);
            let mut text = file.contents_utf8().unwrap_or_default().to_owned();
            // Those that need filling in, or that cargo and git would otherwise act on.
            if path.extension().is_some_and(|extension| extension == "in") {
                path.set_extension("");
                text = text.replace("NAME", name).replace("VERSION", env!("CARGO_PKG_VERSION"));
            }
            text = text.replace("\"my-policy\"", &format!("{name:?}"));
            fs::create_dir_all(path.parent().unwrap_or(dir))
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}

/// A name that suits both a crate and a Kubernetes object.
fn policy_name(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let usable = is_namespace_name(&name) && name.starts_with(|c: char| c.is_ascii_alphabetic());
    if usable { name } else { "policy".to_owned() }
}
