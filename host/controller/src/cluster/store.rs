//! The cache of one kind, filed by namespace, or by name for a kind that has no namespace.
//!
//! It learns from both watches and replies, in any order, and never goes back: the reply to a
//! create is ignored if the watch has already brought that object's deletion. kube's store takes
//! only watch events, and cannot list one namespace without a scan. Only a new list can take
//! it back, as it must after etcd is restored.
//!
//! Of an object that cannot be read it knows the name, and keeps the last readable version. Of
//! one that [is only a name](Trimmed::is_only_a_name) it knows just that the name is taken.

use super::buckets::{Buckets, Identity, differences, find, index_of, insert};
use super::listeners::{Listeners, Subscription};
use super::taken_names::{NameHash, TakenNames};
use parking_lot::Mutex;
use sakeeper_engine::model::{Meta, Trimmed};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::watch;

/// The key of a watch that covers every bucket.
const ALL_BUCKETS: &str = "";

/// The names of the objects that cannot be read, by bucket. No set is empty.
type Unreadable = HashMap<String, HashSet<String>>;
/// Takes the bucket that changed and, for a deletion, the object that was there.
type Listener<T> = dyn Fn(&str, Option<&T>) + Send + Sync;

type Completion<T> = dyn Fn(&mut T) + Send + Sync;

pub struct Store<T> {
    /// The last step in reading each object, for what its type does not know.
    completion: Option<Box<Completion<T>>>,
    state: Mutex<State<T>>,
    listeners: Listeners<Listener<T>>,
    changed: watch::Sender<()>,
}

struct State<T> {
    buckets: Buckets<T>,
    unreadable: Unreadable,
    taken: TakenNames,
    /// How far each watch has come, once it has listed: by its bucket, or `ALL_BUCKETS`.
    positions: HashMap<String, u64>,
    /// The watches that are down, by the same keys.
    down: HashSet<String>,
    /// The buckets that someone found stale.
    waiting: HashSet<String>,
}

/// The result of a list, collected page by page.
pub(crate) struct Listing<T> {
    buckets: Buckets<T>,
    unreadable: Unreadable,
    taken: HashSet<NameHash>,
    highest_version: u64,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self {
            buckets: Buckets::new(),
            unreadable: Unreadable::new(),
            taken: HashSet::new(),
            highest_version: 0,
        }
    }
}

impl<T: Trimmed> Listing<T> {
    pub fn highest_version(&self) -> u64 {
        self.highest_version
    }

    /// An entry of the same version in `store` gives way at once, so that a re-list does not double
    /// memory.
    pub fn add(&mut self, wire: T::Wire, store: &Store<T>) {
        let bucket = bucket_of::<T>(&wire);
        let Some(object) = store.trim(wire) else { return };
        self.highest_version = self.highest_version.max(object.meta().version);
        if object.is_only_a_name() {
            self.taken.insert(NameHash::of(&bucket, &object.meta().name));
            return;
        }
        let object = Arc::new(object);
        store.replace_same_version(&bucket, object.clone());
        insert(&mut self.buckets, &bucket, object);
    }

    pub fn add_unreadable(&mut self, identity: &Identity, store: &Store<T>) {
        let bucket = identity.bucket();
        if let Some(last_readable) = store.get(bucket, &identity.name) {
            insert(&mut self.buckets, bucket, last_readable);
        }
        self.unreadable.entry(bucket.to_owned()).or_default().insert(identity.name.clone());
    }
}

/// One whose content is unknown, because nothing has been listed.
impl<T> Default for Store<T> {
    fn default() -> Self {
        let state = State {
            buckets: Buckets::new(),
            unreadable: Unreadable::new(),
            taken: TakenNames::default(),
            positions: HashMap::new(),
            down: HashSet::new(),
            waiting: HashSet::new(),
        };
        Self {
            completion: None,
            state: Mutex::new(state),
            listeners: Listeners::default(),
            changed: watch::Sender::new(()),
        }
    }
}

impl<T: Trimmed> Store<T> {
    /// One that is known to be empty.
    pub fn listed() -> Arc<Self> {
        let store = Self::default();
        store.set_listed();
        Arc::new(store)
    }

    pub fn completing(completion: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self { completion: Some(Box::new(completion)), ..Self::default() }
    }

    /// Makes it known to be empty.
    pub fn set_listed(&self) {
        self.replace(None, Listing::default(), Some(1));
    }

    /// Whether an object that is only a name has this one. Its listeners then hear when that ends.
    pub fn is_taken(&self, bucket: &str, name: &str) -> bool {
        let mut state = self.state.lock();
        let watch = state.watch_of(bucket);
        state.taken.is_taken(watch, bucket, name)
    }

    /// Whether the bucket's watch is known to be down. Its listeners then hear when it is back.
    pub fn is_stale(&self, bucket: &str) -> bool {
        let mut state = self.state.lock();
        let is_stale = state.down.contains(ALL_BUCKETS) || state.down.contains(bucket);
        if is_stale {
            state.waiting.insert(bucket.to_owned());
        }
        is_stale
    }

    /// `watched` is the watch's bucket, if it has just one.
    pub(crate) fn set_down(&self, watched: Option<&str>, is_down: bool) {
        let key = watched.unwrap_or(ALL_BUCKETS);
        let mut state = self.state.lock();
        if is_down {
            state.down.insert(key.to_owned());
        } else if state.down.remove(key) {
            let waiting = std::mem::take(&mut state.waiting);
            drop(state);
            for bucket in waiting {
                self.notify(&bucket, None);
            }
        }
    }

    pub fn get(&self, bucket: &str, name: &str) -> Option<Arc<T>> {
        find(&self.state.lock().buckets, bucket, name).cloned()
    }

    pub fn is_unreadable(&self, bucket: &str, name: &str) -> bool {
        self.state.lock().unreadable.get(bucket).is_some_and(|names| names.contains(name))
    }

    pub fn unreadable_names(&self) -> Vec<String> {
        self.state.lock().unreadable.values().flatten().cloned().collect()
    }

    /// The object of a store that watches a single name.
    pub fn only(&self) -> Option<Arc<T>> {
        self.state.lock().buckets.values().flatten().next().cloned()
    }

    /// Sorted by name. `None` while the bucket has not been listed, so its content is unknown.
    pub fn list(&self, bucket: &str) -> Option<Vec<Arc<T>>> {
        let state = self.state.lock();
        state.position_of(bucket)?;
        Some(state.buckets.get(bucket).cloned().unwrap_or_default())
    }

    pub fn has_any(&self, bucket: &str) -> bool {
        self.state.lock().buckets.contains_key(bucket)
    }

    pub fn count(&self, condition: impl Fn(&T) -> bool) -> usize {
        self.state.lock().buckets.values().flatten().filter(|object| condition(object)).count()
    }

    /// The buckets that hold anything, sorted.
    pub fn buckets(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.state.lock().buckets.keys().map(|bucket| bucket.to_string()));
        names.sort_unstable();
        names
    }

    /// Hears of every change that a watch brings.
    pub fn subscribe(
        &self,
        listener: impl Fn(&str, Option<&T>) + Send + Sync + 'static,
    ) -> Subscription {
        self.listeners.add(Arc::new(listener))
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Files what a call returned, so that the next plan sees it before its event arrives.
    pub fn learn(&self, wire: T::Wire) {
        let bucket = bucket_of::<T>(&wire);
        let Some(object) = self.trim(wire) else { return };
        let mut state = self.state.lock();
        // If the watch is past this version, the object may since have been deleted.
        if state.position_of(&bucket).is_some_and(|position| position < object.meta().version) {
            state.put(&bucket, object);
        }
    }

    /// Puts a new reading of an object in place of the cached one, if that is of the same version.
    pub fn replace_same_version(&self, bucket: &str, object: Arc<T>) {
        let buckets = &mut self.state.lock().buckets;
        let cached = find(buckets, bucket, &object.meta().name);
        if cached.is_some_and(|cached| cached.meta() == object.meta()) {
            insert(buckets, bucket, object);
        }
    }

    /// Drops an object that a call found to be gone.
    pub fn forget(&self, bucket: &str, gone: &Meta) {
        self.state.lock().remove_if(bucket, &gone.name, |cached| cached.meta().uid == gone.uid);
    }

    /// Applies a watch event. `watched` is the watch's bucket, if it has just one.
    pub fn apply(&self, watched: Option<&str>, wire: T::Wire, deleted: bool) {
        let bucket = bucket_of::<T>(&wire);
        let version = T::metadata(&wire).resource_version;
        let mut state = self.state.lock();
        state.set_position(watched, Some(version));
        if state.clear_unreadable(&bucket, &T::metadata(&wire).name) {
            state.remove_if(&bucket, &T::metadata(&wire).name, |_| true);
        }
        // Most events are the echo of a write, whose reply is here already.
        let cached = find(&state.buckets, &bucket, &T::metadata(&wire).name);
        if !deleted && cached.is_some_and(|cached| cached.meta().version >= version) {
            return;
        }
        let Some(object) = self.trim(wire) else { return };
        if deleted {
            let name = &object.meta().name;
            let was_cached =
                state.remove_if(&bucket, name, |cached| cached.meta().version <= version);
            let was_awaited = state.taken.free(watched.unwrap_or(ALL_BUCKETS), &bucket, name);
            drop(state);
            if was_cached || was_awaited || !object.is_only_a_name() {
                self.notify(&bucket, Some(&object));
            }
        } else if state.put(&bucket, object) {
            drop(state);
            self.notify(&bucket, None);
        }
    }

    /// [`Self::apply`], for an event whose object cannot be read.
    pub(crate) fn apply_unreadable(&self, watched: Option<&str>, object: &Identity, deleted: bool) {
        let bucket = object.bucket();
        let mut state = self.state.lock();
        state.set_position(watched, Some(object.resource_version));
        let mut gone = None;
        if deleted {
            state.clear_unreadable(bucket, &object.name);
            gone = find(&state.buckets, bucket, &object.name).cloned();
            state.remove_if(bucket, &object.name, |_| true);
        } else {
            state.unreadable.entry(bucket.to_owned()).or_default().insert(object.name.clone());
        }
        drop(state);
        self.notify(bucket, gone.as_deref());
    }

    /// Replaces a watch's objects with a fresh list, and announces them, and the deletions that
    /// happened while the watch was down.
    pub(crate) fn replace(
        &self,
        watched: Option<&str>,
        listing: Listing<T>,
        position: Option<u64>,
    ) {
        let Listing { buckets: new, unreadable, taken, .. } = listing;
        let mut state = self.state.lock();
        let old: Buckets<T> = match watched {
            Some(bucket) => state.buckets.remove_entry(bucket).into_iter().collect(),
            None => std::mem::take(&mut state.buckets),
        };
        let has_listeners = !self.listeners.all().is_empty();
        let changes = if has_listeners { differences(watched, &old, &new) } else { Vec::new() };
        state.buckets.extend(new);
        state.unreadable.retain(|bucket, _| watched.is_some_and(|watched| watched != bucket));
        state.unreadable.extend(unreadable);
        state.set_position(watched, position);
        let unblocked = state.taken.replace(watched.unwrap_or(ALL_BUCKETS), taken);
        drop(state);
        for bucket in unblocked {
            self.notify(&bucket, None);
        }
        for change in changes {
            self.notify(&change.bucket, change.deleted.as_deref());
        }
        self.changed.send_replace(());
    }

    fn trim(&self, wire: T::Wire) -> Option<T> {
        let mut object = T::trim(wire)?;
        if let Some(complete) = &self.completion {
            complete(&mut object);
        }
        Some(object)
    }

    fn notify(&self, bucket: &str, deleted: Option<&T>) {
        for listener in self.listeners.all() {
            listener(bucket, deleted);
        }
        self.changed.send_replace(());
    }
}

impl<T: Trimmed> State<T> {
    /// The key of the watch that covers the bucket.
    fn watch_of<'a>(&self, bucket: &'a str) -> &'a str {
        if self.positions.contains_key(ALL_BUCKETS) { ALL_BUCKETS } else { bucket }
    }

    fn position_of(&self, bucket: &str) -> Option<u64> {
        self.positions.get(ALL_BUCKETS).or_else(|| self.positions.get(bucket)).copied()
    }

    fn set_position(&mut self, watched: Option<&str>, position: Option<u64>) {
        let key = watched.unwrap_or(ALL_BUCKETS);
        match position {
            Some(position) => self.positions.insert(key.into(), position),
            None => self.positions.remove(key),
        };
    }

    /// Says whether it was unreadable.
    fn clear_unreadable(&mut self, bucket: &str, name: &str) -> bool {
        let Some(names) = self.unreadable.get_mut(bucket) else { return false };
        let was_unreadable = names.remove(name);
        if names.is_empty() {
            self.unreadable.remove(bucket);
        }
        was_unreadable
    }

    /// False if it is no news, as when the cache already has this version or a later one.
    fn put(&mut self, bucket: &str, object: T) -> bool {
        let cached = find(&self.buckets, bucket, &object.meta().name);
        if cached.is_some_and(|cached| cached.meta().version >= object.meta().version) {
            return false;
        }
        let watch = self.watch_of(bucket);
        let name = &object.meta().name;
        if object.is_only_a_name() {
            self.taken.take(watch, bucket, name);
            return self.remove_if(bucket, name, |_| true);
        }
        self.taken.free(watch, bucket, name);
        insert(&mut self.buckets, bucket, Arc::new(object));
        true
    }

    /// Says whether it removed anything.
    fn remove_if(&mut self, bucket: &str, name: &str, condition: impl FnOnce(&T) -> bool) -> bool {
        let Some(objects) = self.buckets.get_mut(bucket) else { return false };
        let Ok(index) = index_of(objects, name) else { return false };
        if !condition(&objects[index]) {
            return false;
        }
        objects.remove(index);
        if objects.is_empty() {
            self.buckets.remove(bucket);
        }
        true
    }
}

fn bucket_of<T: Trimmed>(wire: &T::Wire) -> String {
    let metadata = T::metadata(wire);
    if metadata.namespace.is_empty() { &metadata.name } else { &metadata.namespace }.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    use sakeeper_engine::kinds::{AccountWire, ServiceAccount};

    fn account(uid: &str, version: u64) -> AccountWire {
        let metadata = serde_json::json!({
            "namespace": "a", "name": "ci", "uid": uid, "resourceVersion": version.to_string()
        });
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap()
    }

    fn listed() -> Arc<Store<ServiceAccount>> {
        Store::listed()
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let store = listed();
        store.apply(None, account("u", 2), false);
        store.apply(None, account("u", 3), true);
        store.learn(account("u", 2));
        assert_eq!(store.list("a"), Some(vec![]));
    }

    #[test]
    fn an_unreadable_object_keeps_its_last_readable_version_until_it_is_deleted() {
        let store = listed();
        let identity = Identity {
            namespace: "a".into(),
            name: "ci".into(),
            uid: "u".into(),
            resource_version: 3,
        };
        store.apply(None, account("u", 2), false);
        store.apply_unreadable(None, &identity, false);
        let mut listing = Listing::default();
        listing.add_unreadable(&identity, &store);
        store.replace(None, listing, Some(3));
        assert!(store.is_unreadable("a", "ci") && store.get("a", "ci").is_some());
        store.apply_unreadable(None, &identity, true);
        assert!(!store.is_unreadable("a", "ci") && store.get("a", "ci").is_none());
    }

    #[test]
    fn late_events_do_not_undo_a_reply() {
        let store = listed();
        store.learn(account("new", 4));
        store.apply(None, account("old", 2), false);
        store.apply(None, account("old", 3), true);
        assert_eq!(store.get("a", "ci").unwrap().meta.uid, "new");
    }
}
