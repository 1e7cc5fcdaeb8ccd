use super::secrets::{self, Secrets};
use super::{ApiError, Client, Failure, Kind, Part, Store, Watches, Write};
use crate::kinds::{Action, Change, Managed, RoleBinding, ServiceAccount, Snapshot};
use crate::listeners::{OnNamespace, Subscription};
use crate::model::{Grants, Meta, Namespace};
use futures::future::BoxFuture;
use k8s_openapi::Resource;
use std::sync::Arc;

/// The caches that all controllers share.
pub struct Caches {
    pub namespaces: Arc<Store<Namespace>>,
    /// The token controller needs these too.
    pub accounts: Arc<Store<ServiceAccount>>,
    pub secrets: Arc<Secrets>,
    /// Every managed kind that is watched.
    pub managed: Vec<Arc<dyn Cache>>,
}

impl Caches {
    /// With `peek` it also looks for our objects of kinds that are not granted, where it has the right.
    pub async fn fill(watches: &Watches, grants: &Grants, peek: bool) -> Result<Self, ApiError> {
        let by_name = grants.namespaces.iter().map(|name| Kind::NAMESPACE.all().named(name));
        let all = grants.namespaces.is_empty().then(|| Kind::NAMESPACE.all());
        let namespaces = watches.start(by_name.chain(all).map(Part::from).collect()).await?;
        let (accounts, bindings, secrets) = tokio::try_join!(
            watches.start(Part::covering(Kind::ACCOUNT, grants, &namespaces)),
            watch::<RoleBinding>(watches, grants, peek, &namespaces),
            Secrets::fill(watches, grants, &namespaces),
        )?;
        let secrets = Arc::new(secrets);
        let managed = [Some(accounts.clone() as _), bindings, Some(secrets.clone() as _)];
        Ok(Self { namespaces, accounts, secrets, managed: managed.into_iter().flatten().collect() })
    }

    /// `None` for a namespace that is unknown, being deleted, or not listed yet.
    pub fn snapshot(&self, name: &str) -> Option<Snapshot> {
        let namespace = self.namespaces.get(name, name).filter(|found| !found.meta.terminating)?;
        self.managed.iter().try_fold(Snapshot::new(namespace), |so_far, cache| cache.add_to(so_far))
    }

    /// `None` for a kind that is not watched.
    pub fn of_kind(&self, kind: &str) -> Option<&dyn Cache> {
        self.managed.iter().map(|cache| &**cache).find(|cache| cache.kind() == kind)
    }

    /// Hears the name of each namespace in which anything changes.
    pub fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription {
        let all: Vec<_> = self.managed.iter().map(|cache| cache.listen(listener.clone())).collect();
        Box::new((all, self.namespaces.subscribe(move |name, _| listener(name))))
    }
}

/// `None` for a kind that is not granted, unless a peek finds some of ours.
async fn watch<K: Managed>(
    watches: &Watches,
    grants: &Grants,
    peek: bool,
    namespaces: &Arc<Store<Namespace>>,
) -> Result<Option<Arc<dyn Cache>>, ApiError> {
    let parts = || Part::covering(Kind::of::<K::Api>(), grants, namespaces);
    if K::is_granted(grants) {
        return Ok(Some(watches.start::<K>(parts()).await?));
    }
    if !peek {
        return Ok(None);
    }
    let listed = match watches.only_listing().start::<K>(parts()).await {
        Err(ApiError { failure: Failure::Forbidden(_), .. }) => return Ok(None),
        listed => listed?,
    };
    if watches.only_lists() {
        return Ok(Some(listed));
    }
    // Watching everyone's objects costs memory, so it has to be worth it.
    if listed.count_marked() == 0 {
        return Ok(Some(Store::<K>::listed()));
    }
    let optional = parts().into_iter().map(|part| Part { is_optional: true, ..part });
    Ok(Some(watches.start::<K>(optional.collect()).await?))
}

/// The store of any managed kind.
pub trait Cache: Send + Sync {
    fn kind(&self) -> &'static str;
    /// How many of the objects carry something of ours.
    fn count_marked(&self) -> usize;
    fn add_to(&self, snapshot: Snapshot) -> Option<Snapshot>;
    fn listen(&self, listener: Arc<OnNamespace>) -> Subscription;
    /// Makes the call and files the reply. After a lost race it files the winner, and gives false.
    fn write<'a>(&'a self, client: &'a Client, namespace: &'a str, change: &'a Change) -> Sent<'a>;
}

pub(super) type Sent<'a> = BoxFuture<'a, Result<bool, ApiError>>;

impl<K: Managed> Cache for Store<K> {
    fn kind(&self) -> &'static str {
        K::Api::KIND
    }

    fn count_marked(&self) -> usize {
        self.count(K::is_marked)
    }

    fn add_to(&self, snapshot: Snapshot) -> Option<Snapshot> {
        self.list(snapshot.name()).map(|objects| snapshot.with(objects))
    }

    fn listen(&self, listener: Arc<OnNamespace>) -> Subscription {
        self.subscribe(move |name, _| listener(name))
    }

    fn write<'a>(&'a self, client: &'a Client, namespace: &'a str, change: &'a Change) -> Sent<'a> {
        Box::pin(async move {
            let target = Kind::of::<K::Api>().within(namespace).named(&change.object.name);
            let (known, write) = match &change.action {
                Action::Create(body) => (None, Write::Create(body)),
                Action::Update(meta, body) => (Some(meta), Write::MergePatch(meta, body)),
                Action::Delete(meta) => (Some(meta), Write::Delete(meta)),
            };
            let write = secrets::write_for(change).unwrap_or(write);
            let is_delete = matches!(write, Write::Delete(_));
            // A deleted object is still there only if a finalizer holds it.
            let is_there = |wire: &K::Wire| !is_delete || K::metadata(wire).is_terminating();
            let reply = client.write(&target, write).await.map(|wire| Some(wire).filter(is_there));
            let (written, mut now) = match reply {
                Err(error) if error.is_lost_race() && change.creates_bare_object() => Err(error)?,
                Err(error) if error.is_lost_race() || (error.is_not_found() && known.is_some()) => {
                    (false, client.get(&target).await?)
                }
                reply => (true, reply?),
            };
            if let Some((wire, patch)) =
                now.as_ref().zip(change.hand_back.as_ref()).filter(|_| written)
            {
                let meta = Meta { version: K::metadata(wire).resource_version, ..Meta::default() };
                // If this fails, the next plan finds the fields still ours and lets go of them.
                now = client.write(&target, Write::MergePatch(&meta, patch)).await.ok().or(now);
            }
            known.filter(|_| now.is_none()).inspect(|gone| self.forget(namespace, gone));
            now.into_iter().for_each(|wire| self.learn(wire));
            Ok(written)
        })
    }
}
