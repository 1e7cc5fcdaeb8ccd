//! Reads the cluster for a preview.
//!
//! A policy without a boundary is previewed on all that the controller sees, or not at all. One with
//! a boundary is a team's, so it is previewed on as much as the user may read, a namespace at a time.

use super::left_out::LeftOut;
use crate::rights::{is_forbidden, may, named};
use crate::selection::Selection;
use k8s_openapi::api::core::v1 as core;
use kube::core::ApiResource;
use sakeeper_controller::caches::Caches;
use sakeeper_controller::cluster::{ApiError, Client, Store, WatchTarget, Watches};
use sakeeper_engine::kinds::{RoleBinding, ServiceAccount};
use sakeeper_engine::model::names::{is_namespace_name, is_pattern};
use sakeeper_engine::model::{Boundary, CopyGrant, Grants, Namespace, ResourceGrant};
use sakeeper_engine::objects::{Kind, Snapshot};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

#[derive(Default)]
pub struct View {
    pub snapshots: Vec<Snapshot>,
    pub left_out: LeftOut,
}

impl View {
    /// Reads what the grants cover, with `manifests` in place of the live namespaces of their names.
    pub async fn read(
        selection: &Selection,
        grants: &Grants,
        manifests: &[Arc<Namespace>],
        client: &Client,
    ) -> Result<Self, ApiError> {
        let mut view = Self::read_live(selection, grants, manifests, client).await?;
        let by_name: HashMap<&str, &Namespace> =
            manifests.iter().map(|manifest| (manifest.meta.name.as_str(), &**manifest)).collect();
        for snapshot in &mut view.snapshots {
            if let Some(&manifest) = by_name.get(snapshot.name()) {
                let meta = snapshot.namespace.meta.clone();
                snapshot.namespace = Arc::new(Namespace { meta, ..manifest.clone() });
            }
        }
        Ok(view)
    }

    async fn read_live(
        selection: &Selection,
        grants: &Grants,
        manifests: &[Arc<Namespace>],
        client: &Client,
    ) -> Result<Self, ApiError> {
        let Some(boundaries) = selection.boundaries() else {
            return Self::read_whole(grants, manifests, client).await;
        };
        if !selection.lacks_other_policies {
            match Self::read_whole(grants, manifests, client).await {
                Err(error) if is_forbidden(&error) => {}
                whole => return whole,
            }
        }
        let mut view = Self::default();
        view.left_out.other_policies = selection.lacks_other_policies;
        let grants = view.with_readable_sources(grants, client).await?;
        let mut names = view.find_namespaces(&boundaries, &grants, client).await?;
        let given = manifests.iter().map(|manifest| manifest.meta.name.clone());
        names.extend(given.filter(|name| grants.covers(name)));
        for name in names {
            let manifest = manifests.iter().find(|manifest| manifest.meta.name == name);
            view.add_namespace(name, manifest, &grants, client).await?;
        }
        Ok(view)
    }

    /// With each of the `manifests` that is not in the cluster yet.
    async fn read_whole(
        grants: &Grants,
        manifests: &[Arc<Namespace>],
        client: &Client,
    ) -> Result<Self, ApiError> {
        let caches = Caches::fill(&Watches::new(client.clone(), None), grants, true).await?;
        let names = caches.namespaces.buckets();
        let mut snapshots: Vec<_> = names.iter().filter_map(|name| caches.snapshot(name)).collect();
        for manifest in manifests {
            let name = &manifest.meta.name;
            if grants.covers(name) && !caches.namespaces.has_any(name) {
                snapshots.push(new_snapshot(&caches, manifest));
            }
        }
        // A manifest may be given twice.
        snapshots.sort_by(|a, b| a.name().cmp(b.name()));
        snapshots.dedup_by(|a, b| a.name() == b.name());
        Ok(Self { snapshots, ..Self::default() })
    }

    /// Those that are given, or else those in a boundary, as far as they can be found.
    async fn find_namespaces(
        &mut self,
        boundaries: &[&Arc<Boundary>],
        grants: &Grants,
        client: &Client,
    ) -> Result<BTreeSet<String>, ApiError> {
        if !grants.namespaces.is_empty() {
            return Ok(grants.namespaces.iter().cloned().collect());
        }
        let every = vec![WatchTarget::all::<core::Namespace>()];
        match Watches::new(client.clone(), None).start::<Namespace>(every).await {
            Ok(listed) => {
                let is_inside = |name: &String| {
                    let Some(namespace) = listed.get(name, name) else { return false };
                    boundaries.iter().any(|boundary| boundary.covers(&namespace))
                };
                return Ok(listed.buckets().into_iter().filter(is_inside).collect());
            }
            Err(error) if is_forbidden(&error) => {}
            Err(error) => return Err(error),
        }

        let mut names = BTreeSet::new();
        for boundary in boundaries {
            let listed = boundary.namespaces.names.as_deref();
            self.left_out.unknown_namespaces |=
                listed.is_none_or(|listed| listed.iter().any(|name| is_pattern(name)));
            let literal = listed.into_iter().flatten().filter(|name| is_namespace_name(name));
            names.extend(literal.cloned());
        }
        // A kubeconfig that names no namespace gives `default`.
        let current = &client.config().default_namespace;
        if current != "default" && boundaries.iter().any(|boundary| boundary.may_cover(current)) {
            names.insert(current.clone());
        }
        Ok(names)
    }

    /// The copies of a source that may not be read are still looked for, so that their removal shows.
    async fn with_readable_sources(
        &mut self,
        grants: &Grants,
        client: &Client,
    ) -> Result<Grants, ApiError> {
        let mut readable = grants.clone();
        for copy in &grants.secrets {
            if !may_read_source("secrets", copy, client).await? {
                self.left_out.sources.insert(format!("Secret {}", copy.source));
                readable.secrets.retain(|other| other != copy);
                readable.revoke_secrets.push(copy.copy.clone());
            }
        }
        for copy in &grants.config_maps {
            if !may_read_source("configmaps", copy, client).await? {
                self.left_out.sources.insert(format!("ConfigMap {}", copy.source));
                readable.config_maps.retain(|other| other != copy);
                readable.revoke_resources.push(named("configmaps", &copy.copy));
            }
        }
        Ok(readable)
    }

    async fn add_namespace(
        &mut self,
        name: String,
        manifest: Option<&Arc<Namespace>>,
        grants: &Grants,
        client: &Client,
    ) -> Result<(), ApiError> {
        // A RoleBinding can allow a get of its own namespace, but never a list.
        let api = client.trimmed::<Namespace>(&ApiResource::erase::<core::Namespace>(&()), None);
        let may_list_accounts = may(client, "list", &all_of(&ServiceAccount::KIND), &name).await?;
        let namespaces = Store::<Namespace>::listed();
        match api.get(&name).await {
            Ok(None) => {
                let Some(manifest) = manifest else {
                    self.left_out.missing_namespaces.push(name);
                    return Ok(());
                };
                // Nothing is listed in a namespace that the store lacks, so this reads only sources.
                let only_here = Grants { namespaces: vec![name], ..grants.clone() };
                let watches = Watches::new(client.clone(), None);
                let caches = Caches::fill_in(namespaces, &watches, &only_here, false).await?;
                self.snapshots.push(new_snapshot(&caches, manifest));
                return Ok(());
            }
            Ok(Some(namespace)) if may_list_accounts => namespaces.learn(namespace),
            Err(error) if !is_forbidden(&error) => return Err(error),
            _ => {
                self.left_out.namespaces.push(name);
                return Ok(());
            }
        }
        let readable = self.readable_in(&name, grants, client).await?;
        let watches = Watches::new(client.clone(), None);
        let caches = Caches::fill_in(namespaces, &watches, &readable, false).await?;
        self.snapshots.extend(caches.snapshot(&name));
        Ok(())
    }

    /// The grants for only this namespace, and for only what the user may list there.
    async fn readable_in(
        &mut self,
        namespace: &str,
        grants: &Grants,
        client: &Client,
    ) -> Result<Grants, ApiError> {
        let bindings = all_of(&RoleBinding::KIND);
        let mut needed = BTreeSet::from_iter(grants.writable_resources());
        needed.extend(grants.revoke_resources.iter().cloned());
        needed.extend(grants.names_of_copies().into_keys().map(|name| named("secrets", name)));
        if grants.has_bindings() {
            needed.insert(bindings.clone());
        }
        let mut unread = Vec::new();
        for what in needed {
            if !may(client, "list", &what, namespace).await? {
                self.left_out.objects.push((namespace.to_owned(), what.clone()));
                unread.push(what);
            }
        }

        let mut readable = Grants { namespaces: vec![namespace.to_owned()], ..grants.clone() };
        if unread.contains(&bindings) {
            readable.roles.clear();
            readable.revoke_bindings = false;
        }
        readable.secrets.retain(|grant| !unread.contains(&named("secrets", &grant.copy)));
        readable.revoke_secrets.retain(|name| !unread.contains(&named("secrets", name)));
        readable.config_maps.retain(|grant| !unread.contains(&named("configmaps", &grant.copy)));
        readable.resources.retain(|grant| !unread.contains(grant));
        readable.revoke_resources.retain(|grant| !unread.contains(grant));
        Ok(readable)
    }
}

/// Of a namespace that is not in the cluster yet.
fn new_snapshot(caches: &Caches, manifest: &Arc<Namespace>) -> Snapshot {
    let new = caches.snapshot_of(manifest.clone());
    let mut new = new.unwrap_or_else(|| Snapshot::new(manifest.clone()));
    new.now = jiff::Timestamp::now();
    new
}

/// Whether it is only a manifest so far.
pub(super) fn is_new(snapshot: &Snapshot) -> bool {
    snapshot.namespace.meta.version == 0
}

fn all_of(kind: &Kind) -> ResourceGrant {
    ResourceGrant { resource: kind.resource(), name: None }
}

async fn may_read_source(
    plural: &str,
    copy: &CopyGrant,
    client: &Client,
) -> Result<bool, ApiError> {
    let (namespace, name) = copy.place();
    may(client, "list", &named(plural, name), namespace).await
}
