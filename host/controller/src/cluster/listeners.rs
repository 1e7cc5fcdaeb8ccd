use parking_lot::RwLock;
use std::sync::{Arc, Weak};

/// Callbacks, each of which is called for as long as its [`Subscription`] is kept.
pub struct Listeners<F: ?Sized>(RwLock<Vec<Weak<F>>>);

pub type Subscription = Box<dyn Send + Sync>;
/// Takes a namespace's name.
pub type OnNamespace = dyn Fn(&str) + Send + Sync;

impl<F: ?Sized> Default for Listeners<F> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<F: ?Sized + Send + Sync + 'static> Listeners<F> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add(&self, listener: Arc<F>) -> Subscription {
        let mut all = self.0.write();
        all.retain(|listener| listener.strong_count() > 0);
        all.push(Arc::downgrade(&listener));
        Box::new(listener)
    }

    pub fn all(&self) -> Vec<Arc<F>> {
        self.0.read().iter().filter_map(Weak::upgrade).collect()
    }
}
