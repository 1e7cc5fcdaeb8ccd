//! The answers about ServiceAccounts. `None` allows the request as it is.

use super::options::{Protection, WebhookOptions};
use super::records::{for_revoking, record_in, record_of};
use super::review::Answer;
use crate::caches::Caches;
use crate::cluster::Client;
use crate::policies::PolicyHandle;
use crate::policy_set::{Outcome, Purpose};
use k8s_openapi::api::core::v1 as core;
use kube::core::ApiResource;
use sakeeper_engine::kinds::account::fields;
use sakeeper_engine::kinds::{AccountWire, ServiceAccount};
use sakeeper_engine::model::ownership::{ANNOTATION, Provenance};
use sakeeper_engine::model::{Namespace, Trimmed, Wanted, printable};
use sakeeper_engine::objects::{Action, Managed, Snapshot};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const LONGEST_WAIT_FOR_COPIES: Duration = Duration::from_secs(2);

pub struct AccountAdmission {
    pub client: Client,
    pub policies: PolicyHandle,
    pub caches: Arc<Caches>,
    pub options: WebhookOptions,
    /// Whether the policies are resources, which people know by their names.
    pub has_resources: bool,
}

impl AccountAdmission {
    /// The JSON merge patch for an account that is being written. `old` is null for a new one.
    pub async fn amend(
        &self,
        namespace: &str,
        old: &Value,
        new: &Value,
        is_dry_run: bool,
    ) -> Option<Value> {
        if old.is_null() {
            self.complete(namespace, new, is_dry_run).await
        } else {
            self.refill(namespace, old, new).await
        }
    }

    /// Gives a new account the policy's fields and their record.
    async fn complete(&self, namespace: &str, new: &Value, is_dry_run: bool) -> Option<Value> {
        // The other half is for the answer to get back.
        let deadline = Instant::now() + LONGEST_WAIT_FOR_COPIES.min(self.options.timeout / 2);
        let account = account_in(new, namespace)?;
        let Outcome { decision, plan, .. } = self.run(namespace, &account).await?;
        if !is_dry_run {
            let copies = self.wait_for_copies(namespace, &account, &decision.wanted);
            let _ = timeout_at(deadline, copies).await;
        }
        let id = account.id();
        let change = plan.changes.into_iter().find(|change| change.object == id)?;
        let Action::Update(_, mut patch) = change.action else { return None };
        // Validation comes after us, so it never sees a value that we replace. As a `was`, we would
        // one day write that value with our own rights.
        if let Some(record) = record_in(&mut patch) {
            *record = for_revoking(record);
        }
        Some(patch)
    }

    /// No pod is admitted before its account exists, so this keeps pods from being admitted with a
    /// pull secret that the controller has yet to copy.
    async fn wait_for_copies(&self, namespace: &str, account: &ServiceAccount, wanted: &Wanted) {
        let added = wanted.account(&account.meta.name).map_or(&[][..], |own| &own.pull_secrets);
        for copy in &wanted.secrets {
            let is_named =
                added.contains(&copy.name) || account.fields.pull_secrets.contains(&copy.name);
            // The cache tells no listener of the leader's own writes.
            while is_named && self.caches.is_awaited(namespace, copy) {
                sleep(Duration::from_millis(5)).await;
            }
        }
    }

    /// Puts back what an update drops only because its author does not know of it: our entry in
    /// a list that is replaced whole, or anything of ours that a manifest leaves out.
    async fn refill(&self, namespace: &str, old: &Value, new: &Value) -> Option<Value> {
        let before = account_in(old, namespace)?;
        let after = account_in(new, namespace)?;
        let is_ours = before.is_marked() && before.provenance == Provenance::Ours;
        let is_readable =
            matches!(after.provenance, Provenance::Ours | Provenance::Restored { .. });
        if !is_ours || !is_readable || before.fields == after.fields || before.meta.terminating {
            return None;
        }
        let decision = self.run(namespace, &before).await?.decision;
        let wanted = decision.wanted.account(&before.meta.name)?;
        let with_ours = fields::refill(&before.fields, &after.fields, wanted);
        let mut refilled = after.clone();
        if before.is_applied() || after.is_applied() {
            refilled.fields = with_ours;
        } else if !after.fields.pull_secrets.is_empty() {
            refilled.fields.pull_secrets = with_ours.pull_secrets;
        }
        if refilled == after {
            return None;
        }
        let mut patch = ServiceAccount::patch(Some(&after), &refilled, namespace);
        // The very text that was there, so that the update does not count as changing it.
        if let Some(record) = record_in(&mut patch) {
            record.clone_from(record_of(old));
        }
        Some(patch)
    }

    /// Objects to the deletion of an account that we made, or a change to a field that we own.
    pub async fn protect(&self, namespace: &str, old: &Value, new: &Value) -> Option<Answer> {
        let before = account_in(old, namespace)?;
        let after = account_in(new, namespace);
        let is_ours = before.fields.created_by_us() || (after.is_some() && before.is_marked());
        // Only an object with an owner can be garbage, whoever the collector runs as.
        let may_be_garbage = after.is_none() && old["metadata"]["ownerReferences"].is_array();
        if !is_ours
            || before.provenance != Provenance::Ours
            || may_be_garbage
            || before.meta.terminating
        {
            return None;
        }
        let decision = self.run(namespace, &before).await?.decision;
        let wanted = decision.wanted.account(&before.meta.name)?;
        let claim = match after {
            None if wanted.create => "wants".to_owned(),
            None => return None,
            Some(after) => {
                let mut changed = fields::overwritten(&before.fields, &after.fields, wanted);
                // As text, since the same record may read differently, as when Helm takes the account.
                if record_of(old) != record_of(new) {
                    changed.push(format!("annotation {ANNOTATION}"));
                }
                if changed.is_empty() {
                    return None;
                }
                format!("manages {} on", changed.join(", "))
            }
        };
        // The cache may not know yet that the namespace is being deleted.
        self.read_namespace(namespace).await?;
        let mut message = format!("{} {claim} {}", self.policy_in_words()?, before.id());
        if !wanted.reason.is_empty() {
            message += &format!(" ({})", wanted.reason);
        }
        let message = printable(&message);
        Some(match self.options.protection {
            Protection::Warn => Answer::Warn(format!("{message}, and will put it back")),
            Protection::Deny => Answer::Deny(format!("{message}; change the policy instead")),
        })
    }

    fn policy_in_words(&self) -> Option<String> {
        Some(match self.policies.serving()?.policies() {
            [only] if self.has_resources => format!("sakeeper's policy {}", only.name),
            [only] => format!("sakeeper's policy {}", only.guest()?.description.name),
            // Of several, the reason names them.
            _ => "sakeeper's policy".to_owned(),
        })
    }

    /// Runs the policies on the namespace, with this account in it.
    async fn run(&self, namespace: &str, account: &ServiceAccount) -> Option<Outcome> {
        let set = self.policies.serving().filter(|set| set.grants.covers(namespace))?;
        let snapshot = match self.caches.snapshot(namespace) {
            Some(snapshot) => snapshot,
            None => Snapshot::new(self.read_namespace(namespace).await?),
        };
        let mut accounts = snapshot.all::<ServiceAccount>().to_vec();
        accounts.retain(|cached| cached.meta.name != account.meta.name);
        accounts.push(Arc::new(account.clone()));
        Some(set.run(&snapshot.with(accounts), &mut Vec::new(), Purpose::Webhook).await)
    }

    /// From the API server. `None` if it is gone, going, or cannot be read.
    async fn read_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        let api =
            self.client.trimmed::<Namespace>(&ApiResource::erase::<core::Namespace>(&()), None);
        let namespace = Namespace::trim(api.get(name).await.ok()??)?;
        if namespace.meta.terminating { None } else { Some(Arc::new(namespace)) }
    }
}

/// `None` also for an account with only a `generateName`, because a policy needs its name.
fn account_in(object: &Value, namespace: &str) -> Option<ServiceAccount> {
    let mut wire = AccountWire::deserialize(object).ok()?;
    if namespace.is_empty() || wire.metadata.name.is_empty() {
        return None;
    }
    namespace.clone_into(&mut wire.metadata.namespace);
    ServiceAccount::trim(wire)
}
