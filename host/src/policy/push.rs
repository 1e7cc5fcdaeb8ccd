use super::deploy::{Deploy, DeployOptions};
use super::files::is_module;
use crate::ambiguous_words;
use crate::controllers_grants::{boundary_of, other_boundary_warning};
use crate::exit::Exit;
use crate::flags::values;
use crate::managers;
use crate::output::print;
use crate::warnings::Strict;
use anyhow::{Context, bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_controller::loader::{LoadedModule, Refusal};
use sakeeper_controller::policy_set::{Policy, configure};
use sakeeper_controller::policy_source::{look_where_kept, parse_file, policy_file};
use sakeeper_controller::resource::ServiceAccountPolicy;
use sakeeper_engine::document::{ModuleRef, OciRef, OnDelete, PolicyDocument, Spec};
use sakeeper_engine::model::{Size, short_hash};
use sakeeper_modules::{Artifact, BUNDLE_SUFFIX, CONFIG_MAP_LIMIT, MODULE_LABEL, files};
use serde_json::json;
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
    /// The ServiceAccountPolicy to write, and of several documents the one to take [default: the document's metadata.name]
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

fn read_document(file: &Path, options: &Options) -> anyhow::Result<PolicyDocument> {
    parse_file(file, |bytes| PolicyDocument::parse_named(bytes, options.name.as_deref()))
}

async fn to_registry(options: &Options, reference: &OciRef) -> anyhow::Result<Exit> {
    ensure!(reference.0.digest().is_none(), "push to a tag, not to a digest");
    let mut path = options.path.clone();
    if !is_module(&path) {
        let file = policy_file(&path);
        match read_document(&file, options)?.spec.module {
            ModuleRef::File(module) => path = file.with_file_name(module),
            other => bail!("{}: spec.module is {other}, not a file to push", file.display()),
        }
    }
    let loader = options.deploy.modules.open()?;
    let LoadedModule { module, artifact, .. } = loader
        .get(&ModuleRef::File(path.clone()), Some(Path::new("here")))
        .await
        .context(path.display().to_string())?;
    let pushed = loader.push(reference, &artifact, &module).await;
    let pinned = pushed.context(format!("cannot push to {reference}"))?;
    print(&[pinned.to_string()])?;
    Ok(Exit::Clean)
}

async fn to_cluster(options: &Options) -> anyhow::Result<Exit> {
    let file = policy_file(&options.path);
    let PolicyDocument { metadata, mut spec, .. } = read_document(&file, options)?;
    options.strict.judge(&ambiguous_words::check(&file))?;
    let shown = files::name(&file);
    let name = options.name.clone().or(metadata.name);
    let name =
        name.context(format!("{shown}: metadata.name is missing; add one, or give --name"))?;

    let loader = options.deploy.modules.open()?;
    let client = loader.cluster.client().await?;
    let resource = ApiError::unless_gone(client.api::<ServiceAccountPolicy>().get(&name).await)?;
    if let Some(resource) = &resource {
        managers::check_write(resource, options.force)?;
        keep_operators_fields(&mut spec, resource)?;
        if let Some(warning) = other_boundary_warning(&file, spec.boundary.as_ref(), resource) {
            tracing::warn!("{warning}");
        }
    }
    let boundary = spec.boundary.clone();
    let deploy = Deploy {
        client,
        loader: &loader,
        options: &options.deploy,
        name: &name,
        resource,
        boundary,
    };
    if !deploy.can_plan_with(&spec.module).await? {
        Refusal::check_module(&spec.module, spec.boundary.as_deref()).context(shown)?;
        if !deploy.confirm_change()? {
            return Ok(Exit::Findings);
        }
        return deploy.apply(&spec, None, options.release).await;
    }

    let is_local = matches!(spec.module, ModuleRef::File(_));
    if is_local {
        // Before it is compiled, which takes long for just those that are too large.
        let artifact = loader.fetch(&spec.module, Some(&file)).await?;
        check_fits_in_config_map(&artifact, &shown)?;
        let namespace = namespace(options, client).await;
        let uploaded = in_config_map(namespace, config_map_name(&artifact));
        Refusal::check_module(&uploaded, spec.boundary.as_deref()).context(format!(
            "{shown}: its module would go in a ConfigMap, whose namespace -n chooses"
        ))?;
    }
    look_where_kept(&loader, &deploy.status());
    let LoadedModule { pinned, module, artifact, .. } =
        loader.get(&spec.module, Some(&file)).await.context(shown.clone())?;
    if spec.module.is_tag() {
        tracing::info!("{} is {pinned} now, and the policy will name that", spec.module);
    }
    Refusal::check_module(&pinned, spec.boundary.as_deref()).context(shown.clone())?;
    spec.module = pinned;
    let guest = configure(module, &spec).await.context(shown.clone())?;
    let policy = Policy::loaded(&name.as_str().into(), spec.clone(), guest);
    if !deploy.preview(policy, shown, options.strict).await? {
        return Ok(Exit::Findings);
    }

    if is_local {
        spec.module = upload(client, namespace(options, client).await, &artifact).await?;
    }
    deploy.apply(&spec, None, options.release).await
}

/// A team's file need not repeat what only the operator may change.
fn keep_operators_fields(spec: &mut Spec, live: &ServiceAccountPolicy) -> anyhow::Result<()> {
    if spec.boundary.is_some() {
        return Ok(());
    }
    spec.boundary = boundary_of(live);
    ensure!(
        spec.boundary.is_some() || json!(live.spec)["boundary"].is_null(),
        "the boundary of the policy in the cluster is invalid, and the file has none; correct it first"
    );
    if spec.boundary.is_some() && live.spec.orphans() {
        spec.on_delete = OnDelete::Orphan;
    }
    Ok(())
}

fn check_fits_in_config_map(module: &Artifact, document: &str) -> anyhow::Result<()> {
    let size = Size(module.wasm.len() + module.bundle().map_or(0, str::len));
    let limit = Size(CONFIG_MAP_LIMIT);
    ensure!(
        size <= limit,
        "the module is {size}, but a ConfigMap holds {limit}; use a registry: run \
         `sakeeper policy push {document} oci://REGISTRY/REPO:TAG` and set spec.module to that"
    );
    Ok(())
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
    let name = config_map_name(module);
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
    let is_same = stored.binary_data == wanted.binary_data && stored.data == wanted.data;
    ensure!(
        is_same && stored.immutable == Some(true),
        "ConfigMap {namespace}/{name} exists but is not this module, or is mutable; delete it"
    );
    Ok(in_config_map(namespace, name))
}

fn config_map_name(module: &Artifact) -> String {
    let content = [&module.wasm, module.bundle().unwrap_or_default().as_bytes()].concat();
    format!("sakeeper-module-{}", short_hash(&content, 32))
}

fn in_config_map(namespace: String, name: String) -> ModuleRef {
    ModuleRef::ConfigMap { namespace, name, key: KEY.to_owned() }
}
