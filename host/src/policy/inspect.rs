use super::files::is_module;
use crate::exit::Exit;
use crate::flags::ModuleFlags;
use crate::output::Output;
use anyhow::{Context, anyhow};
use sakeeper_controller::loader::LoadedModule;
use sakeeper_controller::policy_source::{parse_file, policy_file};
use sakeeper_engine::document::{ModuleRef, PolicyDocument};
use sakeeper_sandbox::Size;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// A .wasm file, a policy document or its folder, builtin, kyverno, configmap://… or oci://…
    #[arg(default_value = ".")]
    module: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    modules: ModuleFlags,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let text = &options.module;
    let (reference, document) = if names_a_module(text) {
        // A file is then looked for beside this name, and so in the current folder.
        (ModuleRef::try_from(text.clone()).map_err(|why| anyhow!(why))?, PathBuf::from("here"))
    } else {
        let file = policy_file(Path::new(text));
        (parse_file(&file, PolicyDocument::parse)?.spec.module, file)
    };
    let loader = options.modules.open()?;
    let LoadedModule { module, verified_by, .. } =
        loader.get(&reference, Some(&document)).await.context(text.clone())?;
    let about = module.describe().context(text.clone())?;
    let mut json = serde_json::json!({
        "name": about.name,
        "version": about.version,
        "interfaceVersion": module.interface_version(),
        "digest": module.digest,
        "size": module.size,
        "imports": module.imports,
    });
    if let Some(key) = &verified_by {
        json["verifiedBy"] = key.as_str().into();
    }
    let imports =
        if module.imports.is_empty() { "none".to_owned() } else { module.imports.join(", ") };
    options.output.show(&json, || {
        let mut lines = vec![
            format!("name:      {}", about.name),
            format!("version:   {}", about.version),
            format!("interface: sakeeper:policy@{}", module.interface_version()),
            format!("digest:    {}", module.digest),
            format!("size:      {}", Size(module.size)),
            format!("imports:   {imports}"),
        ];
        if let Some(key) = &verified_by {
            lines.push(format!("verified:  by {key}"));
        }
        lines
    })?;
    Ok(Exit::Clean)
}

/// Whether the argument is a module's reference, and not a policy document or its folder.
fn names_a_module(text: &str) -> bool {
    let path = Path::new(text);
    text == "builtin"
        || (text == "kyverno" && !path.join("policy.yaml").exists())
        || text.contains("://")
        || is_module(path)
}
