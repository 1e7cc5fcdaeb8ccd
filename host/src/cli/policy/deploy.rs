//! What `push`, `rollback` and `release` share: show the plan, write the spec, wait for the verdict.

use super::{managers, release};
use crate::cli::Exit;
use crate::cli::flags::{ModuleFlags, values};
use crate::cli::logging::Progress;
use crate::cli::output::{ask, print};
use crate::cli::preview::Preview;
use crate::cli::selection::{Selection, Used, Version, followed_with, with_defaults};
use crate::cli::warnings::Strict;
use crate::cluster::{Client, Kind, Write};
use crate::document::status::{Status, generation};
use crate::document::{API_VERSION, KIND, Spec};
use crate::engine::{Member, Policy};
use crate::model::{Grants, counted, printable};
use crate::modules::Modules;
use crate::rollout::{Requests, Source, get_resource, list_resources, names_of};
use anyhow::{Context, bail};
use serde_json::{Value, json};
use std::time::Duration;

/// How long to wait where the cluster's controller follows other names. A second one may be waiting for this.
const UNFOLLOWED: Duration = Duration::from_secs(5);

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

    /// The status that tells of the controller: the policy's own, or for a new one that of any
    /// policy whose controller will follow it too. Failing that, the policies that are followed.
    async fn controller(&self) -> Result<Status, Vec<String>> {
        let own = self.status();
        if own.observed_generation > 0 {
            return Ok(own);
        }
        let mut all = list_resources(self.client).await.unwrap_or_default();
        all.retain(|resource| Status::of_resource(resource).observed_generation > 0);
        let found = all.iter().map(Status::of_resource).find(|status| status.follows(self.name));
        found.ok_or_else(|| names_of(&all).into_iter().map(str::to_owned).collect())
    }

    /// With the policy, which came from `source`, in its place among the others.
    pub async fn plan(&self, member: Member, source: String) -> anyhow::Result<Preview> {
        let status = self.controller().await.unwrap_or_default();
        let grants =
            with_defaults(Grants { lenient: true, ..self.options.grants.clone() }, &status);
        let mut others = match status.followed.is_empty() {
            true => Requests {
                all: Vec::new(),
                statuses: [(member.name.clone(), status)].into(),
                peers: Source { names: vec![self.name.to_owned()], ..Source::default() }.peers(),
            },
            false => followed_with(&status, &[], self.modules).await?,
        };
        others.all.retain(|other| other.name != member.name);
        let mut selection = Selection::of(others, self.modules, grants, Version::Latest).await?;
        selection.used.insert(0, Used { name: member.name.clone(), source, is_subject: true });
        selection.engine = selection.engine.with(member);
        let preview = Preview::of(&selection, self.modules).await?;
        print(&selection.lines()).map(|()| preview)
    }

    /// Shows the plan, and says whether to go on.
    pub async fn preview(
        &self,
        policy: &Policy,
        source: String,
        strict: Strict,
    ) -> anyhow::Result<bool> {
        let preview = self.plan(Member::serving(&self.name.into(), policy.clone()), source).await?;
        print(&preview.lines())?;
        strict.judge(&preview.warnings)?;
        self.confirm(&format!("Change {KIND} {}?", self.name))
    }

    pub fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        Ok(self.options.yes || ask(question)?.unwrap_or(true))
    }

    /// `annotation` is set in the same write. With `releases`, a hold that the spec meets is released.
    pub async fn apply(
        &self,
        spec: &Spec,
        annotation: Option<(&str, String)>,
        releases: bool,
    ) -> anyhow::Result<Exit> {
        let (name, mut patience) = (self.name, self.options.timeout);
        let mut doubt = format!("is one running with --policy-name {name} or --all-policies?");
        match self.controller().await.err().as_deref() {
            None => {}
            Some([]) => tracing::warn!("no controller has judged any policy here yet; {doubt}"),
            Some(followed) => {
                let (all, first) = (followed.join(", "), &followed[0]);
                doubt = format!(
                    "the cluster's follows only {all}, so push with --name {first}, or start it with --all-policies"
                );
                tracing::warn!("no controller is known to follow {name}: {doubt}");
                patience = patience.min(UNFOLLOWED);
            }
        }
        let written = self.write(spec, annotation).await?;
        let verdict = tokio::time::timeout(patience, self.verdict(generation(&written))).await;
        let mut status = verdict.ok().context(format!(
            "the policy is stored as {name}, but no controller has answered; {doubt}"
        ))??;
        if let Some(hold) = status.condition("Ready").filter(|ready| ready.reason == "Held") {
            print(&[printable(&format!("{KIND} {name} is held: {}", hold.message))])?;
            let question = format!("Release it, for {}?", counted(status.held_removals, "object"));
            if !releases && (self.options.yes || ask(&question)? != Some(true)) {
                return Ok(Exit::Findings);
            }
            status = release::ask_controller(self, &status)
                .await?
                .context("the policy was deleted meanwhile")?;
        }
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

    async fn write(
        &self,
        spec: &Spec,
        annotation: Option<(&str, String)>,
    ) -> anyhow::Result<Value> {
        let (name, target) = (self.name, Kind::POLICY.all().named(self.name));
        let Some(before) = &self.resource else {
            let whole = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
            return match self.client.write(&target, Write::Create(&whole)).await {
                Err(error) if error.is_not_found() => {
                    bail!(
                        "the cluster does not know {KIND}; run `sakeeper crd | kubectl apply -f -`"
                    )
                }
                other => Ok(other?),
            };
        };
        let mut patch = vec![json!({"op": "add", "path": "/spec", "value": spec})];
        patch.extend(annotation.map(|(key, value)| match before["metadata"].get("annotations") {
            Some(_) => json!({"op": "add", "path": format!("/metadata/annotations/{}", key.replace('/', "~1")), "value": value}),
            None => json!({"op": "add", "path": "/metadata/annotations", "value": {key: value}}),
        }));
        let written = self.client.write(&target, Write::JsonPatch(&patch.into())).await?;
        if let Err(error) = managers::hand_back(self.client, name, before).await {
            tracing::warn!("its manager's next apply may need --force-conflicts: {error:#}");
        }
        Ok(written)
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

/// What is held and how to release it, in the controller's words.
pub fn held(status: &Status) -> Vec<String> {
    let held = status.condition("Held").filter(|held| held.status == "True");
    Vec::from_iter(held.map(|held| printable(&format!("Held: {}", held.message))))
}
