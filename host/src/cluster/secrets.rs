//! The Secrets that sakeeper may see. Each watch asks for one name, which RBAC can then confine.

use super::caches::{Cache, Sent};
use super::{ApiError, Client, Failure, Kind, Part, Store, Watches, Write};
use crate::kinds::{Action, Change, Managed, SecretCopy, Snapshot, Source};
use crate::listeners::{OnNamespace, Subscription};
use crate::model::{Grants, Namespace, WantedSecret};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// More large writes at once would only queue in the server, ahead of new namespaces.
const KIB_IN_FLIGHT: u32 = 1024;
/// A write that takes longer gives up its room, so that a namespace which hangs delays no other.
const LONGEST_IN_ROOM: Duration = Duration::from_secs(1);

struct Room(Semaphore);

impl Default for Room {
    fn default() -> Self {
        Self(Semaphore::new(KIB_IN_FLIGHT as usize))
    }
}

#[derive(Default)]
pub struct Secrets {
    /// One for creates and one for updates, so that no new namespace waits for a rotation.
    rooms: [Room; 2],
    /// By name, each with whether it is only remembered from an earlier grant.
    copies: BTreeMap<String, (Arc<Store<SecretCopy>>, bool)>,
    /// By `NAMESPACE/NAME`.
    sources: BTreeMap<String, Arc<Store<Source>>>,
}

impl Secrets {
    pub async fn fill(
        watches: &Watches,
        grants: &Grants,
        namespaces: &Arc<Store<Namespace>>,
    ) -> Result<Self, ApiError> {
        let mut secrets = Self::default();
        let needed = grants.secrets.iter().map(|grant| &grant.copy).chain(&grants.revoke_secrets);
        let earlier = grants.earlier_secrets.iter().map(|name| (name, true));
        for (name, is_optional) in
            BTreeMap::from_iter(earlier.chain(needed.map(|name| (name, false))))
        {
            let by_name = |part| Part {
                field_selector: Some(format!("metadata.name={name}")),
                is_optional,
                ..part
            };
            let parts = Part::covering(Kind::SECRET, grants, namespaces).into_iter().map(by_name);
            match watches.start(parts.collect()).await {
                Err(ApiError { failure: Failure::Forbidden(_), .. }) if is_optional => {}
                store => _ = secrets.copies.insert(name.clone(), (store?, is_optional)),
            }
        }
        for (source, (namespace, name)) in
            BTreeMap::from_iter(grants.secrets.iter().map(|it| (&it.source, it.place())))
        {
            let store = watches.start(vec![Kind::SECRET.within(namespace).named(name).into()]);
            secrets.sources.insert(source.clone(), store.await?);
        }
        Ok(secrets)
    }

    /// How many copies of ours there are of each name that is watched.
    pub fn counts(&self) -> impl Iterator<Item = (&String, usize)> {
        self.copies.iter().map(|(name, (store, _))| (name, store.count(SecretCopy::is_marked)))
    }

    /// Whether a copy can be made, and no Secret of its name is there yet.
    pub fn is_awaited(&self, namespace: &str, copy: &WantedSecret) -> bool {
        let source = self.sources.get(&copy.source).and_then(|store| store.only());
        let copies = self.copies.get(&copy.name);
        source.is_some_and(|source| source.fault().is_none())
            && copies.is_some_and(|(store, _)| store.get(namespace, &copy.name).is_none())
    }

    /// For the log, as in `infra/registry@4711`. A source that is missing is at 0.
    pub fn source_versions(&self) -> Option<String> {
        let versions = self.sources.iter().map(|(name, store)| {
            format!("{name}@{}", store.only().map_or(0, |source| source.meta.version))
        });
        versions.reduce(|all, next| format!("{all},{next}"))
    }

    pub fn on_source_change(
        &self,
        listener: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Subscription {
        let listen = |store: &Arc<Store<Source>>| {
            let listener = listener.clone();
            store.subscribe(move |_, _| listener())
        };
        Box::new(Vec::from_iter(self.sources.values().map(listen)))
    }
}

impl Cache for Secrets {
    fn kind(&self) -> &'static str {
        "Secret"
    }

    fn count_marked(&self) -> usize {
        self.counts().map(|(_, count)| count).sum()
    }

    fn add_to(&self, mut snapshot: Snapshot) -> Option<Snapshot> {
        let mut copies = Vec::new();
        for (store, is_optional) in self.copies.values() {
            copies.extend(store.list(snapshot.name()).or(is_optional.then(Vec::new))?);
        }
        snapshot
            .sources
            .extend(self.sources.iter().map(|(name, store)| (name.clone(), store.only())));
        Some(if copies.is_empty() { snapshot } else { snapshot.with(copies) })
    }

    fn listen(&self, listener: Arc<OnNamespace>) -> Subscription {
        Box::new(Vec::from_iter(
            self.copies.values().map(|(store, _)| store.listen(listener.clone())),
        ))
    }

    fn write<'a>(&'a self, client: &'a Client, namespace: &'a str, change: &'a Change) -> Sent<'a> {
        Box::pin(async move {
            let Some((store, _)) = self.copies.get(&change.object.name) else { return Ok(false) };
            let kib = change.original.as_ref().map_or(0, |source| source.size() >> 10);
            let Room(room) = &self.rooms[usize::from(change.creates_copy())];
            let permit = room.acquire_many(kib.min(KIB_IN_FLIGHT as usize) as u32).await;
            let mut sent = store.write(client, namespace, change);
            let in_time = timeout(LONGEST_IN_ROOM, &mut sent).await;
            drop(permit);
            if let Ok(result) = in_time { result } else { sent.await }
                .map_err(ApiError::without_quotes)
        })
    }
}

/// The call that writes a copy, with the source's values. `None` for any other change.
pub(super) fn write_for(change: &Change) -> Option<Write<'static>> {
    let source = change.original.as_ref()?;
    let (media_type, version, body) = match &change.action {
        // RBAC can confine a create to a name only if it is an apply. No object has this version,
        // so it fails on one that exists instead of taking it over.
        Action::Create(body) => ("application/apply-patch+yaml", 1, body),
        Action::Update(meta, body) => ("application/merge-patch+json", meta.version, body),
        Action::Delete(_) => return None,
    };
    let mut body = body.clone();
    body["metadata"]["resourceVersion"] = version.to_string().into();
    Some(Write::Text(media_type, source.fill_in(&body)))
}
