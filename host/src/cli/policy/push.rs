use super::deploy::{Deploy, DeployOptions};
use super::files::is_module;
use super::managers;
use crate::cli::Exit;
use crate::cli::flags::values;
use crate::cli::output::print;
use crate::cli::warnings::Strict;
use crate::cluster::{ApiError, Client, Kind};
use crate::document::{self, ModuleRef, OciRef, OciVersion, PolicyDocument, Spec};
use crate::model::short_hash;
use crate::modules::{Artifact, BUNDLE_SUFFIX, CONFIG_MAP_LIMIT, Got, MODULE_LABEL};
use crate::rollout::configure;
use crate::sandbox::Size;
use anyhow::{Context, bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use std::path::{Path, PathBuf};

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
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace_name)]
    namespace: Option<String>,
    /// The ServiceAccountPolicy to write [default: the document's metadata.name]
    #[arg(long, value_name = "NAME", visible_alias = "policy-name", value_parser = values::object_name)]
    name: Option<String>,
    /// If maxRemovals holds this version, release it without asking
    #[arg(long)]
    release: bool,
    /// Write even to a policy that Helm or a GitOps tool manages without server-side apply
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    deploy: DeployOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    match &options.registry {
        Some(reference) => to_registry(&options, reference).await,
        None if is_module(&options.path) => bail!(
            "a module alone can only go to a registry; add oci://REGISTRY/REPO:TAG, or push \
             policy.yaml"
        ),
        None => to_cluster(&options).await,
    }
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
    let modules = options.deploy.modules.open()?;
    let Got { module, artifact, .. } = modules
        .get(&ModuleRef::File(path.clone()), Some(Path::new("here")))
        .await
        .context(path.display().to_string())?;
    let pushed = modules.fetcher.registry.push(reference, &artifact, &module).await;
    print(&[pushed.context(format!("cannot push to {reference}"))?.to_string()])?;
    Ok(Exit::Clean)
}

async fn to_cluster(options: &Options) -> anyhow::Result<Exit> {
    let file = document::policy_file(&options.path);
    let document = document::read(&file, PolicyDocument::parse)?;
    let shown = crate::files::name(&file);
    let name = options.name.clone().or(document.metadata.name);
    let name =
        name.context(format!("{shown}: metadata.name is missing; add one, or give --name"))?;
    let modules = options.deploy.modules.open()?;
    let client = modules.cluster.client().await?;
    let resource = client.get(&Kind::POLICY.all().named(&name)).await?;
    if let Some(resource) = &resource {
        managers::check_write(resource, options.force)?;
    }
    let deploy =
        Deploy { client, modules: &modules, options: &options.deploy, name: &name, resource };
    let is_local = matches!(document.spec.module, ModuleRef::File(_));
    if is_local {
        // Before it is compiled, which takes long for just those that are too large.
        let (local, _) = modules.fetcher.fetch(&document.spec.module, Some(&file)).await?;
        let size = Size(local.wasm.len() + local.bundle().map_or(0, str::len));
        ensure!(
            size <= CONFIG_MAP_LIMIT,
            "the module is {size}, but a ConfigMap holds {CONFIG_MAP_LIMIT}; use a registry: run \
             `sakeeper policy push {shown} oci://REGISTRY/REPO:TAG` and set spec.module to that"
        );
    }
    modules.look_where_kept(&deploy.status());
    let Got { pinned, module, artifact, .. } =
        modules.get(&document.spec.module, Some(&file)).await.context(shown.clone())?;
    if document.spec.module.is_tag() {
        tracing::info!("{} is {pinned} now, and the policy will name that", document.spec.module);
    }
    let policy =
        configure(module, Spec { module: pinned, ..document.spec }).await.context(shown.clone())?;
    if !deploy.preview(&policy, shown, options.strict).await? {
        return Ok(Exit::Findings);
    }
    let mut spec = Spec::clone(&policy.spec);
    if is_local {
        spec.module = upload(client, namespace(options, client).await, &artifact).await?;
    }
    deploy.apply(&spec, None, options.release).await
}

async fn namespace(options: &Options, client: &Client) -> String {
    match &options.namespace {
        Some(namespace) => namespace.clone(),
        None if client.api::<Namespace>().get(USUAL_NAMESPACE).await.is_ok() => {
            USUAL_NAMESPACE.to_owned()
        }
        None => client.config().default_namespace.clone(),
    }
}

/// Immutable and named by digest, so that a rollback finds exactly what ran before.
async fn upload(
    client: &Client,
    namespace: String,
    module: &Artifact,
) -> anyhow::Result<ModuleRef> {
    let content = [&module.wasm, module.bundle().unwrap_or_default().as_bytes()].concat();
    let name = format!("sakeeper-module-{}", short_hash(&content, 32));
    let mut wanted = ConfigMap {
        immutable: Some(true),
        binary_data: Some([(KEY.to_owned(), ByteString(module.wasm.to_vec()))].into()),
        data: module
            .bundle()
            .map(|bundle| [(format!("{KEY}{BUNDLE_SUFFIX}"), bundle.to_owned())].into()),
        ..Default::default()
    };
    wanted.metadata.labels = Some([(MODULE_LABEL.into(), "true".into())].into());
    wanted.metadata.name = Some(name.clone());
    let api = client.api_in(&namespace);
    let stored = match api.create(&Default::default(), &wanted).await.map_err(ApiError::from) {
        Err(error) if error.is_lost_race() => api.get(&name).await.map_err(ApiError::from)?,
        other => other?,
    };
    ensure!(
        (stored.binary_data, stored.data, stored.immutable)
            == (wanted.binary_data, wanted.data, Some(true)),
        "ConfigMap {namespace}/{name} exists but is not this module, or is mutable; delete it"
    );
    Ok(ModuleRef::ConfigMap { namespace, name, key: KEY.to_owned() })
}
