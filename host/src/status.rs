//! Every policy at a glance, from what the controller has written.

use crate::exit::Exit;
use crate::flags::{ClusterFlags, values};
use crate::logging::Progress;
use crate::output::{Output, columns};
use crate::rights::{ReadablePolicies, is_forbidden, readable_policies};
use crate::rollout::lacks_deployed_grants;
use console::style;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ListParams;
use sakeeper_controller::cluster::{ApiError, Client, Cluster, list_readable};
use sakeeper_controller::resource::{
    self, Condition, HELD, NamespaceNote, ServiceAccountPolicy, Status,
};
use sakeeper_engine::document::KIND;
use sakeeper_engine::model::printable;
use serde::Serialize;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const POLL_PERIOD: Duration = Duration::from_millis(500);
const NAMESPACES_SHOWN: usize = 3;
/// `sha256:` and twelve digits.
const DIGEST_SHOWN: usize = 19;
const TITLES: [&str; 8] =
    ["NAME", "STATE", "SERVING", "IN SCOPE", "FAILING", "HELD", "LEFT OVER", "MODULE"];

type Row = [String; TITLES.len()];

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicies to show [default: all that you may read]
    #[arg(value_name = "NAME", value_parser = values::object_name)]
    names: Vec<String>,
    /// The same, spelt as for `run`
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    policy_name: Vec<String>,
    /// Wait for a rollout to end, and exit 1 if anything is failing, held, refused or left over
    #[arg(long)]
    strict: bool,
    /// How long --strict waits before it exits 1
    #[arg(long, value_name = "DURATION", default_value = "2m", requires = "strict", value_parser = values::duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicySummary {
    name: String,
    state: &'static str,
    generation: u64,
    serving_generation: Option<u64>,
    module: Option<String>,
    digest: Option<String>,
    in_scope: usize,
    failing: usize,
    held: usize,
    leftovers: usize,
    /// What needs attention.
    messages: Vec<String>,
    #[serde(skip)]
    lacks_a_source: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Leader {
    lease: String,
    /// `None` while nobody leads, or that cannot be read.
    holder: Option<String>,
    detail: String,
    /// The user may read the Lease, and it shows no live leader.
    #[serde(skip)]
    is_vacant: bool,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let Options { names, policy_name, strict, timeout, output, cluster } = options;
    let names = [names, policy_name].concat();
    let cluster = Cluster::new(cluster.into_options());
    let client = cluster.client().await?;
    let Reading { resources, leaders, awaited } =
        read_when_settled(client, &names, strict.then_some(timeout)).await?;
    let policies: Vec<PolicySummary> =
        resources.iter().map(|resource| PolicySummary::of(resource, &cluster.flags())).collect();
    let json = serde_json::json!({"policies": policies, "leaders": leaders});
    output.show(&json, || lines(&policies, &leaders))?;
    if !strict {
        return Ok(Exit::Clean);
    }
    anyhow::ensure!(!policies.is_empty(), "--strict has nothing to judge: there is no {KIND}");
    let troubled = policies.iter().filter(|policy| policy.needs_attention());
    let names: Vec<&str> = troubled.map(|policy| policy.name.as_str()).collect();
    if !names.is_empty() {
        tracing::warn!("--strict found something wrong with {}", names.join(", "));
    }
    if let Some(awaited) = &awaited {
        tracing::warn!("--strict stopped waiting at its --timeout: {}", printable(awaited));
    }
    Ok(Exit::findings_if(!names.is_empty() || awaited.is_some()))
}

struct Reading {
    resources: Vec<ServiceAccountPolicy>,
    leaders: Vec<Leader>,
    /// What it was still waiting for at the timeout.
    awaited: Option<String>,
}

/// Without a `timeout`, it waits for nothing.
async fn read_when_settled(
    client: &Client,
    names: &[String],
    timeout: Option<Duration>,
) -> anyhow::Result<Reading> {
    let started = Instant::now();
    let _progress = Progress::start("waiting for the controller");
    loop {
        let ReadablePolicies { policies: resources, are_all } =
            read(client, names.to_vec()).await?;
        let leases = resources.iter().filter_map(|resource| resource.status().lease).collect();
        let leaders = leaders(client, &leases).await;
        let awaited = match timeout {
            Some(_) => awaited(client, &resources, &leaders).await?,
            None => None,
        };
        if awaited.is_none() || timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            if !are_all {
                tracing::info!(
                    "you may not list policies, so these are the ones that your roles name"
                );
            }
            return Ok(Reading { resources, leaders, awaited });
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// The first reason why the statuses are not yet those of a live leader that has finished its sweep.
async fn awaited(
    client: &Client,
    resources: &[ServiceAccountPolicy],
    leaders: &[Leader],
) -> anyhow::Result<Option<String>> {
    for resource in resources {
        let name = resource.name();
        let lease = resource.status().lease;
        let leader = leaders.iter().find(|leader| Some(&leader.lease) == lease.as_ref());
        if leader.is_some_and(|leader| leader.is_vacant) {
            return Ok(Some(format!("the controller of {name} has no leader")));
        }
        match PolicySummary::of(resource, "").state {
            state @ ("Pending" | "Reconciling" | "Deleting") => {
                return Ok(Some(format!("{name} is still {state}")));
            }
            "Ready" if lacks_deployed_grants(client, resource).await? => {
                return Ok(Some(format!("no pod with the Deployment's grants has judged {name}")));
            }
            _ => {}
        }
    }
    Ok(None)
}

async fn read(client: &Client, names: Vec<String>) -> anyhow::Result<ReadablePolicies> {
    if names.is_empty() {
        return readable_policies(client).await;
    }
    let mut resources = Vec::new();
    for name in BTreeSet::from_iter(names) {
        resources.push(resource::get(client, &name).await?);
    }
    Ok(ReadablePolicies { policies: resources, are_all: true })
}

impl PolicySummary {
    fn of(resource: &ServiceAccountPolicy, cluster_flags: &str) -> Self {
        let name = resource.name();
        let generation = resource.generation();
        let status = resource.status();
        let refusal = status.refusal_of(generation);
        let mut messages = Vec::new();
        let state = if resource.is_deleted() {
            "Deleting"
        } else if let Some(problem) = status.problem() {
            messages.push(format!("The controller cannot report, because {problem}."));
            "Unknown"
        } else if status.observed_generation != generation {
            messages.push(format!("No controller has judged generation {generation} yet."));
            "Pending"
        } else if refusal.is_some_and(|refusal| refusal.reason == HELD) {
            "Held"
        } else if let Some(Condition { reason, message, .. }) = refusal {
            messages.push(format!("Generation {generation} is refused ({reason}): {message}"));
            messages.push(match &status.accepted {
                Some(accepted) => format!(
                    "Generation {} is serving; `sakeeper policy rollback {name}{cluster_flags}` returns to it.",
                    accepted.generation
                ),
                None => "No version of it is serving.".to_owned(),
            });
            "Refused"
        } else if status.condition("Reconciling").is_some() {
            "Reconciling"
        } else {
            if status.in_scope == 0 {
                messages.push("No namespace is in scope.".to_owned());
            }
            "Ready"
        };
        messages.extend(warnings(&status, name, cluster_flags));
        Self {
            name: name.to_owned(),
            state,
            generation,
            serving_generation: status.accepted.as_ref().map(|accepted| accepted.generation),
            module: status.accepted.as_ref().map(|accepted| accepted.spec.module.to_string()),
            lacks_a_source: status
                .condition("SourceMissing")
                .is_some_and(|missing| missing.status == "True"),
            digest: status.active_digest,
            in_scope: status.in_scope,
            failing: status.failing,
            held: status.held_removals,
            leftovers: status.leftovers,
            messages: messages.iter().map(|message| printable(message)).collect(),
        }
    }

    fn needs_attention(&self) -> bool {
        matches!(self.state, "Held" | "Refused" | "Pending" | "Unknown")
            || self.failing + self.held + self.leftovers > 0
            || self.lacks_a_source
    }

    /// Its cells, in the order of [`TITLES`].
    fn row(&self) -> Row {
        let serving = match self.serving_generation {
            Some(serving) if serving == self.generation => format!("generation {serving}"),
            Some(serving) => format!("generation {serving}, not {}", self.generation),
            None => "none".to_owned(),
        };
        let module = self.module.as_deref().unwrap_or("-");
        let module = module.split_once('@').map_or(module, |(repository, _)| repository);
        let digest = self.digest.as_deref().unwrap_or_default();
        let digest: String = digest.chars().take(DIGEST_SHOWN).collect();
        [
            self.name.clone(),
            self.state.to_owned(),
            serving,
            self.in_scope.to_string(),
            self.failing.to_string(),
            self.held.to_string(),
            self.leftovers.to_string(),
            printable(&format!("{module} {digest}")),
        ]
    }
}

/// The conditions that need attention, and the first namespaces that fail.
fn warnings(status: &Status, name: &str, cluster_flags: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    for type_ in [HELD, "Leftovers", "SourceMissing", "WebhookUnreachable"] {
        if let Some(condition) = status.condition(type_)
            && condition.status == "True"
        {
            warnings.push(format!("{type_}: {}", condition.message));
        }
    }
    for NamespaceNote { namespace, reason, message, .. } in
        status.failures.iter().take(NAMESPACES_SHOWN)
    {
        warnings.push(format!("{reason} in {namespace}: {message}"));
    }
    if let Some(NamespaceNote { namespace, .. }) = status.failures.first() {
        warnings.push(format!(
            "For more, run `sakeeper explain {namespace} --policy-name {name}{cluster_flags}`."
        ));
    }
    warnings
}

fn lines(policies: &[PolicySummary], leaders: &[Leader]) -> Vec<String> {
    let mut lines = table(policies);
    for PolicySummary { name, messages, .. } in policies {
        if !messages.is_empty() {
            lines.push(String::new());
            lines.push(style(format!("{name}:")).bold().to_string());
            lines.extend(messages.iter().map(|message| format!("  {message}")));
        }
    }
    lines.push(String::new());
    for Leader { lease, holder, detail, .. } in leaders {
        let holder = holder.as_deref().unwrap_or("none known");
        lines.push(printable(&format!("Leader: {holder} (Lease {lease}, {detail})")));
    }
    if leaders.is_empty() {
        let line = "Leader: no Lease was found, so nothing shows whether a controller is running.";
        lines.push(line.to_owned());
    }
    lines
}

fn table(policies: &[PolicySummary]) -> Vec<String> {
    if policies.is_empty() {
        return vec![format!(
            "The cluster has no {KIND}. A controller that follows files reports in its log and metrics."
        )];
    }
    let mut rows = vec![TITLES.map(String::from)];
    rows.extend(policies.iter().map(PolicySummary::row));
    columns(&rows)
}

/// Of the Leases that statuses name, or else of any with the default name.
async fn leaders(client: &Client, named: &BTreeSet<String>) -> Vec<Leader> {
    if named.is_empty() {
        let usual = ListParams::default().fields("metadata.name=sakeeper");
        return match list_readable(client.api::<Lease>(), &usual).await {
            Ok(leases) => leases.into_iter().map(Leader::of).collect(),
            Err(_) => Vec::new(),
        };
    }
    let mut leaders = Vec::new();
    for lease in named {
        let (namespace, name) = lease.split_once('/').unwrap_or_default();
        leaders.push(match client.api_in(namespace).get(name).await.map_err(ApiError::from) {
            Ok(found) => Leader::of(found),
            Err(error) if is_forbidden(&error) => {
                let detail = "which you may not read".to_owned();
                Leader { lease: lease.clone(), holder: None, detail, is_vacant: false }
            }
            Err(error) => Leader {
                lease: lease.clone(),
                holder: None,
                detail: error.to_string(),
                is_vacant: true,
            },
        });
    }
    leaders
}

impl Leader {
    fn of(Lease { metadata, spec }: Lease) -> Self {
        let namespace = metadata.namespace.unwrap_or_default();
        let lease = format!("{namespace}/{}", metadata.name.unwrap_or_default());
        let spec = spec.unwrap_or_default();
        let holder = spec.holder_identity.unwrap_or_default();
        if holder.is_empty() {
            let detail = "released, so no replica is running".to_owned();
            return Self { lease, holder: None, detail, is_vacant: true };
        }
        let age = match spec.renew_time {
            Some(MicroTime(renewed)) => (Timestamp::now().as_second() - renewed.as_second()).max(0),
            None => i64::MAX,
        };
        if age > spec.lease_duration_seconds.unwrap_or(0).into() {
            let detail =
                format!("expired by this machine's clock: {holder} last renewed it {age} s ago");
            return Self { lease, holder: None, detail, is_vacant: true };
        }
        Self {
            lease,
            holder: Some(holder),
            detail: format!("renewed {age} s ago"),
            is_vacant: false,
        }
    }
}
