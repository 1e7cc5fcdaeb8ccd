use super::{ApiError, Kind, Part, Store, Subscription, Watches};
use crate::model::{Account, Binding, Namespace, Observed};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The caches that all controllers share.
pub struct Caches {
    pub namespaces: Arc<Store<Namespace>>,
    pub accounts: Arc<Store<Account>>,
    /// Absent when no role may be bound, so that no rights on RoleBindings are needed.
    pub bindings: Option<Arc<Store<Binding>>>,
    /// The only namespaces to watch. Empty: all.
    pub listed: BTreeSet<String>,
}

impl Caches {
    pub async fn fill(
        watches: &Watches,
        listed: &[String],
        bindings: bool,
    ) -> Result<Self, ApiError> {
        let listed: BTreeSet<String> = listed.iter().cloned().collect();
        let mut by_name: Vec<Part> =
            listed.iter().map(|name| Kind::NAMESPACE.all().named(name).into()).collect();
        if listed.is_empty() {
            by_name.push(Kind::NAMESPACE.all().into());
        }
        let namespaces = watches.start(by_name).await?;
        let parts = |kind| parts(kind, &listed, &namespaces);
        let (accounts, bindings) = tokio::try_join!(watches.start(parts(Kind::ACCOUNT)), async {
            if bindings { watches.start(parts(Kind::BINDING)).await.map(Some) } else { Ok(None) }
        })?;
        Ok(Self { namespaces, accounts, bindings, listed })
    }

    /// The watches that cover another namespaced kind in the same namespaces.
    pub fn parts(&self, kind: Kind) -> Vec<Part> {
        parts(kind, &self.listed, &self.namespaces)
    }

    /// `None` for a namespace that is unknown, being deleted, or not listed yet.
    pub fn observe(&self, name: &str) -> Option<Observed> {
        let namespace = self.namespaces.get(name, name).filter(|found| !found.meta.terminating)?;
        let bindings = self.bindings.as_ref().map_or(Some(Vec::new()), |store| store.list(name))?;
        Some(Observed { namespace, accounts: self.accounts.list(name)?, bindings })
    }

    /// Hears the name of each namespace in which anything changes.
    pub fn subscribe(
        &self,
        listener: impl Fn(&str) + Clone + Send + Sync + 'static,
    ) -> Vec<Subscription> {
        let (second, third) = (listener.clone(), listener.clone());
        let mut all = vec![
            self.namespaces.subscribe(move |name, _| listener(name)),
            self.accounts.subscribe(move |name, _| second(name)),
        ];
        all.extend(self.bindings.as_ref().map(|store| store.subscribe(move |name, _| third(name))));
        all
    }
}

fn parts(kind: Kind, listed: &BTreeSet<String>, namespaces: &Arc<Store<Namespace>>) -> Vec<Part> {
    if listed.is_empty() {
        return vec![kind.all().into()];
    }
    let part =
        |name: &String| Part { while_in: Some(namespaces.clone()), ..kind.within(name).into() };
    listed.iter().map(part).collect()
}
