//! Tells the operator of a hold or a refusal, in the log and in an Event on the policy.

use super::send::{NewEvent, name_for, send};
use crate::cluster::{ApiError, Client};
use crate::loader::Refusal;
use crate::policies::{Overview, PolicyHandle, for_log};
use crate::policy_source::PolicyResources;
use crate::rate_limit::TokenBucket;
use kube::Resource;
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{PolicyName, printable};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(1);

pub struct PolicyEvents<'a> {
    pub client: &'a Client,
    pub policies: &'a PolicyHandle,
    /// `None` where the policies are not resources, so that there is only the log.
    pub resources: Option<&'a PolicyResources>,
    /// The flags with which `plan` sees what this controller does.
    pub plan_flags: &'a str,
}

struct AnnouncedHolds {
    logged: Vec<(PolicyName, Hold)>,
    /// How many objects each was announced with, by its ID.
    sizes: HashMap<String, usize>,
    rate_limit: TokenBucket,
}

impl PolicyEvents<'_> {
    pub async fn run(&self) -> ! {
        let rate_limit = TokenBucket::new(1.0 / 60.0, 5);
        let mut holds = AnnouncedHolds { logged: Vec::new(), sizes: HashMap::new(), rate_limit };
        let mut refusals = HashSet::new();
        loop {
            let overview = self.policies.overview().await;
            self.announce_holds(overview.holds(), &mut holds).await;
            refusals = self.announce_refusals(&overview, &refusals).await;
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn announce_holds(&self, holds: Vec<(PolicyName, Hold)>, announced: &mut AnnouncedHolds) {
        if holds.is_empty() && !announced.logged.is_empty() {
            tracing::info!("no removal is held any more");
        }
        announced.sizes.retain(|id, _| holds.iter().any(|(_, hold)| hold.id == *id));
        for held @ (name, hold) in &holds {
            if !announced.logged.contains(held) {
                let resource =
                    if self.resources.is_some() { Ok(&**name) } else { Err(self.plan_flags) };
                tracing::warn!(policy = for_log(name), "{}", hold.message(resource));
            }
            // A hold that only shrinks is no news.
            let size = announced.sizes.entry(hold.id.clone()).or_insert(0);
            *size = hold.objects.min(*size);
            if hold.objects == *size || !announced.rate_limit.wait().is_zero() {
                continue;
            }
            announced.rate_limit.reserve();
            match self.announce(name, "RemovalHeld", &hold.id, &hold.message(Ok(name))).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => continue,
                Err(error) => tracing::warn!("{error}"),
            }
            *size = hold.objects;
        }
        announced.logged = holds;
    }

    /// Once for each generation and reason. Returns those that stand and have been announced.
    async fn announce_refusals(
        &self,
        overview: &Overview,
        announced_before: &HashSet<String>,
    ) -> HashSet<String> {
        let mut announced = HashSet::new();
        for (name, policy) in &overview.policies {
            let Some(verdict) = &policy.verdict else { continue };
            let refusal = match &verdict.refusal {
                None | Some(Refusal::Held(_)) => continue,
                Some(refusal) => refusal,
            };
            let generation = verdict.generation;
            let reason = refusal.reason();
            let key = format!("{} {generation} {reason}", verdict.uid);
            if !announced_before.contains(&key) {
                let text = printable(&format!("generation {generation} is refused: {refusal}"));
                let sent = self.announce(name, reason, reason, &text).await;
                if sent.is_err_and(|error| error.is_transient()) {
                    continue;
                }
            }
            announced.insert(key);
        }
        announced
    }

    /// `id` tells it from other Events about the same generation.
    async fn announce(
        &self,
        name: &str,
        reason: &str,
        id: &str,
        message: &str,
    ) -> Result<(), ApiError> {
        let Some(cached) = self.resources.and_then(|resources| resources.get(name)) else {
            return Ok(());
        };
        let policy = &cached.object;
        let mut about = policy.object_ref(&());
        let own_namespace = &self.client.config().default_namespace;
        let namespace = self.policies.current().grants.namespace_for_events(own_namespace);
        if namespace != "default" {
            about.namespace = Some(namespace.to_owned());
        }
        let name = name_for(&format!("{} {} {id}", policy.uid(), policy.generation()));
        send(
            self.client,
            NewEvent { name, about, related: None, is_warning: true, reason, message },
        )
        .await
    }
}
