//! What `push` and `rollback` share: show the plan, write the spec, wait for the verdict.

use crate::cli::Exit;
use crate::cli::output::print;
use crate::cli::plan::Preview;
use crate::cluster::{Kind, Target, Write};
use crate::document::status::{Status, generation};
use crate::document::{API_VERSION, KIND, Spec};
use crate::flags;
use crate::manager::Reach;
use crate::model::text::printable;
use crate::sandbox::AllowedRoles;
use crate::source::{Loader, LoaderOptions, Policy, get_resource};
use crate::telemetry::log::Progress;
use anyhow::{Context, bail};
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::time::Duration;

#[derive(clap::Args)]
pub struct RolloutOptions {
    /// On a terminal, do not ask before changing the cluster
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the controller's verdict
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = flags::duration)]
    timeout: Duration,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    pub loader: LoaderOptions,
}

pub struct Rollout<'a> {
    pub loader: Loader,
    name: &'a str,
    options: &'a RolloutOptions,
    reach: Reach,
    exists: bool,
}

impl<'a> Rollout<'a> {
    /// Plans with the controller's own reach, as its status gives it, unless flags say otherwise.
    pub async fn begin(name: &'a str, options: &'a RolloutOptions) -> anyhow::Result<Self> {
        let client = options.loader.cluster.connect().await?.client("policy")?;
        let resource: Option<Value> = client.get(&target(name)).await?;
        let status = resource.as_ref().map(Status::of_resource).unwrap_or_default();
        let mut reach = options.reach.clone();
        if reach.namespaces.is_empty() {
            reach.namespaces = status.namespaces;
        }
        if reach.allow_role.is_empty() {
            reach.allow_role =
                status.allowed_roles.iter().filter_map(|role| role.parse().ok()).collect();
        }
        let loader = match status.observed_generation {
            0 if reach.allow_role.is_empty() => Loader::new(&options.loader, AllowedRoles::Any)?,
            _ => reach.loader(&options.loader)?,
        };
        Ok(Self { loader, name, options, reach, exists: resource.is_some() })
    }

    /// Shows the plan, and says whether to go on.
    pub async fn preview(&self, policy: &Policy) -> anyhow::Result<bool> {
        print(&Preview::of(policy, &self.loader, &self.reach).await?.lines())?;
        if self.options.yes || !std::io::stdin().is_terminal() {
            return Ok(true);
        }
        console::Term::stderr()
            .write_str(&format!("Change ServiceAccountPolicy {}? [y/N] ", self.name))?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
    }

    pub async fn apply(&self, spec: &Spec) -> anyhow::Result<Exit> {
        let (client, name) = (self.loader.client().await?, self.name);
        let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
        let whole = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
        let write = if self.exists { Write::JsonPatch(&patch) } else { Write::Create(&whole) };
        let written: Value = match client.write(&target(name), write).await {
            Err(error) if error.is_not_found() && !self.exists => {
                bail!("the cluster does not know {KIND}; run `sakeeper crd | kubectl apply -f -`")
            }
            other => other?,
        };
        let verdict =
            tokio::time::timeout(self.options.timeout, self.verdict(generation(&written)));
        let status = verdict.await.ok().context(format!(
            "the policy is stored, but no controller has answered; is one running with --policy-name {name}?"
        ))??;
        let ready = status.ready().cloned().unwrap_or_default();
        let accepted = ready.status == "True";
        print(&[printable(&if accepted {
            format!("{KIND} {name} is active: {}", status.active_digest.unwrap_or_default())
        } else {
            let (reason, message) = (ready.reason, ready.message);
            format!("{KIND} {name} was refused ({reason}), and what ran before stays: {message}")
        })])?;
        Ok(Exit::findings_if(!accepted))
    }

    async fn verdict(&self, written: u64) -> anyhow::Result<Status> {
        let _progress = Progress::start("waiting for the controller's verdict");
        loop {
            let resource = get_resource(self.loader.client().await?, self.name).await?;
            let status = Status::of_resource(&resource);
            if status.observed_generation == written {
                return Ok(status);
            }
            if generation(&resource) != written {
                bail!("someone else changed the policy before the controller answered");
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

fn target(name: &str) -> Target {
    Kind::POLICY.all().named(name)
}
