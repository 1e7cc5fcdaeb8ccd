//! Where the policies come from, and how they are made ready.

use super::{History, Request};
use crate::cluster::{Client, Kind};
use crate::document::status::Status;
use crate::document::{self, PolicyDocument, Spec};
use crate::engine::{Engine, Member, Policy};
use crate::files;
use crate::kinds::{Follows, Peers};
use crate::model::names::is_object_name;
use crate::model::{Grants, PolicyName, quoted};
use crate::modules::{Got, Modules, Refusal};
use crate::sandbox::{Module, PolicyError};
use anyhow::{anyhow, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A document takes the place of the resource of its name.
#[derive(Clone, Default)]
pub struct Source {
    pub files: Vec<PathBuf>,
    pub names: Vec<String>,
    /// Also the resources that have this label, with this value.
    pub label: Option<(String, String)>,
    /// Every resource.
    pub all: bool,
    /// The policy if there is no other.
    pub flags: Spec,
}

pub type Statuses = BTreeMap<PolicyName, Status>;

/// What a [`Source`] asks for now.
pub struct Requests {
    pub all: Vec<Request>,
    pub statuses: Statuses,
    pub peers: Peers,
}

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

    pub fn follows(&self, resource: &Value) -> bool {
        let metadata = &resource["metadata"];
        let is_labelled =
            self.label.as_ref().is_some_and(|(key, value)| metadata["labels"][key] == *value);
        self.all || is_labelled || self.names.iter().any(|name| metadata["name"] == *name)
    }

    /// With nothing known yet of other controllers' policies.
    pub fn peers(&self) -> Peers {
        let follows = if self.all {
            Follows::AllResources
        } else if !self.names.is_empty() {
            Follows::Names(self.names.clone())
        } else if !self.files.is_empty() {
            Follows::Files
        } else {
            Follows::Nothing
        };
        Peers { follows, others: None }
    }

    /// The flags that choose it.
    pub fn flags(&self) -> String {
        let files = self.files.iter().map(|file| format!(" --policy {}", quoted(file.display())));
        let names = self.names.iter().map(|name| format!(" --policy-name {name}"));
        files.chain(names).chain(self.all.then(|| " --all-policies".to_owned())).collect()
    }

    pub async fn load(&self, modules: &Modules, grants: Grants) -> anyhow::Result<Loaded> {
        self.read(modules).await?.load(modules, grants).await
    }

    pub async fn read(&self, modules: &Modules) -> anyhow::Result<Requests> {
        let (mut all, mut statuses) = (Vec::new(), Statuses::new());
        for file in &self.files {
            all.extend(requests_in(file).await?);
        }
        if self.all {
            ensure!(
                all.iter().all(|it| !it.name.is_empty()),
                "with --all-policies each document needs a metadata.name; add one"
            );
        }
        check_names(&all)?;
        for resource in self.resources(modules).await? {
            let request = Request::of_resource(&resource);
            let status = Status::of_resource(&resource);
            modules.look_where_kept(&status);
            statuses.insert(request.name.clone(), status);
            match all.iter_mut().find(|it| it.name == request.name) {
                Some(document) => request.accepted.iter().for_each(|it| document.keep_to(it)),
                None => all.push(request),
            }
        }
        if self.files.is_empty() && !self.has_resources() {
            all.push(Request::of_spec("", Ok(self.flags.clone()), None));
        }
        Ok(Requests { peers: self.peers(), all, statuses })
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

/// Adds the names of the cluster's policies that are not `own`, if they can be listed.
pub async fn look_for_peers(peers: &Peers, own: &[PolicyName], client: &Client) -> Peers {
    let others = list_resources(client).await.ok().map(|resources| {
        let others =
            names_of(&resources).into_iter().filter(|name| !own.iter().any(|own| **own == **name));
        others.map(str::to_owned).collect()
    });
    Peers { follows: peers.follows.clone(), others }
}

impl Requests {
    pub async fn load(self, modules: &Modules, mut grants: Grants) -> anyhow::Result<Loaded> {
        let Self { all, statuses, peers } = self;
        let (are_several, runs_files) = (all.len() > 1, peers.follows == Follows::Files);
        grants.earlier_secrets = earlier_secrets(&statuses);
        let (mut engine, mut failures) =
            (Engine::new(Vec::new(), peers, Arc::new(grants)), Vec::new());
        for request in all {
            let loaded = request.load(modules).await;
            let member = match loaded.map_err(|refusal| explained(&request, refusal, are_several)) {
                // Beside resources, a document only stands in for one.
                Ok(member) => Member { is_from_file: runs_files, ..member },
                Err(error) if !are_several => return Err(error),
                Err(error) => {
                    let accepted = request.load_accepted(modules).await.and_then(Result::ok);
                    let member = accepted
                        .unwrap_or_else(|| Member::unloaded(&request.name, request.best_spec()));
                    failures.push((request, error));
                    member
                }
            };
            engine = engine.with(member);
        }
        Ok(Loaded { engine, statuses, failures })
    }
}

/// The version that was let in before this one, if the status knows of one and it loads.
pub async fn earlier_version(
    member: &Member,
    status: &Status,
    modules: &Modules,
) -> Option<Member> {
    let history = History::of(status);
    if history.admitted.is_none() || history.has_admitted(member) {
        return None;
    }
    Request::of_accepted(&member.name, status)?.load(modules).await.ok()
}

/// The names of copies that were granted before, which only a resource remembers.
pub fn earlier_secrets(statuses: &Statuses) -> Vec<String> {
    statuses.values().flat_map(|status| status.secrets.keys().cloned()).collect()
}

fn explained(request: &Request, refusal: Refusal, are_several: bool) -> anyhow::Error {
    let name = &request.name;
    match (&request.file, refusal) {
        (Some(_), Refusal::InvalidSpec(problem)) => anyhow!(problem),
        (Some(file), refusal) if are_several => {
            anyhow!(refusal).context(format!("{}: policy {name}", files::name(file)))
        }
        (Some(file), refusal) => anyhow!(refusal).context(files::name(file)),
        (None, refusal) if name.is_empty() => anyhow!(refusal).context("the policy from the flags"),
        (None, refusal) => anyhow!(refusal).context(format!("ServiceAccountPolicy {name}")),
    }
}

pub(super) async fn requests_in(file: &Path) -> anyhow::Result<Vec<Request>> {
    let request = |(name, spec): (Option<String>, Result<Spec, String>)| {
        let spec = spec.map_err(|why| document::in_file(file, why).to_string());
        Request::of_spec(&name.unwrap_or_default(), spec, Some(file))
    };
    Ok(PolicyDocument::read_all(file).await?.into_iter().map(request).collect())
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
    let Got { pinned, module, .. } = modules.get(&spec.module, document).await?;
    Ok(configure(module, Spec { module: pinned, ..spec.clone() }).await?)
}

pub async fn configure(module: Arc<Module>, spec: Spec) -> Result<Policy, PolicyError> {
    let (runtime, settings) = (module.runtime.clone(), spec.settings.clone().into());
    let guest = runtime.offload(move || module.with_settings(&settings)).await??;
    Ok(Policy { spec: Arc::new(spec), guest: Arc::new(guest) })
}

/// Reads a ServiceAccountPolicy that has to exist.
pub async fn get_resource(client: &Client, name: &str) -> anyhow::Result<serde_json::Value> {
    if let Some(resource) = client.get(&Kind::POLICY.all().named(name)).await? {
        return Ok(resource);
    }
    let fix = match &names_of(&list_resources(client).await.unwrap_or_default())[..] {
        [] => format!("create it with `sakeeper policy push FILE --name {name}`"),
        names => format!("the cluster has {}", names.join(", ")),
    };
    Err(anyhow!("there is no ServiceAccountPolicy {name:?}; {fix}"))
}

pub fn names_of(resources: &[Value]) -> Vec<&str> {
    resources.iter().filter_map(|resource| resource["metadata"]["name"].as_str()).collect()
}

pub async fn list_resources(client: &Client) -> anyhow::Result<Vec<Value>> {
    let list: Option<Value> = client.get(&Kind::POLICY.all()).await?;
    Ok(list.and_then(|list| list["items"].as_array().cloned()).unwrap_or_default())
}
