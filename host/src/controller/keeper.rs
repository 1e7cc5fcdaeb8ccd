//! Keeps the modules that are serving where the next pod finds them.

use crate::cluster::Client;
use crate::document::{ModuleRef, OciVersion};
use crate::model::short_hash;
use crate::modules::Modules;
use crate::rollout::{Serving, Statuses};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How soon to look again, in case a copy was deleted or a right was missing.
const PERIOD: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Keeper {
    modules: Arc<Modules>,
    /// A label's value, and a folder's name.
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The digests at the last look.
    wanted: Vec<String>,
    next_look: Option<Instant>,
    complaint: Option<String>,
}

impl Keeper {
    pub fn new(modules: Arc<Modules>, lease: &str) -> Self {
        let name =
            if lease.len() < 64 { lease.to_owned() } else { short_hash(lease.as_bytes(), 32) };
        Self { modules, name, state: Mutex::default() }
    }

    pub async fn keep_current(
        &self,
        client: &Client,
        serving: &Serving,
        statuses: impl Fn() -> Statuses,
    ) -> ! {
        let mut changes = serving.changes.subscribe();
        loop {
            self.keep(client, serving, &statuses()).await;
            drop(tokio::time::timeout(AFTER_FAILURE, changes.changed()).await);
        }
    }

    /// Cheap when nothing has changed. What a status names stays too, for a restart or a rollback.
    pub async fn keep(&self, client: &Client, serving: &Serving, statuses: &Statuses) {
        let (Some(set), modules) = (serving.get(), &self.modules) else { return };
        let members = set.engine.members();
        let active = members.iter().filter_map(|it| pin(&it.spec.module, it.digest()));
        let artifacts = Vec::from_iter(active.filter_map(|it| Some((modules.in_use(&it)?, it))));
        let recorded = statuses.values().flat_map(|status| {
            let accepted = status
                .accepted
                .iter()
                .map(|it| pin(&it.spec.module, status.active_digest.as_ref()));
            accepted.chain(status.previous.iter().map(|it| pin(&it.spec.module, None))).flatten()
        });
        let wanted = Vec::from_iter(artifacts.iter().map(|it| it.1.clone()).chain(recorded));
        let mut state = self.state.lock().await;
        let is_due = state
            .next_look
            .map_or(!artifacts.is_empty(), |at| wanted != state.wanted || at <= Instant::now());
        if !is_due {
            return;
        }
        let mut result = Ok(());
        for (artifact, _) in &artifacts {
            result = result.and(modules.kept.put(client, &self.name, artifact).await);
        }
        // A document that has not loaded does not say which module it had.
        if result.is_ok()
            && members.iter().all(|it| it.can_answer() || statuses.contains_key(&it.name))
        {
            result = modules.kept.retain(client, &self.name, &wanted).await;
        }
        let complaint = result.err().map(|error| format!("{error:#}"));
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != state.complaint) {
            tracing::warn!(
                "cannot keep the accepted modules, so a restart may need their source: {complaint}"
            );
        }
        let next_look =
            Some(Instant::now() + if complaint.is_some() { AFTER_FAILURE } else { PERIOD });
        *state = State { wanted, next_look, complaint };
    }
}

/// The digest under which a module is kept, given that of its bytes.
fn pin(module: &ModuleRef, digest: Option<&String>) -> Option<String> {
    match module {
        ModuleRef::Oci(oci) => {
            matches!(oci.version, OciVersion::Digest(_)).then(|| oci.version.as_str().to_owned())
        }
        ModuleRef::ConfigMap { .. } => digest.cloned(),
        _ => None,
    }
}
