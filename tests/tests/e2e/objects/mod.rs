//! Objects of any kind, and copies with options. Unless it runs from files, the controller has the
//! chart's own account, with the chart's admission policies in force.

mod chart;
mod conflicts;
mod copies;
mod files;
mod guardrails;
mod order;
mod removal;
mod sharing;
mod versions;

use crate::packaging::{install, may, pod_spec, run_pod, token};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, accounts};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Proxy;
use sakeeper_tests::{Api, Controller, Plane, wait_for, wait_until, yaml};
use serde_json::{Value, json};

/// A namespaced resource, and how to reach its objects as the administrator.
#[derive(Clone, Copy)]
struct Resource {
    /// The path of its group and version.
    api: &'static str,
    plural: &'static str,
    kind: &'static str,
}

const NETWORK_POLICIES: Resource = Resource {
    api: "/apis/networking.k8s.io/v1",
    plural: "networkpolicies",
    kind: "NetworkPolicy",
};
const QUOTAS: Resource =
    Resource { api: "/api/v1", plural: "resourcequotas", kind: "ResourceQuota" };
const LIMIT_RANGES: Resource =
    Resource { api: "/api/v1", plural: "limitranges", kind: "LimitRange" };
const CONFIG_MAPS: Resource = Resource { api: "/api/v1", plural: "configmaps", kind: "ConfigMap" };
const ROLES: Resource =
    Resource { api: "/apis/rbac.authorization.k8s.io/v1", plural: "roles", kind: "Role" };
const WIDGETS: Resource =
    Resource { api: "/apis/example.com/v1", plural: "widgets", kind: "Widget" };
const RESOURCES: [Resource; 6] =
    [NETWORK_POLICIES, QUOTAS, LIMIT_RANGES, CONFIG_MAPS, ROLES, WIDGETS];

/// The quota is granted by name, which has it created by an apply rather than a POST.
const GRANTS: &str = "allowedResources: [networkpolicies.networking.k8s.io, resourcequotas/tier, widgets.example.com]";

const DENY: &str = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny},
    spec: {podSelector: {}, policyTypes: [Ingress]}}";
const QUOTA: &str =
    "{apiVersion: v1, kind: ResourceQuota, metadata: {name: tier}, spec: {hard: {cpu: 1000m}}}";
const WIDGET: &str =
    "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {shape: round}}";
const ROLE: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
    rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]}";

impl Resource {
    fn collection(self, namespace: &str) -> String {
        format!("{}/namespaces/{namespace}/{}", self.api, self.plural)
    }

    /// `object` is `NAMESPACE/NAME`, here and below.
    fn path(self, object: &str) -> String {
        let (namespace, name) = object.split_once('/').unwrap();
        format!("{}/{name}", self.collection(namespace))
    }

    fn get(self, api: &Api, object: &str) -> Option<Value> {
        api.get(&self.path(object))
    }

    /// `fields` is a YAML map without its braces, here and below.
    #[track_caller]
    fn create(self, api: &Api, object: &str, fields: &str) -> Value {
        let (namespace, name) = object.split_once('/').unwrap();
        let mut body = yaml(&format!("{{{fields}}}"));
        body["apiVersion"] = self.api.splitn(3, '/').last().into();
        body["kind"] = self.kind.into();
        body["metadata"]["name"] = name.into();
        api.create(&self.collection(namespace), body)
    }

    #[track_caller]
    fn patch(self, api: &Api, object: &str, fields: &str) -> Value {
        api.patch(&self.path(object), yaml(&format!("{{{fields}}}")))
    }

    #[track_caller]
    fn wait_for(self, api: &Api, object: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {object} is as expected", self.kind);
        wait_for(&what, || self.get(api, object).filter(&condition))
    }

    #[track_caller]
    fn wait_until_present(self, api: &Api, object: &str) -> Value {
        self.wait_for(api, object, |_| true)
    }

    #[track_caller]
    fn wait_until_gone(self, api: &Api, object: &str) {
        wait_until(&format!("{} {object} is gone", self.kind), || self.get(api, object).is_none());
    }

    /// How many there are in the cluster with sakeeper's label.
    fn count_ours(self, api: &Api) -> usize {
        api.list(&format!("{}/{}?labelSelector=sakeeper.dev/created", self.api, self.plural)).len()
    }

    /// Installs a kind with two versions, a status, a default and an immutable field.
    fn install_crd(self, api: &Api, scope: &str) {
        let schema = yaml(
            "openAPIV3Schema: {type: object, properties: {
               status: {type: object, properties: {phase: {type: string}}},
               spec: {type: object, properties: {size: {type: integer, default: 3}, colour: {type: string},
                 shape: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]}}}}}",
        );
        let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": {"status": {}}});
        let spec = json!({
            "group": "example.com",
            "scope": scope,
            "names": {"plural": self.plural, "kind": self.kind},
            "versions": [version("v1"), version("v1beta1")],
        });
        let name = format!("{}.example.com", self.plural);
        api.create(CRDS, json!({"metadata": {"name": name}, "spec": spec}));
        wait_until("the CRD is served", || api.answers(&format!("{}/{}", self.api, self.plural)));
    }
}

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A spec's `settings` that give these objects to each namespace with the label `team`.
fn for_teams(objects: &[&str]) -> String {
    format!(
        "settings: {{rules: [{{match: {{selector: team}}, objects: [{}]}}]}}",
        objects.join(", ")
    )
}

/// With the Widget kind, and these namespaces labelled `team`.
fn plane_with(teams: &[&str]) -> Plane {
    let plane = Plane::start();
    WIDGETS.install_crd(&plane, "Namespaced");
    for team in teams {
        plane.create_namespace(team, "team: x");
    }
    plane
}

/// Installs the chart with these values and the policy `test`, and waits until it is in force.
fn install_chart(plane: &Plane, values: &str, spec: &str) {
    install(plane, &format!("{values}, policy: {{name: test, spec: {{{spec}}}}}"));
    wait_until("its rights are in force", || may(plane, "resource: serviceaccounts, verb: delete"));
    plane.create_account("kube-system", "theirs", "");
    let as_sakeeper = Api::new(plane.server.clone(), &token(plane));
    let theirs = format!("{}/theirs?dryRun=All", accounts("kube-system"));
    wait_until("admission is in force", || {
        as_sakeeper.call(Method::DELETE, &theirs, None).0 == 422
    });
}

/// Runs the chart's pod, until it has done all that is due.
fn run(plane: &Plane) -> Controller {
    let controller = run_pod(plane, &pod_spec(plane), "--log-level debug");
    settle(plane, &controller);
    controller
}

fn start(plane: &Plane, values: &str, spec: &str) -> Controller {
    install_chart(plane, values, spec);
    run(plane)
}

/// Runs it with the chart's account and grants, but through a proxy and with these further flags.
fn run_behind(plane: &Plane, proxy: &Proxy, flags: &str) -> Controller {
    plane.kubeconfig_through(proxy, "proxied", json!({"token": token(plane)}));
    let pod = pod_spec(plane);
    let arguments = pod["containers"][0]["args"].as_array().unwrap().iter().flat_map(Value::as_str);
    let grants = Vec::from_iter(arguments.filter(|flag| flag.starts_with("--allow-"))).join(" ");
    plane
        .files
        .start(&format!("--kubeconfig proxied.kubeconfig --policy-name test {grants} {flags}"))
}

fn stop(controller: Controller) {
    assert_eq!(controller.stop(Signal::TERM), Some(0));
}

/// As `Controller::settle`, with a marker on each watch of objects too. Other people's objects cause
/// no reconcile, so the marker has sakeeper's label.
fn settle(plane: &Plane, controller: &Controller) {
    controller.settle(plane);
    let mut watched = Vec::new();
    for grant in controller.values_of("--allow-resource") {
        let (resource, name) = grant.split_once('/').unwrap_or((grant, "marker"));
        let known = RESOURCES.iter().find(|known| resource.split('.').next() == Some(known.plural));
        watched.extend(known.map(|known| (*known, name)));
    }
    for grant in controller.values_of("--allow-configmap") {
        watched.push((CONFIG_MAPS, grant.rsplit(['/', '=']).next().unwrap()));
    }
    for (resource, name) in watched {
        let marker = format!("kube-node-lease/{name}");
        let labelled = "metadata: {labels: {sakeeper.dev/created: 'true'}}";
        controller.mark(|| resource.create(plane, &marker, labelled));
        controller.mark(|| plane.delete(&resource.path(&marker)));
    }
    controller.wait_until_idle();
}

/// Every attempt to write an object, in order.
fn writes(plane: &Plane) -> Vec<String> {
    plane.writes_to(&RESOURCES.map(|resource| resource.plural))
}

/// Those that happen during `action` and until the controller has settled, sorted.
fn writes_after(plane: &Plane, controller: &Controller, action: impl FnOnce()) -> Vec<String> {
    let before = writes(plane).len();
    action();
    settle(plane, controller);
    let mut new = writes(plane).split_off(before);
    new.sort();
    new
}

/// Waits until the policy's status has the namespace as failing for this reason, and returns the message.
#[track_caller]
fn wait_for_failure(plane: &Plane, policy: &str, namespace: &str, reason: &str) -> String {
    let find = |status: &Value| {
        let mut failures = status["failures"].as_array()?.iter();
        let failure =
            failures.find(|entry| entry["namespace"] == namespace && entry["reason"] == reason)?;
        Some(failure["message"].as_str()?.to_owned())
    };
    find(&plane.wait_for_status_of(policy, |status| find(status).is_some())).unwrap()
}

#[track_caller]
fn wait_for_event(plane: &Plane, namespace: &str, reason: &str, part: &str) {
    wait_until(&format!("{namespace} has a {reason} Event with {part:?}"), || {
        let events = plane.list(&format!("{NAMESPACES}/{namespace}/events"));
        events.iter().any(|event| {
            event["reason"] == reason && event["message"].as_str().unwrap().contains(part)
        })
    });
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

/// Whether it is the NetworkPolicy [`DENY`], with no rule added.
fn is_shut(policy: &Value) -> bool {
    policy["spec"] == yaml(DENY)["spec"]
}
