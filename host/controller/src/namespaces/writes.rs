//! Makes one plan's changes: in the plan's order, and those of one kind a few at a time.

use super::progress::Progress;
use super::{NamespaceController, Write};
use crate::caches::Written;
use crate::cluster::ApiError;
use futures::{StreamExt, stream};
use sakeeper_engine::objects::{Change, Snapshot};
use std::hash::Hash;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const WRITES_AT_ONCE: usize = 4;
/// How long the other changes wait for those that go first.
const WAIT_FOR_FIRST_CHANGES: Duration = Duration::from_secs(2);

/// What a round of writes did to the cache.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// Only races were lost.
    Refreshed,
    Wrote,
}

impl<W: Write> NamespaceController<W> {
    pub(super) async fn write_all(
        &self,
        snapshot: &Snapshot,
        changes: &[Change],
        progress: &mut Progress,
    ) -> Effect {
        if self.leadership.dry_run {
            for change in changes.iter().filter(|change| !change.is_only_a_check()) {
                tracing::info!(namespace = %snapshot.name(), "would {change}");
            }
            return Effect::None;
        }
        let (first, rest) = changes.split_at(changes.partition_point(|change| change.goes_first));
        let mut effect = Effect::None;
        if !first.is_empty() && !rest.is_empty() && !progress.has_slow_first_changes {
            let writing = self.write_in_stages(snapshot, first, progress);
            match timeout(WAIT_FOR_FIRST_CHANGES, writing).await {
                Ok(of_first) => effect = of_first,
                Err(_) => progress.has_slow_first_changes = true,
            }
        }
        effect = effect.max(self.write_in_stages(snapshot, rest, progress).await);
        if effect == Effect::None {
            // Nothing waits for them now. Those that have failed already are not sent again.
            effect = self.write_in_stages(snapshot, first, progress).await;
        }
        effect
    }

    async fn write_in_stages(
        &self,
        snapshot: &Snapshot,
        changes: &[Change],
        progress: &mut Progress,
    ) -> Effect {
        let mut effect = Effect::None;
        for stage in changes.chunk_by(Change::may_go_beside) {
            let mut writes = Vec::new();
            for change in stage {
                if !progress.may_write(change) {
                    continue;
                }
                match self.backoff.pause(backoff_key(snapshot, change), change.intent) {
                    Some((pause, _)) => progress.postponed(change, pause),
                    None => writes.push(self.write_one(snapshot, change)),
                }
            }
            let at_once = if self.queue.is_holding_back() { 1 } else { WRITES_AT_ONCE };
            let writes = stream::iter(writes).take_until(self.leadership.stop.cancelled());
            let mut results = std::pin::pin!(writes.buffer_unordered(at_once));
            while let Some((change, result)) = results.next().await {
                match result {
                    Ok(Written::Yes) => {
                        self.note_write(snapshot, change, progress);
                        effect = Effect::Wrote;
                    }
                    Ok(Written::Outdated) => effect = effect.max(Effect::Refreshed),
                    Ok(Written::Needless) => progress.was_needless(change),
                    Err(error) => progress.failed(change, &error),
                }
            }
        }
        effect
    }

    async fn write_one<'a>(
        &self,
        snapshot: &Snapshot,
        change: &'a Change,
    ) -> (&'a Change, Result<Written, ApiError>) {
        let started = Instant::now();
        let result = self.writer.write(snapshot.name(), change).await;
        if !result.as_ref().is_err_and(ApiError::is_refusal) {
            let is_overload = result.as_ref().is_err_and(ApiError::is_overload);
            self.queue.observe(started.elapsed(), is_overload);
        }
        (change, result)
    }

    fn note_write(&self, snapshot: &Snapshot, change: &Change, progress: &Progress) {
        // Pods cannot start without a bare `default`, so it is never slowed.
        if !change.creates_bare_object() {
            self.backoff.wrote(backoff_key(snapshot, change), change.intent);
        }
        if let Some(events) = &self.events
            && self.drift.is_repair(snapshot.name(), progress.goal, change)
        {
            events.add_repair(snapshot.name(), change);
        }
    }
}

fn backoff_key<'a>(snapshot: &'a Snapshot, change: &'a Change) -> impl Hash + 'a {
    (&snapshot.namespace.meta.uid, &change.object)
}
