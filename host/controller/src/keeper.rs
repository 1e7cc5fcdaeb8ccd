//! Keeps the modules that are serving where the next pod finds them.

use crate::cluster::Client;
use crate::loader::Loader;
use crate::policies::PolicyHandle;
use crate::policy_source::Statuses;
use sakeeper_engine::document::{ModuleRef, OciRef};
use sakeeper_engine::model::short_hash;
use sakeeper_modules::Artifact;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How soon to look again, in case a copy was deleted or a right was missing.
const PERIOD: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct ModuleKeeper {
    loader: Arc<Loader>,
    policies: PolicyHandle,
    /// A label's value, and a folder's name.
    name: String,
    last_look: Mutex<Option<Look>>,
}

struct Look {
    digests: Vec<String>,
    next: Instant,
    complaint: Option<String>,
}

impl ModuleKeeper {
    pub fn new(loader: Arc<Loader>, policies: PolicyHandle, lease: &str) -> Self {
        let name =
            if lease.len() < 64 { lease.to_owned() } else { short_hash(lease.as_bytes(), 32) };
        Self { loader, policies, name, last_look: Mutex::default() }
    }

    pub async fn keep_current(&self, client: &Client, statuses: impl Fn() -> Statuses) -> ! {
        let mut sets = self.policies.subscribe();
        loop {
            self.keep(client, &statuses()).await;
            let _ = tokio::time::timeout(AFTER_FAILURE, sets.changed()).await;
        }
    }

    /// Cheap when nothing has changed. What a status names stays too, for a restart or a rollback.
    pub async fn keep(&self, client: &Client, statuses: &Statuses) {
        let Some(set) = self.policies.serving() else { return };
        let mut artifacts = Vec::new();
        let mut digests = Vec::new();
        for policy in set.policies() {
            if let Some(digest) = kept_digest(&policy.spec.module, policy.digest())
                && let Some(artifact) = self.loader.in_use(&digest)
            {
                artifacts.push(artifact);
                digests.push(digest);
            }
        }
        digests.extend(digests_in(statuses));

        let mut last_look = self.last_look.lock().await;
        let is_due = match &*last_look {
            Some(look) => look.digests != digests || look.next <= Instant::now(),
            None => !artifacts.is_empty(),
        };
        if !is_due {
            return;
        }
        let mut result = self.put_all(client, &artifacts).await;
        // A document that has not loaded does not say which module it had.
        let are_all_known = (set.policies().iter())
            .all(|policy| policy.can_answer() || statuses.contains_key(&policy.name));
        let are_all_read = statuses.values().all(|status| status.unreadable.is_empty());
        if result.is_ok() && are_all_known && are_all_read {
            result = self.loader.retain_kept(client, &self.name, &digests).await;
        }
        let complaint = result.err().map(|error| format!("{error:#}"));
        if let Some(text) = &complaint
            && last_look.as_ref().is_none_or(|look| look.complaint != complaint)
        {
            tracing::warn!(
                "cannot keep the accepted modules, so a restart may need their source: {text}"
            );
        }
        let next = Instant::now() + if complaint.is_some() { AFTER_FAILURE } else { PERIOD };
        *last_look = Some(Look { digests, next, complaint });
    }

    /// It tries them all, and gives the first error.
    async fn put_all(&self, client: &Client, artifacts: &[Arc<Artifact>]) -> anyhow::Result<()> {
        let mut result = Ok(());
        for artifact in artifacts {
            result = result.and(self.loader.keep(client, &self.name, artifact).await);
        }
        result
    }
}

fn digests_in(statuses: &Statuses) -> Vec<String> {
    let mut digests = Vec::new();
    for status in statuses.values() {
        if let Some(accepted) = &status.accepted {
            digests.extend(kept_digest(&accepted.spec.module, status.active_digest.as_ref()));
        }
        if let Some(previous) = &status.previous {
            digests.extend(kept_digest(&previous.spec.module, None));
        }
    }
    digests
}

/// The digest under which a module is kept, given that of its bytes.
fn kept_digest(module: &ModuleRef, of_bytes: Option<&String>) -> Option<String> {
    match module {
        ModuleRef::Oci(OciRef(reference)) => reference.digest().map(str::to_owned),
        ModuleRef::ConfigMap { .. } => of_bytes.cloned(),
        _ => None,
    }
}
