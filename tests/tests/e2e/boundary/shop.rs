//! The chart, an operator's policy `platform`, and the policy `shop`, which the user `limited` may edit.

use crate::packaging::{install, run_pod};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, RBAC, accounts, bindings, name_of, secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::{Api, Controller, Plane, wait_until, yaml};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// All that any team may be given. `reader` may get Secrets, and `writer` may create them.
const VALUES: &str = "allPolicies: true, allowedRoles: [ClusterRole/reader, ClusterRole/writer],
    allowedSubjects: ['Group/oidc:shop-*', 'Group/oidc:pay-*'],
    allowedSecrets: [infra/registry, infra/pay-keys], allowedConfigMaps: [infra/ca],
    allowedResources: [networkpolicies.networking.k8s.io, limitranges],
    policy: {name: platform, spec: {settings: {ensureDefault: false}}}";

pub const BOUNDARY: &str = "namespaces: {names: ['shop-*'], matchLabels: {team: shop}},
    roles: [ClusterRole/reader], subjects: ['Group/oidc:shop-*'], secrets: [infra/registry],
    resources: [networkpolicies.networking.k8s.io], accountAnnotations: ['shop.example.com/*']";

pub const DEVELOPERS: &str = "Group/oidc:shop-dev";

pub struct Shop {
    pub controller: Controller,
    pub plane: Plane,
    pod: Value,
    flags: String,
}

impl std::ops::Deref for Shop {
    type Target = Plane;

    fn deref(&self) -> &Plane {
        &self.plane
    }
}

/// A registry that remembers what it is asked.
pub struct WatchedRegistry {
    front: Proxy,
    paths: Arc<Mutex<Vec<String>>>,
    registry: Registry,
}

impl WatchedRegistry {
    pub fn start(plane: &Plane) -> Self {
        let registry = Registry::start(&plane.files);
        let front = Proxy::plain(&registry.url());
        let paths = Arc::<Mutex<Vec<String>>>::default();
        let seen = paths.clone();
        front.rule(move |request| {
            seen.lock().unwrap().push(request.uri.path().to_owned());
            Action::Forward
        });
        Self { front, paths, registry }
    }

    /// The flag with which the controller may use it.
    pub fn flag(&self) -> String {
        format!("--plain-http-registry {}", self.front.address)
    }

    pub fn reference(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.front.address)
    }

    /// Uploads a module unchecked and unwatched, and returns its reference.
    pub fn push(&self, plane: &Plane, name: &str, module: &[u8]) -> String {
        plane.files.write("module.wasm", module);
        let target = format!("{}/{name} module.wasm:application/wasm", self.registry.address);
        crate::registry::oras(&plane.files, &format!("push {target}"));
        self.reference(name)
    }

    pub fn was_asked_for(&self, repository: &str) -> bool {
        self.paths.lock().unwrap().iter().any(|path| path.contains(repository))
    }
}

impl Shop {
    /// `shop-a` and `shop-b` are within [`BOUNDARY`]. `shop-old` has only the name, and `pay-a` only
    /// the label. The team's policy wants nothing yet.
    pub fn start(plane: Plane, flags: &str) -> Self {
        for name in ["shop-a", "shop-b", "pay-a"] {
            plane.create_namespace(name, "team: shop");
        }
        plane.create_namespace("shop-old", "team: pay");
        create_roles_and_sources(&plane);
        let pod = install(&plane, VALUES);
        let spec = format!("boundary: {{{BOUNDARY}}}, settings: {{ensureDefault: false}}");
        plane.set_named_policy("shop", &spec);
        let rules = "[{apiGroups: [sakeeper.dev], resources: [serviceaccountpolicies],
            resourceNames: [shop], verbs: [patch, get, update, watch]}]";
        plane.grant("shop", None, rules);
        plane.kubeconfig("limited");
        let controller = run_pod(&plane, &pod, flags);
        let shop = Self { controller, plane, pod, flags: flags.to_owned() };
        shop.wait_for_rollout("platform");
        shop.wait_for_rollout("shop");
        shop
    }

    pub fn restart(&mut self, meanwhile: impl FnOnce(&Self)) {
        self.controller.stop(Signal::TERM);
        meanwhile(self);
        self.controller = run_pod(&self.plane, &self.pod, &self.flags);
    }

    /// The team's merge patch of its spec, which is a YAML map without its braces.
    pub fn try_as_team(&self, spec: &str) -> (u16, Value) {
        let team = Api::new(self.server.clone(), "limited");
        team.call(Method::PATCH, &format!("{POLICIES}/shop"), Some(&spec_patch(spec)))
    }

    #[track_caller]
    pub fn edit_as_team(&self, spec: &str) {
        let (code, answer) = self.try_as_team(spec);
        assert_eq!(code, 200, "{answer}");
    }

    #[track_caller]
    pub fn edit_as_operator(&self, policy: &str, spec: &str) {
        self.patch(&format!("{POLICIES}/{policy}"), spec_patch(spec));
    }

    #[track_caller]
    pub fn edit_boundary(&self, fields: &str) {
        self.edit_as_operator("shop", &format!("boundary: {{{fields}}}"));
    }

    /// Waits until the latest spec has reached every namespace, and returns the status.
    #[track_caller]
    pub fn wait_for_rollout(&self, policy: &str) -> Value {
        self.wait_for_status_of(policy, |status| status["conditions"][0]["status"] == "True")
    }

    #[track_caller]
    pub fn wait_for_refusal(&self, reason: &str) -> Value {
        self.wait_for_status_of("shop", |status| status["conditions"][0]["reason"] == reason)
    }

    pub fn may_read(&self, subject: &str, namespace: &str) -> bool {
        self.may_on_secrets(subject, "get", namespace)
    }

    #[track_caller]
    pub fn wait_for_access(&self, subject: &str, namespace: &str, may_read: bool) {
        wait_until(&format!("whether {subject} may read in {namespace} is {may_read}"), || {
            self.may_read(subject, namespace) == may_read
        });
    }

    /// What sakeeper has made in a namespace, as `RESOURCE/NAME`.
    pub fn made_in(&self, namespace: &str) -> Vec<String> {
        let mut made = Vec::new();
        for path in [
            accounts(namespace),
            bindings(namespace),
            secrets(namespace),
            format!("{NAMESPACES}/{namespace}/configmaps"),
            format!("{NAMESPACES}/{namespace}/limitranges"),
            format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"),
        ] {
            let resource = path.rsplit('/').next().unwrap();
            for object in self.list(&path) {
                if object["metadata"]["annotations"][crate::OWNERSHIP].is_string() {
                    made.push(format!("{resource}/{}", name_of(&object)));
                }
            }
        }
        made
    }
}

fn spec_patch(spec: &str) -> Value {
    json!({"spec": yaml(&format!("{{{}}}", spec.replace('\n', " ")))})
}

fn create_roles_and_sources(plane: &Plane) {
    for (name, verb) in [("reader", "get"), ("writer", "create")] {
        let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]}]);
        let role = json!({"metadata": {"name": name}, "rules": rules});
        plane.create(&format!("{RBAC}/clusterroles"), role);
    }
    plane.create_registry_secret();
    plane.create(&secrets("infra"), yaml("{metadata: {name: pay-keys}, stringData: {key: x}}"));
    let config_map = yaml("{metadata: {name: ca}, data: {ca.crt: x}}");
    plane.create(&format!("{NAMESPACES}/infra/configmaps"), config_map);
}
