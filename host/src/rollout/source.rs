//! Where the policies come from, and how they are made ready.

use super::Request;
use crate::cluster::{Client, Kind};
use crate::document::status::Status;
use crate::document::{self, PolicyDocument, Spec};
use crate::engine::{Engine, Member, Policy};
use crate::model::names::is_object_name;
use crate::model::{Grants, PolicyName};
use crate::modules::{Modules, Refusal};
use crate::sandbox::{Module, PolicyError};
use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A document takes the place of the resource of its name.
#[derive(Clone, Default)]
pub struct Source {
    pub files: Vec<PathBuf>,
    pub names: Vec<String>,
    /// Every resource.
    pub all: bool,
    /// The policy if there is no other.
    pub flags: Spec,
}

pub type Statuses = BTreeMap<PolicyName, Status>;

/// The policies as they are now.
pub struct Loaded {
    pub engine: Engine,
    pub statuses: Statuses,
    /// Of several policies, those that did not load. They keep what they had.
    pub failures: Vec<(Request, anyhow::Error)>,
}

impl Source {
    pub fn has_resources(&self) -> bool {
        self.all || !self.names.is_empty()
    }

    pub async fn load(&self, modules: &Modules, mut grants: Grants) -> anyhow::Result<Loaded> {
        let (mut requests, mut statuses) = (Vec::new(), Statuses::new());
        for file in &self.files {
            requests.extend(requests_in(file).await?);
        }
        if self.all {
            ensure!(
                requests.iter().all(|it| !it.name.is_empty()),
                "with --all-policies each document needs a metadata.name; add one"
            );
        }
        check_names(&requests)?;
        for resource in self.resources(modules).await? {
            let request = Request::of_resource(&resource);
            statuses.insert(request.name.clone(), Status::of_resource(&resource));
            requests
                .extend(Some(request).filter(|new| !requests.iter().any(|it| it.name == new.name)));
        }
        grants.earlier_secrets = earlier_secrets(&statuses);
        let is_set = self.all || self.names.len() > 1 || requests.len() > 1;
        let mut loaded = Loaded {
            engine: Engine::new(Vec::new(), is_set, Arc::new(grants)),
            statuses,
            failures: Vec::new(),
        };
        if self.files.is_empty() && !self.has_resources() {
            let policy =
                load(modules, &self.flags, None).await.context("the policy from the flags")?;
            loaded.engine = loaded.engine.with(Member::serving(&"".into(), policy));
        }
        for request in requests {
            let member = match request
                .load(modules)
                .await
                .map_err(|refusal| explained(&request, refusal, is_set))
            {
                Ok(member) => member,
                Err(error) if !is_set => return Err(error),
                Err(error) => {
                    let accepted = request.load_accepted(modules).await.and_then(Result::ok);
                    let member = accepted
                        .unwrap_or_else(|| Member::unloaded(&request.name, request.best_spec()));
                    loaded.failures.push((request, error));
                    member
                }
            };
            loaded.engine = loaded.engine.with(member);
        }
        Ok(loaded)
    }

    async fn resources(&self, modules: &Modules) -> anyhow::Result<Vec<Value>> {
        let mut resources = Vec::new();
        for name in &self.names {
            resources.push(get_resource(modules.cluster.client().await?, name).await?);
        }
        if self.all {
            resources.extend(list_resources(modules.cluster.client().await?).await?);
        }
        Ok(resources)
    }
}

/// The names of copies that were granted before, which only a resource remembers.
pub fn earlier_secrets(statuses: &Statuses) -> Vec<String> {
    statuses.values().flat_map(|status| status.secrets.keys().cloned()).collect()
}

fn explained(request: &Request, refusal: Refusal, is_set: bool) -> anyhow::Error {
    let name = &request.name;
    match (&request.file, refusal) {
        (Some(_), Refusal::InvalidSpec(problem)) => anyhow!(problem),
        (Some(file), refusal) if is_set => {
            anyhow!(refusal).context(format!("{}: policy {name}", file.display()))
        }
        (Some(file), refusal) => anyhow!(refusal).context(file.display().to_string()),
        (None, refusal) => anyhow!(refusal).context(format!("ServiceAccountPolicy {name}")),
    }
}

pub(super) async fn requests_in(file: &Path) -> anyhow::Result<Vec<Request>> {
    let documents = PolicyDocument::read_all(file).await?;
    let are_several = documents.len() > 1;
    let request = |(index, (name, spec)): (usize, (Option<String>, Result<Spec, String>))| {
        let place = if are_several { format!("document {}: ", index + 1) } else { String::new() };
        let spec = spec.map_err(|why| document::in_file(file, format!("{place}{why}")).to_string());
        let (name, file) = (name.unwrap_or_default().into(), Some(file.to_owned()));
        Request {
            name,
            uid: String::new(),
            generation: 0,
            spec,
            file,
            is_withdrawn: false,
            accepted: None,
        }
    };
    Ok(documents.into_iter().enumerate().map(request).collect())
}

/// Records go by these names, so each of several documents needs one of its own.
pub(super) fn check_names(requests: &[Request]) -> anyhow::Result<()> {
    let mut seen = BTreeSet::new();
    let is_bad = |it: &&Request| {
        requests.len() > 1 && (!is_object_name(&it.name) || !seen.insert(it.name.clone()))
    };
    let Some(Request { name, file, .. }) = requests.iter().find(is_bad) else { return Ok(()) };
    let problem = format!(
        "metadata.name is {name:?}, but each of the {} documents needs a valid name of its own",
        requests.len()
    );
    Err(document::in_file(file.as_deref().unwrap_or(Path::new("")), problem))
}

/// `document` is the file that the spec came from, if it came from one.
pub async fn load(
    modules: &Modules,
    spec: &Spec,
    document: Option<&Path>,
) -> Result<Policy, Refusal> {
    let (pinned, module) = modules.get(&spec.module, document).await?;
    Ok(configure(module, Spec { module: pinned, ..spec.clone() }).await?)
}

pub async fn configure(module: Arc<Module>, spec: Spec) -> Result<Policy, PolicyError> {
    let (runtime, settings) = (module.runtime.clone(), spec.settings.clone().into());
    let guest = runtime.offload(move || module.with_settings(&settings)).await??;
    Ok(Policy { spec: Arc::new(spec), guest: Arc::new(guest) })
}

/// Reads a ServiceAccountPolicy that has to exist.
pub async fn get_resource(client: &Client, name: &str) -> anyhow::Result<serde_json::Value> {
    client.get(&Kind::POLICY.all().named(name)).await?.ok_or_else(|| {
        anyhow!("there is no ServiceAccountPolicy {name:?}; create it with `sakeeper policy push`")
    })
}

pub async fn list_resources(client: &Client) -> anyhow::Result<Vec<Value>> {
    let list: Option<Value> = client.get(&Kind::POLICY.all()).await?;
    Ok(list.and_then(|list| list["items"].as_array().cloned()).unwrap_or_default())
}
