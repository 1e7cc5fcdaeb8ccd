//! Waits until a controller has seen and acted on everything that was written so far.
//!
//! Each watch delivers in order, so a marker on a watch proves that all before it has arrived. A
//! marker on a source Secret or a policy would change what is tested, so there the controller's own
//! word is compared with the cluster.

use crate::api::{NAMESPACES, accounts, bindings, name_of, secrets};
use crate::policy_resource::POLICIES;
use crate::sakeeper::serial;
use crate::{Api, Controller, wait_until};
use serde_json::{Value, json};

const MARKED: &str = "kube-node-lease";

impl Controller {
    /// For a leader that logs at the level `debug`.
    pub fn settle(&self, api: &Api) {
        wait_until("every policy is judged", || self.has_judged_its_policies(api));
        self.settle_objects(api);
    }

    /// The same without the policies, for when one of them never loads.
    pub fn settle_objects(&self, api: &Api) {
        wait_until("every source is seen as it is", || {
            self.mark(|| api.patch(&format!("{NAMESPACES}/{MARKED}"), marker(MARKED)));
            let last = self.turns().pop().unwrap();
            self.sources(api).iter().all(|source| last.split(['"', ',']).any(|seen| seen == source))
        });
        self.mark(|| api.create(&accounts(MARKED), marker(&format!("marker-{}", serial()))));
        if self.has_flag("--allow-role") || self.has_flag("--revoke-bindings") {
            let mut binding = marker(&format!("sakeeper:marker-{}", serial()));
            binding["roleRef"] = json!({"kind": "Role", "name": "none"});
            self.mark(|| api.create(&bindings(MARKED), binding));
        }
        for grant in [self.values_of("--allow-secret"), self.values_of("--revoke-secret")].concat()
        {
            self.mark_copies(api, grant.rsplit(['/', '=']).next().unwrap());
        }
        self.wait_until_idle();
    }

    /// Each name of a copy has a watch of its own.
    fn mark_copies(&self, api: &Api, name: &str) {
        let path = format!("{}/{name}", secrets(MARKED));
        if api.get(&path).is_some() {
            self.mark(|| api.patch(&path, marker(name)));
        } else {
            self.mark(|| api.create(&secrets(MARKED), marker(name)));
            self.mark(|| api.delete(&path));
        }
    }

    /// Makes a write in `kube-node-lease`, and waits until that namespace is reconciled.
    pub fn mark<T>(&self, write: impl FnOnce() -> T) {
        self.wait_until_idle();
        let before = self.turns().len();
        write();
        wait_until("the marker is reconciled", || self.turns().len() > before);
    }

    fn turns(&self) -> Vec<String> {
        self.lines_with(&["reconciled", MARKED])
    }

    /// As the log gives them, such as `infra/registry@4711`.
    fn sources(&self, api: &Api) -> Vec<String> {
        let with_version = |resource: &str, grant: &str| {
            let source = grant.split('=').next().unwrap();
            let (namespace, name) = source.split_once('/').unwrap();
            let path = format!("{NAMESPACES}/{namespace}/{resource}/{name}");
            let object = api.get(&path).unwrap_or_default();
            format!("{source}@{}", object["metadata"]["resourceVersion"].as_str().unwrap_or("0"))
        };
        let mut all = Vec::new();
        for (flag, resource) in [("--allow-secret", "secrets"), ("--allow-configmap", "configmaps")]
        {
            all.extend(self.values_of(flag).into_iter().map(|grant| with_version(resource, grant)));
        }
        all
    }

    fn has_judged_its_policies(&self, api: &Api) -> bool {
        let names = self.values_of("--policy-name");
        let follows_all = self.has_flag("--all-policies");
        if names.is_empty() && !follows_all {
            return true;
        }
        let mut policies = api.list(POLICIES);
        policies.retain(|policy| follows_all || names.contains(&name_of(policy).as_str()));
        let is_judged = |policy: &Value| {
            policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
        };
        // A deleted policy has no status to look at, but it loses its series.
        let series = self.page("/metrics").1.matches("\nsakeeper_policy_ready{").count();
        policies.iter().all(is_judged) && (!follows_all || series == policies.len())
    }
}

fn marker(name: &str) -> Value {
    json!({"metadata": {"name": name, "annotations": {"marker": serial().to_string()}}})
}
