use super::files::is_module;
use crate::cli::Exit;
use crate::cli::flags::ModuleFlags;
use crate::cli::output::Output;
use crate::document::{self, ModuleRef, PolicyDocument};
use crate::modules::Got;
use crate::sandbox::Size;
use anyhow::{Context, anyhow};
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
    let path = Path::new(text);
    let (reference, beside) = if text == "builtin"
        || (text == "kyverno" && !path.join("policy.yaml").exists())
        || text.contains("://")
        || is_module(path)
    {
        (ModuleRef::try_from(text.clone()).map_err(|why| anyhow!(why))?, PathBuf::from("here"))
    } else {
        let file = document::policy_file(path);
        (document::read(&file, PolicyDocument::parse)?.spec.module, file)
    };
    let modules = options.modules.open()?;
    let Got { module, verified_by, .. } =
        modules.get(&reference, Some(&beside)).await.context(text.clone())?;
    let about = module.describe().context(text.clone())?;
    let mut json = serde_json::json!({
        "name": about.name,
        "version": about.version,
        "interfaceVersion": module.interface_version(),
        "digest": module.digest,
        "size": module.size,
        "imports": module.imports,
    });
    verified_by.iter().for_each(|key| json["verifiedBy"] = key.as_str().into());
    let imports =
        if module.imports.is_empty() { "none".to_owned() } else { module.imports.join(", ") };
    options.output.show(&json, || {
        let lines = [
            format!("name:      {}", about.name),
            format!("version:   {}", about.version),
            format!("interface: sakeeper:policy@{}", module.interface_version()),
            format!("digest:    {}", module.digest),
            format!("size:      {}", Size(module.size)),
            format!("imports:   {imports}"),
        ];
        lines
            .into_iter()
            .chain(verified_by.iter().map(|key| format!("verified:  by {key}")))
            .collect()
    })?;
    Ok(Exit::Clean)
}
