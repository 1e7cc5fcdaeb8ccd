//! Readies policies for a controller that is about to go, as the chart does before an uninstall.

use crate::cli::Exit;
use crate::cli::output::print;
use crate::cluster::{Client, Cluster, ClusterOptions, Kind, Write};
use crate::document::{FINALIZER, KIND};
use crate::model::Meta;
use crate::rollout::names_of;
use serde_json::{Value, json};

/// The controller's writes of the status race with ours.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// A label selector for the policies; '' is all
    #[arg(short = 'l', long)]
    selector: String,
    #[command(flatten)]
    cluster: ClusterOptions,
}

pub async fn run(Options { selector, cluster }: Options) -> anyhow::Result<Exit> {
    let cluster = Cluster::new(cluster);
    let client = cluster.client().await?;
    // With the CRD gone there is nothing to do, and that must not fail an uninstall.
    let resources = match client.select(&Kind::POLICY.all(), &selector).await {
        Err(error) if error.is_not_found() => Vec::new(),
        listed => listed?,
    };
    for name in names_of(&resources) {
        orphan(client, name).await?;
        print(&[format!("{KIND} {name} can be deleted, and what it made will stay.")])?;
    }
    Ok(Exit::Clean)
}

async fn orphan(client: &Client, name: &str) -> anyhow::Result<()> {
    let target = Kind::POLICY.all().named(name);
    let mut attempts = 0;
    while let Some(resource) = client.get::<Value>(&target).await? {
        let metadata = &resource["metadata"];
        let mut finalizers = metadata["finalizers"].as_array().cloned().unwrap_or_default();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        let patch = json!({"metadata": {"finalizers": finalizers}, "spec": {"onDelete": "Orphan"}});
        let version = metadata["resourceVersion"].as_str().unwrap_or_default().parse()?;
        let meta = Meta { version, ..Meta::default() };
        match client.write::<Value>(&target, Write::MergePatch(&meta, &patch)).await {
            Err(error) if error.is_lost_race() && attempts < ATTEMPTS => attempts += 1,
            written => return Ok(written.map(drop)?),
        }
    }
    Ok(())
}
