use crate::cluster::request_info::ResourcePath;
use crate::cluster::store::Store;
use kube::Resource;
use kube::core::ApiResource;
use sakeeper_engine::model::{Grants, Namespace};
use std::fmt;
use std::sync::Arc;

/// What one watch covers.
#[derive(Clone)]
pub struct WatchTarget {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// For a target without a name.
    pub field_selector: Option<String>,
    pub label_selector: Option<String>,
    /// Watch only while the target's namespace is in this store: rights in it come and go with it.
    pub while_in: Option<Arc<Store<Namespace>>>,
    /// Losing the right to watch it is no fault.
    pub is_optional: bool,
    /// Its CustomResourceDefinition may be installed later, or removed.
    pub tolerates_missing_kind: bool,
}

impl WatchTarget {
    /// Every object of a kind.
    pub fn all<K: Resource<DynamicType = ()>>() -> Self {
        Self::of(ApiResource::erase::<K>(&()))
    }

    /// One object, which need not exist. Nor need its kind.
    pub fn named<K: Resource<DynamicType = ()>>(namespace: Option<&str>, name: &str) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            name: Some(name.to_owned()),
            ..Self::all::<K>().tolerating_missing_kind()
        }
    }

    /// The watches of a namespaced kind in the namespaces that the grants cover.
    pub fn covering(
        resource: &ApiResource,
        grants: &Grants,
        namespaces: &Arc<Store<Namespace>>,
    ) -> Vec<Self> {
        if grants.namespaces.is_empty() {
            return vec![Self::of(resource.clone())];
        }
        let within = |namespace: &String| Self {
            namespace: Some(namespace.clone()),
            while_in: Some(namespaces.clone()),
            ..Self::of(resource.clone())
        };
        grants.namespaces.iter().map(within).collect()
    }

    pub fn tolerating_missing_kind(self) -> Self {
        Self { tolerates_missing_kind: true, ..self }
    }

    fn of(resource: ApiResource) -> Self {
        Self {
            resource,
            namespace: None,
            name: None,
            field_selector: None,
            label_selector: None,
            while_in: None,
            is_optional: false,
            tolerates_missing_kind: false,
        }
    }

    pub(super) fn is_kind<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.resource.group == K::group(&()) && self.resource.plural == K::plural(&())
    }

    pub(super) fn selector(&self) -> Option<String> {
        let by_name = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        by_name.or_else(|| self.field_selector.clone())
    }

    /// The key under which a store files the target's objects; `None` if they span many.
    pub(super) fn bucket(&self) -> Option<&str> {
        self.namespace.as_deref().or(self.name.as_deref())
    }

    /// False while its namespace is missing or being deleted.
    pub(super) fn is_watchable(&self) -> bool {
        let (Some(namespaces), Some(name)) = (&self.while_in, &self.namespace) else { return true };
        namespaces.get(name, name).is_some_and(|namespace| !namespace.meta.terminating)
    }
}

impl fmt::Display for WatchTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = ResourcePath {
            resource: self.resource.plural.clone(),
            subresource: None,
            name: self.name.clone(),
            namespace: self.namespace.clone(),
        };
        path.fmt(f)
    }
}
