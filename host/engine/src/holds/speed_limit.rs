//! At most `maxRemovals` accounts are deleted in ten minutes, and at most half of those in any one
//! namespace, so that no tenant can use the limit up. An object that cannot be made again counts as one.

use crate::model::PolicyName;
use std::collections::HashMap;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10 * 60);

pub type SpeedLimits = HashMap<PolicyName, SpeedLimit>;

/// One policy's recent deletions. Those that had to wait are marked on the accounts themselves.
#[derive(Default)]
pub struct SpeedLimit {
    /// By account, so that a deletion which is tried again counts once.
    recent: HashMap<AccountId, Instant>,
    /// How many of them are in each namespace.
    by_namespace: HashMap<String, u64>,
    /// None of them is older than this.
    oldest: Option<Instant>,
}

#[derive(PartialEq, Eq, Hash)]
struct AccountId {
    namespace: String,
    uid: String,
}

impl SpeedLimit {
    /// Whether the account may be deleted now. If so, it is counted.
    pub fn admit(&mut self, namespace: &str, uid: &str, max_removals: u64, now: Instant) -> bool {
        self.forget_old(now);
        let account = AccountId { namespace: namespace.to_owned(), uid: uid.to_owned() };
        if !self.recent.contains_key(&account) {
            let in_total = self.recent.len() as u64;
            let in_namespace = self.by_namespace.entry(namespace.to_owned()).or_default();
            if in_total >= max_removals || *in_namespace >= max_removals.div_ceil(2) {
                return false;
            }
            *in_namespace += 1;
        }
        self.recent.insert(account, now);
        self.oldest.get_or_insert(now);
        true
    }

    fn forget_old(&mut self, now: Instant) {
        if self.oldest.is_none_or(|oldest| now - oldest < WINDOW) {
            return;
        }
        self.recent.retain(|_, time| now - *time < WINDOW);
        self.oldest = self.recent.values().min().copied();
        self.by_namespace.clear();
        for account in self.recent.keys() {
            *self.by_namespace.entry(account.namespace.clone()).or_default() += 1;
        }
    }
}
