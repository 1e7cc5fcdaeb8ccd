//! What `push`, `rollback` and `release` share: show the plan, write the spec, wait for the verdict.

use crate::cli::Exit;
use crate::cli::flags::{ModuleFlags, values};
use crate::cli::logging::Progress;
use crate::cli::output::print;
use crate::cli::preview::Preview;
use crate::cluster::{Client, Kind, Write};
use crate::document::status::{Status, generation};
use crate::document::{API_VERSION, KIND, Spec};
use crate::engine::{Engine, Policy};
use crate::model::{Grants, printable};
use crate::modules::Modules;
use crate::rollout::get_resource;
use anyhow::{Context, bail};
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::time::Duration;

#[derive(clap::Args)]
pub struct DeployOptions {
    /// On a terminal, do not ask before changing the cluster
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the controller's verdict
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = values::duration)]
    pub timeout: Duration,
    #[command(flatten)]
    grants: Grants,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub struct Deploy<'a> {
    pub client: &'a Client,
    pub modules: &'a Modules,
    pub options: &'a DeployOptions,
    pub name: &'a str,
    /// As it was before, if it exists.
    pub resource: Option<Value>,
}

impl Deploy<'_> {
    pub fn status(&self) -> Status {
        self.resource.as_ref().map(Status::of_resource).unwrap_or_default()
    }

    /// The controller's own, as its status gives them, unless flags say otherwise.
    fn grants(&self) -> Grants {
        let status = self.status();
        let mut grants =
            Grants { lenient: status.observed_generation == 0, ..self.options.grants.clone() };
        grants.revoke_bindings |= status.revoke_bindings;
        fill(&mut grants.namespaces, &status.namespaces);
        fill(&mut grants.roles, &status.allowed_roles);
        fill(&mut grants.subjects, &status.allowed_subjects);
        fill(&mut grants.secrets, &status.allowed_secrets);
        fill(&mut grants.revoke_secrets, &status.revoke_secrets);
        grants.earlier_secrets = status.secrets.into_keys().collect();
        grants
    }

    pub async fn plan(&self, policy: &Policy) -> anyhow::Result<Preview> {
        let engine = Engine { policy: policy.clone(), grants: self.grants().into() };
        Preview::of(&engine, self.modules, &self.status()).await
    }

    /// Shows the plan, and says whether to go on.
    pub async fn preview(&self, policy: &Policy) -> anyhow::Result<bool> {
        print(&self.plan(policy).await?.lines())?;
        self.confirm(&format!("Change {KIND} {}?", self.name))
    }

    pub fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        if self.options.yes || !std::io::stdin().is_terminal() {
            return Ok(true);
        }
        console::Term::stderr().write_str(&format!("{question} [y/N] "))?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
    }

    pub async fn apply(&self, spec: &Spec) -> anyhow::Result<Exit> {
        let (name, exists) = (self.name, self.resource.is_some());
        let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
        let whole = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
        let write = if exists { Write::JsonPatch(&patch) } else { Write::Create(&whole) };
        let written: Value = match self.client.write(&Kind::POLICY.all().named(name), write).await {
            Err(error) if error.is_not_found() && !exists => {
                bail!("the cluster does not know {KIND}; run `sakeeper crd | kubectl apply -f -`")
            }
            other => other?,
        };
        let verdict =
            tokio::time::timeout(self.options.timeout, self.verdict(generation(&written)));
        let status = verdict.await.ok().context(format!(
            "the policy is stored, but no controller has answered; is one running with --policy-name {name}?"
        ))??;
        let ready =
            status.condition("Ready").cloned().context("the status has no Ready condition")?;
        let accepted = ready.status == "True";
        print(&[printable(&if accepted {
            format!(
                "{KIND} {name} is active: {}",
                status.active_digest.as_deref().unwrap_or_default()
            )
        } else {
            let (reason, message) = (ready.reason, ready.message);
            format!("{KIND} {name} was refused ({reason}), and what ran before stays: {message}")
        })])?;
        print(&held(&status))?;
        Ok(Exit::findings_if(!accepted))
    }

    async fn verdict(&self, written: u64) -> anyhow::Result<Status> {
        let _progress = Progress::start("waiting for the controller's verdict");
        loop {
            let resource = get_resource(self.client, self.name).await?;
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

fn fill<T: std::str::FromStr>(given: &mut Vec<T>, stored: &[String]) {
    if given.is_empty() {
        given.extend(stored.iter().filter_map(|text| text.parse().ok()));
    }
}

/// What is held and how to release it, in the controller's words.
pub fn held(status: &Status) -> Vec<String> {
    let held = status.condition("Held").filter(|held| held.status == "True");
    Vec::from_iter(held.map(|held| printable(&format!("Held: {}", held.message))))
}
