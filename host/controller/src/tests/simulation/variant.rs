//! The policies of the simulation, and what each wants, worked out without the engine.

use crate::policy_set::Policy;
use crate::tests::policies::{NAME, configured, named};
use fastrand::Rng;
use sakeeper_engine::document::Spec;
use sakeeper_engine::testing::{NAMESPACE, Objects, key};
use sakeeper_sandbox::Guest;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

pub const BINDING_NAME: &str = "sakeeper:ci:clusterrole:edit";
/// Both installs may want it.
const ROLE_MANIFEST: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role,
    metadata: {name: ci}, rules: [{verbs: [get]}]}";
const CLAIM_MANIFEST: &str =
    "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ci}, spec: {volumeName: v}}";

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub limit: u64,
    pub prune: bool,
    pub release: Option<String>,
    /// Whether a namespace labelled `ci` gets that account, and the account a role and a cloud.
    pub account: bool,
    pub binding: bool,
    pub cloud: Option<&'static str>,
    /// For every account.
    pub secret: Option<&'static str>,
    /// Whether a namespace labelled `ci` gets a Role, a claim and a copy, and what its quota of CPU is.
    pub objects: bool,
    pub cpu: Option<&'static str>,
}

impl Variant {
    pub fn first(rng: &mut Rng) -> Self {
        let limit = rng.u64(1..5);
        let prune = rng.bool();
        let cloud = Some("admin");
        let secret = Some("old");
        let objects = rng.bool();
        let cpu = if objects { Some("1000m") } else { None };
        let account = rng.u8(..6) != 0;
        Self { limit, prune, release: None, account, binding: true, cloud, secret, objects, cpu }
    }

    pub fn edited(&self, rng: &mut Rng, hold_id: Option<String>) -> Self {
        let mut next = self.clone();
        match rng.u8(..11) {
            0 => next.limit = [0, 1, 2, 3, 5, 50][rng.usize(..6)],
            1 => next.prune ^= true,
            2 => next.release = hold_id,
            3 | 4 => next.account ^= true,
            5 => next.binding ^= true,
            6 => next.cloud = [None, Some("admin"), Some("reader")][rng.usize(..3)],
            7 => next.objects ^= true,
            8 => next.cpu = [None, Some("1000m"), Some("2")][rng.usize(..3)],
            _ => next.secret = [None, Some("old"), Some("new")][rng.usize(..3)],
        }
        next
    }

    /// It serves namespaces labelled `in`, has a problem with `puzzling` ones, and fails on
    /// `greedy` ones while it wants `ci` there.
    pub fn policy(&self) -> Policy {
        thread_local!(static CONFIGURED: RefCell<HashMap<String, (Spec, Arc<Guest>)>> = RefCell::default());
        let cloud = self.cloud.map(|role| format!("cloud: {role}")).unwrap_or_default();
        let roles = if self.binding { "{clusterRole: edit}" } else { "" };
        let ci = format!("{{name: ci, annotations: {{{cloud}}}, roleBindings: [{roles}]}}");
        let settings = format!(
            r#"settings: {{scope: {{selector: in}}, rules: [
                {{match: {{selector: ci}}, accounts: [{}]}},
                {{match: {{selector: puzzling}}, accounts: [{{name: "${{namespace.labels['no']}}"}}]}},
                {{match: {{selector: 'greedy,ci'}}, accounts: [{}]}},
                {{accounts: [{{name: '*', imagePullSecrets: [{}]}}]}},
                {{match: {{selector: ci}}, {}}}]}}"#,
            if self.account { &ci } else { "" },
            if self.account { "{name: x1}, {name: x2}, {name: x3}" } else { "" },
            self.secret.unwrap_or_default(),
            self.objects_and_copies(),
        );
        let configure = || configured(&settings);
        let (spec, guest) = CONFIGURED
            .with_borrow_mut(|all| all.entry(settings.clone()).or_insert_with(configure).clone());
        let Self { limit: max_removals, prune, release: release_hold, .. } = self.clone();
        let spec = Spec { max_removals, prune, release_hold, ..spec };
        Policy::loaded(&NAME.into(), spec, guest)
    }

    fn objects_and_copies(&self) -> String {
        let mut objects = Vec::new();
        if self.objects {
            objects.extend([ROLE_MANIFEST, CLAIM_MANIFEST].map(String::from));
        }
        if let Some(cpu) = self.cpu {
            objects.push(format!(
                "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: ci}}, spec: {{hard: {{cpu: '{cpu}'}}}}}}"
            ));
        }
        let copy = if self.objects { "{from: infra/ca}" } else { "" };
        format!("objects: [{}], configMaps: [{copy}]", objects.join(", "))
    }

    /// Whether they are one version, since the fields that release a hold make no new one.
    pub fn is_version(&self, other: &Self) -> bool {
        // Without the account, its role and its cloud are not in the settings.
        let content = |variant: &Self| {
            (
                variant.prune,
                variant.secret,
                variant.objects,
                variant.cpu,
                variant.account.then_some((variant.binding, variant.cloud)),
            )
        };
        content(self) == content(other)
    }

    pub fn fails_in(&self, objects: &Objects, namespace: &str) -> bool {
        self.wants_ci(objects, namespace) && has_label(objects, namespace, "greedy")
    }

    pub fn wants_ci(&self, objects: &Objects, namespace: &str) -> bool {
        self.account && is_for_ci(objects, namespace)
    }
}

pub fn is_for_ci(objects: &Objects, namespace: &str) -> bool {
    has_label(objects, namespace, "in") && has_label(objects, namespace, "ci")
}

/// The second install's. Where a namespace is labelled `shared`, it wants the first's `ci`, its
/// binding and its Role too. Everywhere it wants `tools`, with a binding.
pub fn neighbour() -> Policy {
    const SPEC: &str = "prune: true, settings: {ensureDefault: false, rules: [
        {accounts: [{name: tools, roleBindings: [{clusterRole: edit}]}]},
        {match: {selector: shared}, objects: [ROLE], accounts: [
            {name: ci, imagePullSecrets: [neighbours], roleBindings: [{clusterRole: edit}]}]}]}";
    thread_local!(static POLICY: Policy = named("neighbour", &SPEC.replace("ROLE", ROLE_MANIFEST)));
    POLICY.with(Policy::clone)
}

pub fn has_label(objects: &Objects, namespace: &str, label: &str) -> bool {
    objects.all[&key(NAMESPACE, namespace, namespace)]["metadata"]["labels"][label].is_string()
}
