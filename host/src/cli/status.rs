//! Every policy at a glance, from what the controller has written.

use super::Exit;
use super::output::Output;
use crate::cluster::{ApiError, Client, Cluster, ClusterOptions};
use crate::document::KIND;
use crate::document::status::{NamespaceNote, Status, generation};
use crate::model::printable;
use crate::rollout::list_resources;
use console::{Alignment, measure_text_width, pad_str, style};
use k8s_openapi::api::coordination::v1::Lease;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;

const NAMESPACES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Policy {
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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Leader {
    lease: String,
    /// `None` while nobody leads, or that cannot be read.
    holder: Option<String>,
    detail: String,
}

pub async fn run(Options { output, cluster }: Options) -> anyhow::Result<Exit> {
    let cluster = Cluster::new(cluster);
    let client = cluster.client().await?;
    let resources = list_resources(client).await?;
    let policies = Vec::from_iter(resources.iter().map(|it| Policy::of(it, &cluster.flags())));
    let leaders =
        leaders(client, resources.iter().filter_map(|it| Status::of_resource(it).lease).collect())
            .await;
    output.show(&serde_json::json!({"policies": policies, "leaders": leaders}), || {
        let mut lines = table(&policies);
        for Policy { name, messages, .. } in policies.iter().filter(|it| !it.messages.is_empty()) {
            lines.extend([String::new(), style(format!("{name}:")).bold().to_string()]);
            lines.extend(messages.iter().map(|message| format!("  {message}")));
        }
        lines.push(String::new());
        lines.extend(leaders.iter().map(|Leader { lease, holder, detail }| {
            printable(&format!(
                "Leader: {} (Lease {lease}, {detail})",
                holder.as_deref().unwrap_or("none known")
            ))
        }));
        let unknown =
            "Leader: no Lease was found, so nothing shows whether a controller is running.";
        lines.extend(leaders.is_empty().then(|| unknown.to_owned()));
        lines
    })?;
    Ok(Exit::Clean)
}

impl Policy {
    fn of(resource: &Value, cluster_flags: &str) -> Self {
        let (status, generation) = (Status::of_resource(resource), generation(resource));
        let name = resource["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let (refusal, mut messages) = (status.refusal_of(generation), Vec::new());
        let state = if resource["metadata"]["deletionTimestamp"].is_string() {
            "Deleting"
        } else if status.observed_generation != generation {
            messages.push(format!("No controller has judged generation {generation} yet."));
            "Pending"
        } else if refusal.is_some_and(|refusal| refusal.reason == "Held") {
            "Held"
        } else if let Some(refusal) = refusal {
            let rest = status.accepted.as_ref().map_or("No version of it is serving".to_owned(), |it| {
                format!("Generation {} is serving; `sakeeper policy rollback {name}{cluster_flags}` returns to it", it.generation)
            });
            messages.push(format!(
                "Generation {generation} is refused ({}): {}",
                refusal.reason, refusal.message
            ));
            messages.push(rest + ".");
            "Refused"
        } else if status.condition("Reconciling").is_some() {
            "Reconciling"
        } else {
            let is_empty = status.in_scope == 0;
            messages.extend(is_empty.then(|| "No namespace is in scope.".to_owned()));
            "Ready"
        };
        let holding = ["Held", "Leftovers", "SourceMissing", "WebhookUnreachable"]
            .into_iter()
            .filter_map(|it| status.condition(it));
        messages.extend(
            holding
                .filter(|it| it.status == "True")
                .map(|it| format!("{}: {}", it.type_, it.message)),
        );
        for NamespaceNote { namespace, reason, message } in
            status.failures.iter().take(NAMESPACES_SHOWN)
        {
            messages.push(format!("{reason} in {namespace}: {message}"));
        }
        messages.extend(status.failures.first().map(|it| {
            format!(
                "For more, run `sakeeper explain {} --policy-name {name}{cluster_flags}`.",
                it.namespace
            )
        }));
        Self {
            name,
            state,
            generation,
            serving_generation: status.accepted.as_ref().map(|it| it.generation),
            module: status.accepted.as_ref().map(|it| it.spec.module.to_string()),
            digest: status.active_digest,
            in_scope: status.in_scope,
            failing: status.failing,
            held: status.held_removals,
            leftovers: status.leftovers,
            messages: messages.iter().map(|message| printable(message)).collect(),
        }
    }
}

fn table(policies: &[Policy]) -> Vec<String> {
    if policies.is_empty() {
        return vec![format!(
            "The cluster has no {KIND}. A controller that follows files reports in its log and metrics."
        )];
    }
    let row = |it: &Policy| {
        let serving = it
            .serving_generation
            .map_or("none".to_owned(), |serving| format!("{serving} of {}", it.generation));
        let module = it.module.as_deref().and_then(|it| it.split('@').next()).unwrap_or("-");
        let digest = String::from_iter(it.digest.iter().flat_map(|it| it.chars().take(19)));
        let [a, b, c, d] =
            [it.in_scope, it.failing, it.held, it.leftovers].map(|count| count.to_string());
        [
            it.name.clone(),
            it.state.to_owned(),
            serving,
            a,
            b,
            c,
            d,
            printable(&format!("{module} {digest}")),
        ]
    };
    let titles = ["NAME", "STATE", "SERVING", "IN SCOPE", "FAILING", "HELD", "LEFT OVER", "MODULE"];
    let rows =
        Vec::from_iter([titles.map(String::from)].into_iter().chain(policies.iter().map(row)));
    let width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let line = |row: &[String; 8]| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, it)| pad_str(it, width(column) + 2, Alignment::Left, None));
        String::from_iter(cells).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Of the Leases that statuses name, or else of any with the default name.
async fn leaders(client: &Client, named: BTreeSet<String>) -> Vec<Leader> {
    let mut leaders = Vec::new();
    for lease in &named {
        let (namespace, name) = lease.split_once('/').unwrap_or_default();
        leaders.push(match client.api_in(namespace).get(name).await.map_err(ApiError::from) {
            Ok(found) => Leader::of(found),
            Err(error) => Leader { lease: lease.clone(), holder: None, detail: error.to_string() },
        });
    }
    if named.is_empty() {
        let usual = kube::api::ListParams::default().fields("metadata.name=sakeeper");
        leaders.extend(client.api().list(&usual).await.into_iter().flatten().map(Leader::of));
    }
    leaders
}

impl Leader {
    fn of(Lease { metadata, spec }: Lease) -> Self {
        let (spec, [namespace, name]) = (
            spec.unwrap_or_default(),
            [metadata.namespace, metadata.name].map(Option::unwrap_or_default),
        );
        let age = spec
            .renew_time
            .map_or(i64::MAX, |it| jiff::Timestamp::now().as_second() - it.0.as_second())
            .max(0);
        let (holder, detail) = match spec.holder_identity.filter(|it| !it.is_empty()) {
            None => (None, "released, so no replica is running".to_owned()),
            Some(last) if age > spec.lease_duration_seconds.unwrap_or(0).into() => (
                None,
                format!("expired by this machine's clock: {last} last renewed it {age} s ago"),
            ),
            holder => (holder, format!("renewed {age} s ago")),
        };
        Self { lease: format!("{namespace}/{name}"), holder, detail }
    }
}
