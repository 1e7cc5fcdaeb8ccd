//! What `push`, `rollback` and `release` share: show the plan, write the spec, wait for the verdict.

use super::hold;
use crate::controllers_grants::{fullest_status, with_defaults};
use crate::exit::Exit;
use crate::flags::{GrantFlags, ModuleFlags, values};
use crate::logging::Progress;
use crate::managers;
use crate::output::{ask, print};
use crate::preview::Preview;
use crate::rights::{self, readable_policies};
use crate::selection::{Selection, Used, Version, followed_with, names_of_a_team};
use crate::warnings::Strict;
use anyhow::{Context, bail};
use kube::api::{Patch, PatchParams, PostParams};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::Policy;
use sakeeper_controller::policy_source::{DesiredPolicies, PolicySource};
use sakeeper_controller::resource::{self, Condition, HELD, ServiceAccountPolicy, Status};
use sakeeper_engine::document::{KIND, ModuleRef, Spec};
use sakeeper_engine::model::{Boundary, Grants, counted, printable};
use serde_json::json;
use std::sync::Arc;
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
    grants: GrantFlags,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub struct Deploy<'a> {
    pub client: &'a Client,
    pub loader: &'a Loader,
    pub options: &'a DeployOptions,
    pub name: &'a str,
    /// As it was before, if it exists.
    pub resource: Option<ServiceAccountPolicy>,
    /// The one that will be in force.
    pub boundary: Option<Arc<Boundary>>,
}

/// An annotation to set in the same write as the spec.
pub struct Annotation {
    pub key: &'static str,
    pub value: String,
}

/// What the cluster's statuses show of a controller for this policy.
enum Controller {
    /// The policy's own status, or for a new one that of any policy whose controller will follow it too.
    Follows {
        policy: String,
        status: Box<Status>,
    },
    /// These policies have been judged, by controllers that will not follow this one.
    FollowsOnly(Vec<String>),
    Unknown,
}

impl Deploy<'_> {
    pub fn status(&self) -> Status {
        self.resource.as_ref().map(ServiceAccountPolicy::status).unwrap_or_default()
    }

    async fn controller(&self) -> Controller {
        let own = self.status();
        if own.observed_generation > 0 {
            return Controller::Follows { policy: self.name.to_owned(), status: Box::new(own) };
        }
        let mut judged = Vec::new();
        for other in resource::list(self.client).await.unwrap_or_default() {
            let status = other.status();
            if status.observed_generation == 0 {
                continue;
            }
            if status.follows(self.name) {
                let policy = other.name().to_owned();
                return Controller::Follows { policy, status: Box::new(status) };
            }
            judged.push(other.name().to_owned());
        }
        if judged.is_empty() { Controller::Unknown } else { Controller::FollowsOnly(judged) }
    }

    /// With the policy, which came from `source`, in its place among the others.
    pub async fn plan(&self, policy: Policy, source: String) -> anyhow::Result<Preview> {
        let readable = readable_policies(self.client).await.ok();
        let is_team = names_of_a_team(readable.as_ref()).iter().any(|name| name == self.name);
        let resources = readable.map(|readable| readable.policies).unwrap_or_default();
        let status = match self.controller().await {
            Controller::Follows { policy, status } => fullest_status(&policy, *status, &resources),
            Controller::FollowsOnly(_) | Controller::Unknown => Status::default(),
        };
        let grants = with_defaults(
            Grants { lenient: true, ..self.options.grants.clone().into_grants() },
            &status,
        );
        let mut others = if is_team || status.followed.is_empty() {
            let alone =
                PolicySource { names: vec![self.name.to_owned()], ..PolicySource::default() };
            DesiredPolicies {
                all: Vec::new(),
                statuses: [(policy.name.clone(), self.status())].into(),
                peers: alone.peers(),
            }
        } else {
            followed_with(&status, &PolicySource::default(), self.loader).await?
        };
        others.all.retain(|other| other.name != policy.name);
        let mut selection = Selection::of(others, self.loader, grants, Version::Latest).await?;
        selection.used.insert(0, Used { name: policy.name.clone(), source, is_subject: true });
        selection.lacks_other_policies = is_team;
        selection.set.set_boundary(&policy.name, self.boundary.clone());
        selection.set.insert(policy);
        let preview = Preview::of(&selection, self.loader).await?;
        print(&selection.lines())?;
        Ok(preview)
    }

    /// False, which it tells the user, for a team's module in a ConfigMap that they may not read.
    pub async fn can_plan_with(&self, module: &ModuleRef) -> anyhow::Result<bool> {
        let ModuleRef::ConfigMap { namespace, name, .. } = module else { return Ok(true) };
        let config_map = rights::named("configmaps", name);
        if self.boundary.is_none()
            || rights::may(self.client, "get", &config_map, namespace).await?
        {
            return Ok(true);
        }
        print(&[printable(&format!(
            "There is no plan, because you may not read the module's ConfigMap {namespace}/{name}."
        ))])?;
        Ok(false)
    }

    /// Shows the plan, and says whether to go on.
    pub async fn preview(
        &self,
        policy: Policy,
        source: String,
        strict: Strict,
    ) -> anyhow::Result<bool> {
        let preview = self.plan(policy, source).await?;
        print(&preview.lines())?;
        strict.judge(&preview.warnings)?;
        self.confirm_change()
    }

    pub fn confirm_change(&self) -> anyhow::Result<bool> {
        self.confirm(&format!("Change {KIND} {}?", self.name))
    }

    pub fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        Ok(self.options.yes || ask(question)?.unwrap_or(true))
    }

    /// With `releases`, a hold that the spec meets is released without asking.
    pub async fn apply(
        &self,
        spec: &Spec,
        annotation: Option<Annotation>,
        releases: bool,
    ) -> anyhow::Result<Exit> {
        let name = self.name;
        let mut status = self.write_and_wait(spec, annotation).await?;
        if let Some(ready) = status.condition("Ready")
            && ready.reason == HELD
        {
            print(&[printable(&format!("{KIND} {name} is held: {}", ready.message))])?;
            let question = format!("Release it, for {}?", counted(status.held_removals, "object"));
            // --yes agrees to the change, and never to a release.
            let is_released = releases || (!self.options.yes && ask(&question)? == Some(true));
            if !is_released {
                return Ok(Exit::Findings);
            }
            let after = hold::release(self.client, name, &status, self.options.timeout).await?;
            status = after.context("the policy was deleted meanwhile")?;
        }

        let ready = status.condition("Ready").context("the status has no Ready condition")?;
        let is_refused = ready.status == "False";
        let verdict = if is_refused {
            let Condition { reason, message, .. } = ready;
            format!("{KIND} {name} was refused ({reason}), and what ran before stays: {message}")
        } else {
            let digest = status.active_digest.as_deref().unwrap_or_default();
            format!("{KIND} {name} is active: {digest}")
        };
        print(&[printable(&verdict)])?;
        hold::show(&status)?;
        Ok(Exit::findings_if(is_refused))
    }

    /// Returns the status in which the controller has judged what was written.
    async fn write_and_wait(
        &self,
        spec: &Spec,
        annotation: Option<Annotation>,
    ) -> anyhow::Result<Status> {
        let name = self.name;
        let mut timeout = self.options.timeout;
        let mut hint = format!("is one running with --policy-name {name} or --all-policies?");
        match self.controller().await {
            Controller::Follows { .. } => {}
            Controller::Unknown => {
                tracing::warn!("no controller has judged any policy here yet; {hint}");
            }
            Controller::FollowsOnly(followed) => {
                hint = format!(
                    "the cluster's follows only {}, so push with --name {}, or start it with --all-policies",
                    followed.join(", "),
                    followed[0]
                );
                tracing::warn!("no controller is known to follow {name}: {hint}");
                timeout = timeout.min(UNFOLLOWED);
            }
        }
        let written = match &self.resource {
            Some(before) => self.update(before, spec, annotation).await?,
            None => self.create(spec).await?,
        };
        match tokio::time::timeout(timeout, self.verdict(written.generation())).await {
            Ok(verdict) => verdict,
            Err(_) => {
                bail!("the policy is stored as {name}, but no controller has answered; {hint}")
            }
        }
    }

    async fn create(&self, spec: &Spec) -> anyhow::Result<ServiceAccountPolicy> {
        let wanted = ServiceAccountPolicy::new(self.name, spec.into());
        let created = self.client.api().create(&PostParams::default(), &wanted).await;
        match created.map_err(ApiError::from) {
            Ok(created) => Ok(created),
            Err(error) if error.is_not_found() => {
                bail!("the cluster does not know {KIND}; run `sakeeper crd | kubectl apply -f -`")
            }
            Err(error) => Err(error.about(self.name).into()),
        }
    }

    /// A JSON patch, because a merge patch would keep the settings that the new spec lacks.
    async fn update(
        &self,
        before: &ServiceAccountPolicy,
        spec: &Spec,
        annotation: Option<Annotation>,
    ) -> anyhow::Result<ServiceAccountPolicy> {
        let mut operations = vec![json!({"op": "add", "path": "/spec", "value": spec})];
        // Keep the stored boundary untouched. Rewriting it could respell it or undo the operator's
        // newer edit, and either needs `escalate`.
        if spec.boundary.is_some() && spec.boundary == before.spec.boundary() {
            operations.insert(0, json!({"op": "move", "from": "/spec/boundary", "path": "/kept"}));
            operations.push(json!({"op": "move", "from": "/kept", "path": "/spec/boundary"}));
        }
        if let Some(Annotation { key, value }) = annotation {
            operations.push(if before.metadata.annotations.is_some() {
                let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
                json!({"op": "add", "path": path, "value": value})
            } else {
                json!({"op": "add", "path": "/metadata/annotations", "value": {key: value}})
            });
        }
        let patch = Patch::<()>::Json(serde_json::from_value(operations.into())?);
        let api = self.client.api::<ServiceAccountPolicy>();
        let written =
            api.patch(self.name, &PatchParams::default(), &patch).await.map_err(ApiError::from)?;
        if let Err(error) = managers::hand_back(self.client, before).await {
            tracing::warn!("its manager's next apply may need --force-conflicts: {error:#}");
        }
        Ok(written)
    }

    async fn verdict(&self, generation: u64) -> anyhow::Result<Status> {
        let _progress = Progress::start("waiting for the controller's verdict");
        loop {
            let resource = resource::get(self.client, self.name).await?;
            let status = resource.status();
            if let Some(problem) = status.problem() {
                bail!("the spec is written, but no verdict can come: {problem}");
            }
            if status.observed_generation == generation {
                return Ok(status);
            }
            if resource.generation() != generation {
                bail!("someone else changed the policy before the controller answered");
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
