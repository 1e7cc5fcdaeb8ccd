//! Tells the operator of a hold or a refusal, in an Event on the policy.

use super::{AccountController, events};
use crate::cluster::{ApiError, Client};
use crate::document::{API_VERSION, KIND};
use crate::model::{printable, short_hash};
use crate::modules::Refusal;
use crate::pacer::Pacer;
use crate::rollout::shown;
use k8s_openapi::api::core::v1::ObjectReference;
use std::collections::HashMap;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(1);

impl AccountController {
    pub(super) async fn announce_holds(&self, client: &Client) -> ! {
        let (mut logged, mut announced) = (Vec::new(), HashMap::new());
        let mut pacer = Pacer::new(1.0 / 60.0, 5);
        loop {
            let holds = self.rollout.serving.holds.lock().all();
            if holds.is_empty() && !logged.is_empty() {
                tracing::info!("no removal is held any more");
            }
            announced.retain(|(name, id), _| {
                holds.iter().any(|(holder, hold)| holder == name && hold.id == *id)
            });
            for held @ (name, hold) in &holds {
                if !logged.contains(held) {
                    let resource = self.status.as_ref().map(|_| &**name).ok_or(&*self.plan_flags);
                    tracing::warn!(policy = shown(name), "{}", hold.message(resource));
                }
                // A hold that only shrinks is no news.
                let announced = announced.entry((name.clone(), hold.id.clone())).or_insert(0);
                *announced = hold.objects.min(*announced);
                if hold.objects > *announced && pacer.wait().is_zero() {
                    pacer.reserve();
                    let text = hold.message(Ok(name));
                    match self.announce(client, name, "RemovalHeld", &hold.id, &text).await {
                        Err(error) if error.is_lost_race() => *announced = hold.objects,
                        Err(error) if error.is_transient() => {}
                        other => {
                            other.unwrap_or_else(|error| tracing::warn!("{error}"));
                            *announced = hold.objects;
                        }
                    }
                }
            }
            logged = holds;
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// Once for each generation and reason.
    pub(super) async fn announce_refusals(&self, client: &Client) -> ! {
        let mut announced = Vec::new();
        while let Some(status) = &self.status {
            let refusals = Vec::from_iter(status.follower.verdicts.borrow().iter().filter_map(
                |(name, it)| {
                    let refusal = it
                        .refusal
                        .clone()
                        .filter(|refusal| !matches!(refusal, Refusal::Held(_)))?;
                    Some(((name.clone(), it.uid.clone(), it.generation, refusal.reason()), refusal))
                },
            ));
            announced.retain(|key| refusals.iter().any(|(standing, _)| standing == key));
            for (key @ (name, _, generation, reason), refusal) in &refusals {
                if !announced.contains(key) {
                    let text = printable(&format!("generation {generation} is refused: {refusal}"));
                    let sent = self.announce(client, name, reason, reason, &text).await;
                    let is_due = sent.is_err_and(|it| it.is_transient() && !it.is_lost_race());
                    announced.extend((!is_due).then(|| key.clone()));
                }
            }
            tokio::time::sleep(PERIOD).await;
        }
        std::future::pending().await
    }

    /// `id` tells it from other Events about the same generation.
    async fn announce(
        &self,
        client: &Client,
        name: &str,
        reason: &str,
        id: &str,
        text: &str,
    ) -> Result<(), ApiError> {
        let Some(policy) = self.status.as_ref().and_then(|it| it.follower.store.get(name, name))
        else {
            return Ok(());
        };
        let namespace =
            self.rollout.grants.namespace_for_events(&client.config().default_namespace);
        let about = ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(KIND.into()),
            name: Some(policy.meta.name.clone()),
            namespace: (namespace != "default").then(|| namespace.to_owned()),
            uid: Some(policy.meta.uid.clone()),
            ..ObjectReference::default()
        };
        let content = format!("{} {} {id}", policy.meta.uid, policy.json["metadata"]["generation"]);
        let event = format!("sakeeper.{}", short_hash(content.as_bytes(), 16));
        events::send(client, about, &event, reason, text).await
    }
}
