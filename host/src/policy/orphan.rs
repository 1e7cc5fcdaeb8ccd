//! Readies policies for a controller that is about to go, as the chart does before an uninstall.

use crate::exit::Exit;
use crate::flags::ClusterFlags;
use crate::output::print;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use sakeeper_controller::cluster::{ApiError, Cluster};
use sakeeper_controller::resource::ServiceAccountPolicy;
use sakeeper_engine::document::{FINALIZER, KIND};
use serde_json::json;

/// The controller's writes of the status race with ours.
const RETRIES: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// A label selector for the policies; '' is all
    #[arg(short = 'l', long)]
    selector: String,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(Options { selector, cluster }: Options) -> anyhow::Result<Exit> {
    let cluster = Cluster::new(cluster.into_options());
    let api = cluster.client().await?.api::<ServiceAccountPolicy>();
    let listed = api.list(&ListParams::default().labels(&selector)).await;
    // With the CRD gone there is nothing to do, and that must not fail an uninstall.
    let Some(resources) = ApiError::unless_gone(listed)? else { return Ok(Exit::Clean) };
    for resource in &resources {
        let name = resource.name();
        orphan(&api, name).await?;
        print(&[format!("{KIND} {name} can be deleted, and what it made will stay.")])?;
    }
    Ok(Exit::Clean)
}

async fn orphan(api: &Api<ServiceAccountPolicy>, name: &str) -> Result<(), ApiError> {
    let mut retries = 0;
    while let Some(resource) = ApiError::unless_gone(api.get(name).await)? {
        let mut finalizers = resource.finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        let patch = Patch::Merge(json!({
            "metadata": {"finalizers": finalizers, "resourceVersion": resource.resource_version()},
            "spec": {"onDelete": "Orphan"},
        }));
        match api.patch(name, &PatchParams::default(), &patch).await.map_err(ApiError::from) {
            Ok(_) => break,
            // It was already being deleted, and the controller finished first.
            Err(error) if error.is_not_found() => break,
            Err(error) if error.is_lost_race() && retries < RETRIES => retries += 1,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
