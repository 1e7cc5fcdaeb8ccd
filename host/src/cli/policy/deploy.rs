//! What `push`, `rollback` and `release` share: show the plan, write the spec, wait for the verdict.

use crate::cli::Exit;
use crate::cli::flags::{ModuleFlags, values};
use crate::cli::logging::Progress;
use crate::cli::output::print;
use crate::cli::preview::Preview;
use crate::cluster::{Client, Kind, Write};
use crate::document::status::{Status, generation};
use crate::document::{API_VERSION, KIND, Spec};
use crate::engine::{Engine, Member, Policy};
use crate::model::{Grants, printable};
use crate::modules::Modules;
use crate::rollout::{
    Loaded, Request, Source, Statuses, earlier_secrets, get_resource, list_resources, load,
};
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
    fn grants(&self, status: &Status) -> Grants {
        let mut grants =
            Grants { lenient: status.observed_generation == 0, ..self.options.grants.clone() };
        grants.revoke_bindings |= status.revoke_bindings;
        fill(&mut grants.namespaces, &status.namespaces);
        fill(&mut grants.roles, &status.allowed_roles);
        fill(&mut grants.subjects, &status.allowed_subjects);
        fill(&mut grants.secrets, &status.allowed_secrets);
        fill(&mut grants.revoke_secrets, &status.revoke_secrets);
        grants
    }

    /// The status that tells of the controller: the policy's own, or for a new one that of any
    /// policy whose controller will follow it too.
    async fn controller(&self) -> Status {
        let own = self.status();
        if own.observed_generation > 0 {
            return own;
        }
        let follows =
            |status: &Status| status.followed.iter().any(|name| name == "*" || name == self.name);
        let all = list_resources(self.client).await.unwrap_or_default();
        all.iter().map(Status::of_resource).find(follows).unwrap_or(own)
    }

    /// With the policy in its place among the others.
    pub async fn plan(&self, member: Member) -> anyhow::Result<Preview> {
        let status = self.controller().await;
        let mut grants = self.grants(&status);
        if status.followed.is_empty() {
            let statuses = Statuses::from([(member.name.clone(), status)]);
            grants.earlier_secrets = earlier_secrets(&statuses);
            return Preview::of(
                &Engine::new(vec![member], false, grants.into()),
                self.modules,
                &statuses,
            )
            .await;
        }
        let mut source = Source { all: status.followed == ["*"], ..Source::default() };
        for name in status.followed.iter().filter(|_| !source.all) {
            let found: Option<Value> = self.client.get(&Kind::POLICY.all().named(name)).await?;
            source.names.extend(found.map(|_| name.clone()));
        }
        let has_others = source.has_resources();
        let Loaded { engine, statuses, .. } = source.load(self.modules, grants).await?;
        let others = engine.members().iter().filter(|_| has_others).cloned().collect();
        Preview::of(&Engine::new(others, true, engine.grants).with(member), self.modules, &statuses)
            .await
    }

    /// The policy as it serves now, given its accepted spec.
    pub async fn serving(&self, spec: Spec) -> anyhow::Result<Member> {
        let name = self.name.into();
        if self.resource.as_ref().is_some_and(|it| Request::of_resource(it).is_withdrawn) {
            return Ok(Member::withdrawn(&name, spec));
        }
        let policy = load(self.modules, &spec, None).await.context("the policy that is serving")?;
        Ok(Member::serving(&name, policy))
    }

    /// Shows the plan, and says whether to go on.
    pub async fn preview(&self, policy: &Policy) -> anyhow::Result<bool> {
        print(&self.plan(Member::serving(&self.name.into(), policy.clone())).await?.lines())?;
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
        let accepted = ready.status != "False";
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
