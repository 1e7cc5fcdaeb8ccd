//! At most `maxRemovals` accounts are deleted in ten minutes, and at most half of those in any one
//! namespace, so that no tenant can use the limit up.

use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(10 * 60);

/// One policy's recent deletions. Those that had to wait are marked on the accounts themselves.
#[derive(Default)]
pub struct SpeedLimit {
    /// By namespace and UID, so that a deletion which is tried again counts once.
    recent: HashMap<(String, String), Instant>,
    /// How many of them are in each namespace.
    by_namespace: HashMap<String, u64>,
    /// None of them is older than this.
    oldest: Option<Instant>,
}

impl SpeedLimit {
    /// Whether the account may be deleted now. If so, it is counted.
    pub fn admit(&mut self, namespace: &str, uid: &str, max_removals: u64) -> bool {
        self.forget_old();
        let key = (namespace.to_owned(), uid.to_owned());
        if !self.recent.contains_key(&key) {
            let here = self.by_namespace.entry(namespace.to_owned()).or_default();
            if self.recent.len() as u64 >= max_removals || *here >= max_removals.div_ceil(2) {
                return false;
            }
            *here += 1;
        }
        self.recent.insert(key, Instant::now());
        self.oldest.get_or_insert_with(Instant::now);
        true
    }

    fn forget_old(&mut self) {
        if self.oldest.is_none_or(|oldest| oldest.elapsed() < WINDOW) {
            return;
        }
        self.recent.retain(|_, time| time.elapsed() < WINDOW);
        self.oldest = self.recent.values().min().copied();
        self.by_namespace.clear();
        for (namespace, _) in self.recent.keys() {
            *self.by_namespace.entry(namespace.clone()).or_default() += 1;
        }
    }
}
