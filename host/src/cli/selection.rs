//! Which policies a command uses, under which grants, and how it says so.

use super::flags::PolicyFlags;
use crate::cluster::Cluster;
use crate::document::KIND;
use crate::document::status::Status;
use crate::engine::Engine;
use crate::files;
use crate::model::{Grants, PolicyName, printable, quoted};
use crate::modules::Modules;
use crate::rollout::{
    Loaded, Request, Requests, Source, Statuses, list_resources, look_for_peers, names_of,
};
use serde::Serialize;

pub struct Selection {
    pub engine: Engine,
    pub statuses: Statuses,
    pub used: Vec<Used>,
    /// What stands between a policy as it is written and its serving.
    pub refusals: Vec<(PolicyName, String)>,
}

/// One policy, and where it came from.
#[derive(Clone, Serialize)]
pub struct Used {
    pub name: PolicyName,
    pub source: String,
    /// Whether the command was asked about it, rather than having it along.
    #[serde(skip)]
    pub is_subject: bool,
}

/// Which version of a resource to take.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Latest,
    Serving,
}

impl Selection {
    /// A resource comes with the others that its controller follows, and with that one's grants.
    pub async fn load(
        flags: &PolicyFlags,
        modules: &Modules,
        grants: Grants,
        version: Version,
    ) -> anyhow::Result<Self> {
        let source = flags.source();
        let mut requests = source.read(modules).await?;
        let is_subject = |it: &&Request| source.files.is_empty() || it.file.is_some();
        let subjects =
            Vec::from_iter(requests.all.iter().filter(is_subject).map(|it| it.name.clone()));
        let own = subjects.iter().filter_map(|name| requests.statuses.get(name));
        let status =
            own.chain(requests.statuses.values()).find(|it| it.observed_generation > 0).cloned();
        if let Some(status) = status.as_ref().filter(|it| !source.all && !it.followed.is_empty()) {
            requests = followed_with(status, &source.names, modules).await?;
        }
        let grants = with_defaults(grants, &status.unwrap_or_default());
        let mut selection = Self::of(requests, modules, grants, version).await?;
        for used in &mut selection.used {
            used.is_subject = subjects.contains(&used.name);
            if !flags.are_given() {
                "no policy was given, so this is a bare `default` in every namespace"
                    .clone_into(&mut used.source);
            }
        }
        Ok(selection)
    }

    /// A document that does not load is an error. A resource among others keeps what it had.
    pub async fn of(
        mut requests: Requests,
        modules: &Modules,
        grants: Grants,
        version: Version,
    ) -> anyhow::Result<Self> {
        let (mut used, mut refusals) = (Vec::new(), Vec::new());
        let are_several = requests.all.len() > 1;
        for request in &mut requests.all {
            let (name, latest) = (request.name.clone(), request.generation);
            let refusal = requests.statuses.get(&name).and_then(|it| it.refusal_of(latest));
            // A plan of the latest version shows its hold for itself.
            let refusal =
                refusal.filter(|refusal| refusal.reason != "Held" || version == Version::Serving);
            refusals.extend(refusal.map(|it| {
                let text = format!(
                    "{KIND} {name}: generation {latest} is refused ({}): {}",
                    it.reason, it.message
                );
                (name.clone(), printable(&text))
            }));
            if let Some(accepted) = request.as_accepted()
                && (version == Version::Serving || (refusal.is_some() && are_several))
            {
                *request = accepted;
            }
            used.push(Used { source: source_of(request, latest), name, is_subject: false });
        }
        let Loaded { engine, statuses, failures } = requests.load(modules, grants).await?;
        for (request, error) in failures {
            if request.file.is_some() {
                return Err(error);
            }
            refusals.retain(|(name, _)| *name != request.name);
            refusals.push((request.name, format!("{error:#}; it keeps what it had")));
        }
        Ok(Self { engine, statuses, used, refusals })
    }

    /// The engine, with what the cluster shows of other controllers' policies.
    pub async fn engine_with_peers(&self, modules: &Modules) -> anyhow::Result<Engine> {
        let mut engine = self.engine.clone();
        engine.peers =
            look_for_peers(&engine.peers, &engine.names(), modules.cluster.client().await?)
                .await
                .into();
        Ok(engine)
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |Used { name, source, .. }: &Used| match &**name {
            "" => format!("Policy: {source}"),
            name => format!("Policy {name}: {source}"),
        };
        self.used.iter().map(|used| printable(&line(used))).collect()
    }
}

fn source_of(request: &Request, latest: u64) -> String {
    match (&request.file, request.generation) {
        (Some(file), _) => files::name(file),
        _ if request.uid.is_empty() => "the built-in, with the scope from the flags".to_owned(),
        _ if request.is_withdrawn => "in the cluster, deleted and being withdrawn".to_owned(),
        (_, used) if used == latest => format!("in the cluster, generation {used}"),
        (_, used) => {
            format!("in the cluster, generation {used}, which is serving in place of {latest}")
        }
    }
}

/// The resources that the controller which wrote this status follows, and `more`.
pub async fn followed_with(
    status: &Status,
    more: &[String],
    modules: &Modules,
) -> anyhow::Result<Requests> {
    let (all, client) = (status.followed == ["*"], modules.cluster.client().await?);
    let mut source = Source { all, ..Source::default() };
    for name in status.followed.iter().chain(more).filter(|_| !all) {
        let found: Option<serde_json::Value> =
            client.get(&crate::cluster::Kind::POLICY.all().named(name)).await?;
        source.names.extend(found.map(|_| name.clone()));
    }
    let peers = Source { names: [&status.followed, more].concat(), ..source.clone() }.peers();
    if !source.has_resources() {
        return Ok(Requests { all: Vec::new(), statuses: Statuses::new(), peers });
    }
    Ok(Requests { peers, ..source.read(modules).await? })
}

/// Each sort of grant that no flag gives is the controller's, as its status has it.
pub fn with_defaults(mut grants: Grants, status: &Status) -> Grants {
    fn fill<T: std::str::FromStr>(given: &mut Vec<T>, stored: &[String]) {
        if given.is_empty() {
            given.extend(stored.iter().filter_map(|text| text.parse().ok()));
        }
    }
    grants.revoke_bindings |= status.revoke_bindings;
    // What the controller lacks it refuses, also for a command that would allow everything.
    grants.lenient &= status.observed_generation == 0;
    fill(&mut grants.namespaces, &status.namespaces);
    fill(&mut grants.roles, &status.allowed_roles);
    fill(&mut grants.subjects, &status.allowed_subjects);
    fill(&mut grants.secrets, &status.allowed_secrets);
    fill(&mut grants.revoke_secrets, &status.revoke_secrets);
    grants
}

/// For a command that was given no policy: those in the cluster, and what to type instead.
pub async fn overlooked(flags: &PolicyFlags, cluster: &Cluster) -> Option<String> {
    let client = (!flags.are_given()).then_some(cluster)?.client().await.ok()?;
    let resources = list_resources(client).await.ok()?;
    let names = names_of(&resources);
    let is_followed =
        |resource: &&serde_json::Value| Status::of_resource(resource).observed_generation > 0;
    let followed = names_of(&Vec::from_iter(resources.iter().filter(is_followed).cloned()))
        .iter()
        .map(|it| format!("--policy-name {it}"))
        .collect::<Vec<_>>();
    let choice = match (&names[..], &followed[..]) {
        ([], _) => return None,
        (_, [only]) => only.clone(),
        ([only], _) => format!("--policy-name {only}"),
        _ => "--all-policies".to_owned(),
    };
    Some(format!(
        "no policy was given, so this ignores the cluster's {KIND} {}; run `{} {choice}`",
        names.join(", "),
        typed_command()
    ))
}

pub fn typed_command() -> String {
    let arguments =
        std::env::args_os().skip(1).map(|it| format!(" {}", quoted(it.to_string_lossy())));
    format!("sakeeper{}", String::from_iter(arguments))
}
