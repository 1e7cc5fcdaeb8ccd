//! The whole job: the chart with its defaults, and three policies that give each namespace a pull
//! secret on all accounts, two more accounts, two bindings, two copies, a NetworkPolicy and a quota.

use crate::contender::{Verb, fresh_plane, spawn};
use sakeeper_tests::api::{NAMESPACES, RBAC, secrets};
use sakeeper_tests::chart::{CHART, HOME, pod_command, pod_spec};
use sakeeper_tests::{Controller, Plane};
use serde_json::{Value, json};
use std::time::Instant;

const VALUES: &str = "allPolicies: true, policy: {create: false}, allowedRoles: [ClusterRole/edit],
    allowedSubjects: ['Group/team:*'], allowedSecrets: [infra/registry], allowedConfigMaps: [infra/ca],
    allowedResources: [networkpolicies.networking.k8s.io, resourcequotas]";
const SCOPE: &str = "scope: {exclude: [default, infra, 'kube-*', sakeeper-system]}";
const CORE: &str = "/api/v1";

pub struct Object {
    /// The path of its group and version.
    pub api: &'static str,
    pub plural: &'static str,
    pub name: &'static str,
    /// How sakeeper creates it.
    pub verb: Verb,
}

const fn object(api: &'static str, plural: &'static str, name: &'static str, verb: Verb) -> Object {
    Object { api, plural, name, verb }
}

/// What each namespace gets, in the order of the writes.
pub const OBJECTS: [Object; 9] = [
    object(CORE, "secrets", "registry", Verb::Apply),
    object("/apis/networking.k8s.io/v1", "networkpolicies", "default-deny", Verb::Create),
    object(CORE, "configmaps", "ca", Verb::Apply),
    object(CORE, "resourcequotas", "tier", Verb::Create),
    object(CORE, "serviceaccounts", "default", Verb::Create),
    object(CORE, "serviceaccounts", "app", Verb::Create),
    object(CORE, "serviceaccounts", "ci", Verb::Create),
    object(RBAC, "rolebindings", "sakeeper:ci:clusterrole:edit", Verb::Create),
    object(RBAC, "rolebindings", "team", Verb::Create),
];

impl Object {
    pub fn collection(&self, namespace: &str) -> String {
        format!("{}/namespaces/{namespace}/{}", self.api, self.plural)
    }

    pub fn path(&self, namespace: &str) -> String {
        format!("{}/{}", self.collection(namespace), self.name)
    }

    /// Its kind in all namespaces, as a path that ends in `?` or `&`. A copy's kind is narrowed to its name.
    pub fn everywhere(&self) -> String {
        let all = format!("{}/{}?", self.api, self.plural);
        match self.verb {
            Verb::Apply => format!("{all}fieldSelector=metadata.name%3D{}&", self.name),
            _ => all,
        }
    }
}

/// With the chart and the policies, and no namespace that is in scope. `values` adds to the chart's.
pub fn plane(values: &str) -> Plane {
    let plane = fresh_plane(0);
    plane.create_namespace("infra", "");
    let auths = json!({"auths": {"registry.example.com": {"auth": "x".repeat(200)}}}).to_string();
    plane.create(
        &secrets("infra"),
        json!({
            "metadata": {"name": "registry"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": auths},
        }),
    );
    let ca = json!({"metadata": {"name": "ca"}, "data": {"ca.crt": "x".repeat(1200)}});
    plane.create(&format!("{NAMESPACES}/infra/configmaps"), ca);
    plane.create_namespace(HOME, "");
    plane.helm("install", CHART, &format!("{VALUES}, {values}")).exits(0);

    plane.set_named_policy("platform", &format!(
        "settings: {{{SCOPE}, rules: [{{secrets: [{{from: infra/registry}}], configMaps: [{{from: infra/ca}}],
         accounts: [{{name: '*', imagePullSecrets: [registry]}}], objects: [
           {{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: default-deny}},
            spec: {{podSelector: {{}}, policyTypes: [Ingress]}}}},
           {{apiVersion: v1, kind: ResourceQuota, metadata: {{name: tier}}, spec: {{hard: {{pods: '50'}}}}}}]}}]}}"
    ));
    set_delivery(&plane, "", "");
    plane.set_named_policy("teams", &format!(
        "settings: {{{SCOPE}, ensureDefault: false, rules: [{{accounts: [{{name: app}}], bindings: [{{name: team, clusterRole: edit,
         subjects: [{{kind: Group, name: \"team:${{namespace.name.split('-')[1]}}\"}}]}}]}}]}}"
    ));
    plane
}

/// `more` goes into the spec, and `ci` into that account.
pub fn set_delivery(plane: &Plane, more: &str, ci: &str) {
    plane.set_named_policy("delivery", &format!(
        "{more} settings: {{{SCOPE}, ensureDefault: false, rules: [{{when: \"!namespace.name.endsWith('-old')\",
         accounts: [{{name: ci, roleBindings: [{{clusterRole: edit}}], {ci}}}]}}]}}"
    ));
}

/// One replica, and the moment at which its process started.
pub fn start_pod(plane: &Plane) -> (Controller, Instant) {
    let command = pod_command(plane, &pod_spec(plane), "");
    let started = Instant::now();
    (spawn(plane, command), started)
}

pub fn is_ready(status: &Value) -> bool {
    status["conditions"][0]["status"] == "True"
}
