use super::rollout::{Rollout, RolloutOptions};
use crate::cli::Exit;
use crate::cli::output::print;
use crate::cluster::{Client, Kind, Write};
use crate::document::{self, ModuleRef, OciRef, OciVersion, PolicyDocument};
use crate::flags;
use crate::model::text::{digest, short_hash};
use crate::sandbox::{AllowedRoles, Size};
use crate::source::{Loader, read_module};
use anyhow::{Context, bail, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const CONFIG_MAP_LIMIT: Size = Size(1 << 20);
const KEY: &str = "policy.wasm";
const USUAL_NAMESPACE: &str = "sakeeper-system";

#[derive(clap::Args)]
pub struct Options {
    /// A policy document or its folder; for a registry, also a .wasm file
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Send the module to oci://REGISTRY/REPO:TAG, and nothing to the cluster
    registry: Option<OciRef>,
    /// Where a local module's ConfigMap goes: the controller's namespace
    /// [default: sakeeper-system if it exists, or else the context's]
    #[arg(short, long, value_name = "NAME", value_parser = flags::namespace_name)]
    namespace: Option<String>,
    #[command(flatten)]
    rollout: RolloutOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    match &options.registry {
        Some(reference) => to_registry(&options, reference).await,
        None if is_module(&options.path) => {
            bail!(
                "a module alone can only go to a registry; add oci://REGISTRY/REPO:TAG, or push policy.yaml"
            )
        }
        None => to_cluster(&options).await,
    }
}

pub fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "wasm")
}

async fn to_registry(options: &Options, reference: &OciRef) -> anyhow::Result<Exit> {
    ensure!(matches!(reference.version, OciVersion::Tag(_)), "push to a tag, not to a digest");
    let mut path = options.path.clone();
    if !is_module(&path) {
        let file = document::policy_file(&path);
        match document::read(&file, PolicyDocument::parse)?.spec.module {
            ModuleRef::File(module) => path = file.with_file_name(module),
            other => bail!("{}: spec.module is {other}, not a file to push", file.display()),
        }
    }
    let loader = Loader::new(&options.rollout.loader, AllowedRoles::Any)?;
    let bytes = read_module(&path, loader.runtime.limits().max_module_size)?;
    let module = loader.compile(bytes.clone()).await.context(path.display().to_string())?;
    let pushed = loader.registry.push(reference, bytes, &module.imports).await;
    print(&[pushed.context(format!("cannot push to {reference}"))?.to_string()])?;
    Ok(Exit::Clean)
}

async fn to_cluster(options: &Options) -> anyhow::Result<Exit> {
    let file = document::policy_file(&options.path);
    let document = document::read(&file, PolicyDocument::parse)?;
    let shown = file.display().to_string();
    let name =
        document.metadata.name.context(format!("{shown}: metadata.name is missing; add one"))?;
    let rollout = Rollout::begin(&name, &options.rollout).await?;
    let limit = rollout.loader.runtime.limits().max_module_size;
    let local = match &document.spec.module {
        ModuleRef::File(path) => Some(read_module(&file.with_file_name(path), limit)?),
        _ => None,
    };
    if let Some(size) = local.as_ref().map(|bytes| Size(bytes.len())) {
        ensure!(
            size <= CONFIG_MAP_LIMIT,
            "the module is {size}, but a ConfigMap holds {CONFIG_MAP_LIMIT}; use a registry: run \
             `sakeeper policy push {shown} oci://REGISTRY/REPO:TAG` and set spec.module to that"
        );
    }
    let policy = rollout.loader.load(&document.spec, Some(&file)).await.context(shown)?;
    if !rollout.preview(&policy).await? {
        return Ok(Exit::Findings);
    }
    let mut spec = policy.spec;
    if let Some(bytes) = local {
        ensure!(
            digest(&bytes) == policy.evaluator.module.digest,
            "the module changed meanwhile; push again"
        );
        let client = rollout.loader.client().await?;
        spec.module = upload(client, namespace(options, client).await?, &bytes).await?;
    }
    rollout.apply(&spec).await
}

async fn namespace(options: &Options, client: &Client) -> anyhow::Result<String> {
    if let Some(namespace) = &options.namespace {
        return Ok(namespace.clone());
    }
    match client.get::<Value>(&Kind::NAMESPACE.all().named(USUAL_NAMESPACE)).await {
        Ok(Some(_)) => Ok(USUAL_NAMESPACE.to_owned()),
        _ => Ok(options.rollout.loader.cluster.connect().await?.namespace().to_owned()),
    }
}

/// Immutable and named by digest, so that a rollback finds exactly what ran before.
async fn upload(client: &Client, namespace: String, module: &[u8]) -> anyhow::Result<ModuleRef> {
    let name = format!("sakeeper-module-{}", short_hash(module, 32));
    let body = json!({
        "metadata": {"name": name, "labels": {"sakeeper.dev/module": "true"}},
        "immutable": true,
        "binaryData": {KEY: BASE64_STANDARD.encode(module)},
    });
    let target = Kind::CONFIG_MAP.within(&namespace).named(&name);
    let stored: Option<Value> = match client.write(&target, Write::Create(&body)).await {
        Err(error) if error.is_lost_race() => client.get(&target).await?,
        other => Some(other?),
    };
    ensure!(
        stored.is_some_and(|stored| ["binaryData", "immutable"]
            .iter()
            .all(|key| stored[key] == body[key])),
        "ConfigMap {namespace}/{name} exists but is not this module, or is mutable; delete it"
    );
    Ok(ModuleRef::ConfigMap { namespace, name, key: KEY.to_owned() })
}
