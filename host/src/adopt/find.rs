//! Lists the objects that match the selector, which the API server evaluates.

use anyhow::ensure;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use sakeeper_controller::caches::{Caches, api_resource};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Grants, ObjectId, printable};
use sakeeper_engine::objects::Kind;
use std::collections::BTreeMap;

/// The objects that match in one namespace.
pub type Matches = BTreeMap<ObjectId, LiveObject>;

pub struct LiveObject {
    pub kind: Kind,
    /// It has a Secret's data, so it is never printed.
    pub object: DynamicObject,
}

/// Which objects the user means.
#[derive(clap::Args)]
pub struct Filter {
    /// A label selector for the objects, such as generate.kyverno.io/policy-name; '' is all
    #[arg(short = 'l', long)]
    selector: String,
    /// Only objects of this kind, such as Secret (repeatable) [default: every kind that is granted]
    #[arg(long = "kind", value_name = "KIND")]
    kinds: Vec<String>,
}

/// What one grant lets us list.
#[derive(PartialEq)]
struct Target {
    kind: Kind,
    name: Option<String>,
}

/// By namespace. Where a grant is for one name, as a Secret's is, no other is read.
pub async fn find(
    client: &Client,
    grants: &Grants,
    caches: &Caches,
    filter: &Filter,
) -> anyhow::Result<BTreeMap<String, Matches>> {
    let mut found: BTreeMap<String, Matches> = BTreeMap::new();
    for Target { kind, name } in filter.narrow(targets(grants, caches))? {
        let mut params = ListParams::default().labels(&filter.selector);
        if let Some(name) = &name {
            params = params.fields(&format!("metadata.name={name}"));
        }
        for api in apis(client, grants, &kind) {
            let listed = api.list(&params).await.map_err(|error| match &name {
                Some(name) => ApiError::from(error).about(name),
                None => ApiError::from(error),
            })?;
            for object in listed {
                let matches = found.entry(object.namespace().unwrap_or_default()).or_default();
                matches.insert(kind.id(&object.name_any()), LiveObject { kind, object });
            }
        }
    }
    Ok(found)
}

fn targets(grants: &Grants, caches: &Caches) -> Vec<Target> {
    let mut targets = Vec::new();
    let mut add = |kind, name| {
        let target = Target { kind, name };
        if !targets.contains(&target) {
            targets.push(target);
        }
    };
    add(ServiceAccount::KIND, None);
    if grants.has_bindings() {
        add(RoleBinding::KIND, None);
    }
    for grant in &grants.secrets {
        add(SecretCopy::KIND, Some(grant.copy.clone()));
    }
    let served = caches.objects.served();
    for grant in grants.writable_resources() {
        if let Some(served) = served.iter().find(|served| served.kind.resource() == grant.resource)
        {
            add(*served.kind, grant.name);
        }
    }
    targets
}

impl Filter {
    fn narrow(&self, mut targets: Vec<Target>) -> anyhow::Result<Vec<Target>> {
        let is_of = |target: &Target, kind: &str| target.kind.name.eq_ignore_ascii_case(kind);
        for kind in &self.kinds {
            ensure!(
                targets.iter().any(|target| is_of(target, kind)),
                "--kind {}: no grant is for that kind; spell it as a manifest does, and give its grant",
                printable(kind)
            );
        }
        if !self.kinds.is_empty() {
            targets.retain(|target| self.kinds.iter().any(|kind| is_of(target, kind)));
        }
        Ok(targets)
    }
}

/// One for each of `--namespaces`, or else one for the whole cluster.
fn apis(client: &Client, grants: &Grants, kind: &Kind) -> Vec<Api<DynamicObject>> {
    let resource = api_resource(kind);
    if grants.namespaces.is_empty() {
        return vec![Api::all_with(client.kube(), &resource)];
    }
    let within = |namespace: &String| Api::namespaced_with(client.kube(), namespace, &resource);
    grants.namespaces.iter().map(within).collect()
}
