//! The names of other people's objects, for a store that keeps nothing else of them.
//!
//! A cluster may have a hundred thousand ConfigMaps, and all that matters of one that is not ours is
//! whether it is in the way. So each costs eight bytes.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// A hash of a bucket and a name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NameHash(u64);

impl NameHash {
    pub fn of(bucket: &str, name: &str) -> Self {
        // With a secret key, no tenant can choose a name that passes for one in another namespace.
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(KEY.hash_one((bucket, name)))
    }
}

#[derive(Default)]
pub struct TakenNames {
    /// By the key of the watch that brought them, so that its next list replaces them.
    by_watch: HashMap<String, HashSet<NameHash>>,
    /// The buckets in which someone found a name taken. Only those need to hear when one is freed.
    blocked: HashSet<String>,
}

impl TakenNames {
    pub fn is_taken(&mut self, watch: &str, bucket: &str, name: &str) -> bool {
        let names = self.by_watch.get(watch);
        let is_taken = names.is_some_and(|names| names.contains(&NameHash::of(bucket, name)));
        if is_taken {
            self.blocked.insert(bucket.to_owned());
        }
        is_taken
    }

    pub fn take(&mut self, watch: &str, bucket: &str, name: &str) {
        self.by_watch.entry(watch.to_owned()).or_default().insert(NameHash::of(bucket, name));
    }

    /// Says whether anyone may have been waiting for that.
    pub fn free(&mut self, watch: &str, bucket: &str, name: &str) -> bool {
        let names = self.by_watch.get_mut(watch).filter(|names| !names.is_empty());
        names.is_some_and(|names| names.remove(&NameHash::of(bucket, name)))
            && self.blocked.remove(bucket)
    }

    /// Returns the buckets in which a name may have been freed.
    pub fn replace(&mut self, watch: &str, names: HashSet<NameHash>) -> HashSet<String> {
        self.by_watch.insert(watch.to_owned(), names);
        std::mem::take(&mut self.blocked)
    }
}
