//! Lets equal values share one allocation.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

/// The values that were seen last. Most objects of ours differ only in their names, so a few do.
pub type Recent<T> = RefCell<Vec<Arc<T>>>;

const REMEMBERED: usize = 32;

/// One allocation for all equal values, because a cache holds them by the ten thousand.
pub fn shared<T: PartialEq>(recent: &'static LocalKey<Recent<T>>, value: Arc<T>) -> Arc<T> {
    recent.with_borrow_mut(|recent| {
        // One that nothing else holds may be a tenant's, and large.
        recent.retain(|seen| Arc::strong_count(seen) > 1);
        let value = match recent.iter().position(|seen| *seen == value) {
            Some(index) => recent.remove(index),
            None => value,
        };
        recent.truncate(REMEMBERED - 1);
        recent.insert(0, value.clone());
        value
    })
}
