//! `adopt` takes over what others made, and loses nothing unasked.

use crate::fields::{CI, CI_BINDING};
use crate::manual::{blocks, run_script};
use crate::object_commands::{
    GRANTS, GUARDRAILS, config_maps, network_policies, plane_with_source, quotas,
};
use crate::{NO_WRITES, OWNERSHIP, WITH_EDIT};
use sakeeper_tests::api::{bindings, secrets};
use sakeeper_tests::tools::build_dir;
use sakeeper_tests::{Outcome, Plane, yaml};
use serde_json::{Value, json};

const KYVERNO: &str = "generate.kyverno.io/policy-name";
const COPY_AND_BINDING: &str = "settings: {rules: [{match: {selector: team},
    secrets: [{from: infra/registry}],
    bindings: [{name: teams-web-edit, clusterRole: edit, subjects: [{kind: Group, name: web}]}]}]}";
const COPY_GRANTS: &str =
    "--allow-role ClusterRole/edit --allow-subject Group/web --allow-secret infra/registry";

/// Each as `NAMESPACE/NAME`, with its reason and the fields that differ.
fn listed(outcome: &Outcome, list: &str) -> Value {
    let entries = outcome.json()[list].as_array().unwrap().clone();
    Value::from_iter(entries.iter().map(|entry| {
        let [namespace, name] = ["namespace", "name"].map(|field| entry[field].as_str().unwrap());
        (format!("{namespace}/{name}"), json!([entry["reason"], entry["differs"]]))
    }))
}

/// With the namespaces in the team, and a source whose password is `ours`.
fn plane_with_secret(namespaces: &[&str]) -> Plane {
    let plane = Plane::start();
    plane.create_namespace("infra", "");
    create_secret(&plane, "infra", "{}", "{password: ours}");
    for namespace in namespaces {
        plane.create_namespace(namespace, "team: web");
    }
    plane.files.policy(COPY_AND_BINDING);
    plane
}

fn create_secret(plane: &Plane, namespace: &str, metadata: &str, data: &str) -> Value {
    let mut secret = json!({"metadata": yaml(metadata), "stringData": yaml(data)});
    secret["metadata"]["name"] = "registry".into();
    plane.create(&secrets(namespace), secret)
}

#[test]
fn objects_are_adopted_in_place_and_one_that_differs_needs_overwrite() {
    let plane = plane_with_source();
    plane.files.policy(GUARDRAILS);
    let generate = |path: String, name: &str, body: &str| {
        let metadata = format!("{{name: {name}, labels: {{{KYVERNO}: p, cost: web}}}}");
        plane.create(&path, yaml(&format!("{{metadata: {metadata}, {body}}}")));
        format!("{path}/{name}")
    };
    plane.create_namespace("same", "team: web");
    plane.create_namespace("edited", "team: web");
    let deny = generate(network_policies("same"), "deny", "spec: {podSelector: {}}");
    let quota = generate(quotas("same"), "tier", "spec: {hard: {requests.cpu: '1'}}");
    generate(config_maps("same"), "ca", "data: {ca.crt: one}");
    let notes = generate(config_maps("same"), "notes", "data: {mine: x}");
    generate(quotas("same"), "extra", "");
    let opened =
        generate(network_policies("edited"), "deny", "spec: {podSelector: {}, ingress: [{}]}");
    generate(config_maps("edited"), "ca", "data: {ca.crt: changed, own.pem: x}");
    let relabelled = generate(quotas("edited"), "tier", "spec: {hard: {requests.cpu: '1'}}");
    plane.patch(&relabelled, yaml("{metadata: {labels: {tier: gold}}}"));
    let get = |path: &String| plane.get(path).unwrap();
    let before = [&deny, &opened].map(get);
    let run = |command: &str| plane.files.run(&format!("{command} --policy policy.yaml {GRANTS}"));

    let first = run(&format!("adopt -l {KYVERNO} --yes -o json")).exits(1);
    assert_eq!(
        listed(&first, "adoptions"),
        yaml(
            "{same/deny: [null, []], same/tier: [null, []], same/ca: [null, []], same/notes: [null, []]}"
        )
    );
    let skipped = "{same/extra: [NotWanted, []], edited/deny: [Differs, ['spec.ingress[0]']],
        edited/ca: [Differs, ['data[ca.crt]', 'data[own.pem]']], edited/tier: [Differs, ['labels[tier]']]}";
    assert_eq!(listed(&first, "skipped"), yaml(skipped));
    let adopted = get(&deny);
    assert_eq!(
        adopted["metadata"]["labels"],
        json!({"cost": "web", "sakeeper.dev/created": "true"})
    );
    run("run --once").exits(1);
    assert_eq!([&deny, &opened].map(get), [adopted.clone(), before[1].clone()]);
    assert_eq!(adopted["metadata"]["uid"], before[0]["metadata"]["uid"]);
    assert_eq!(get(&quota)["metadata"]["labels"]["tier"], "basic");

    run(&format!("adopt -l {KYVERNO} --yes --overwrite")).exits(0).says(&["Adopted 3 objects"]);
    run("run --once").exits(0);
    assert_eq!(get(&opened)["spec"], adopted["spec"]);
    run("plan --strict").exits(0).says(&["No changes"]);
    run("adopt --selector=").exits(0).says(&["0 objects to adopt"]);

    plane.label("same", "team: null");
    run("run --once").exits(0);
    assert_eq!([plane.get(&deny), plane.get(&quota)], [None, None]);
    let notes = get(&notes);
    assert_eq!(notes["data"], json!({"mine": "x"}));
    assert_eq!(notes["metadata"]["labels"], json!({"cost": "web"}));
}

#[test]
fn a_tenants_data_stays_and_only_marks_of_ownership_are_taken_off() {
    let plane = plane_with_secret(&["helm", "filled", "clone"]);
    let of_helm = "{labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: app}}";
    let helms = create_secret(&plane, "helm", of_helm, "{password: hunter2}");
    let of_kyverno = format!("{{labels: {{{KYVERNO}: p}}}}");
    let filled = create_secret(&plane, "filled", &of_kyverno, "{password: ours, token: hunter2}");
    let inherited = format!(
        "{{labels: {{{KYVERNO}: p, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: infra,
            kustomize.toolkit.fluxcd.io/name: infra, argocd.argoproj.io/secret-type: repository}},
          annotations: {{meta.helm.sh/release-name: infra, argocd.argoproj.io/tracking-id: 'infra:/Secret:infra/registry',
            argocd.argoproj.io/sync-options: Prune=false}},
          ownerReferences: [{{apiVersion: a/v1, kind: K, name: k, uid: '1'}}]}}"
    );
    create_secret(&plane, "clone", &inherited, "{password: ours}");
    let binding = "{metadata: {name: teams-web-edit}, roleRef: {kind: ClusterRole, name: edit},
        subjects: [{kind: Group, name: web}, {kind: User, name: extra}]}";
    plane.create(&bindings("filled"), yaml(binding));
    let run =
        |command: &str| plane.files.run(&format!("{command} --policy policy.yaml {COPY_GRANTS}"));

    let as_text = run("adopt --selector=").exits(1).says(&[
        "! Secret registry in filled is not adopted, because it differs; --overwrite adopts it\n    ! not the data[token]",
        "! Secret registry in helm is not adopted, because Helm, Argo CD or Flux manages it\n    ! not the data[password]",
    ]);
    let as_json = run("adopt --selector= --yes -o json --log-level debug").exits(1);
    let skipped = "{helm/registry: [ManagedByOthers, ['data[password]']],
        filled/registry: [Differs, ['data[token]']], filled/teams-web-edit: [Differs, [subjects]]}";
    assert_eq!(listed(&as_json, "skipped"), yaml(skipped));
    let printed = [as_text.stdout, as_text.stderr, as_json.stdout, as_json.stderr].concat();
    for value in ["hunter2", helms["data"]["password"].as_str().unwrap()] {
        assert!(!printed.contains(value), "{printed}");
    }
    let mut clone = plane.secret("clone", "registry").unwrap()["metadata"].take();
    clone["annotations"].as_object_mut().unwrap().remove(OWNERSHIP).unwrap();
    assert_eq!(
        clone["labels"],
        yaml("{argocd.argoproj.io/secret-type: repository, sakeeper.dev/created: 'true'}")
    );
    assert_eq!(clone["annotations"], yaml("{argocd.argoproj.io/sync-options: Prune=false}"));
    assert_eq!(clone["ownerReferences"], Value::Null);
    run("run --once").exits(1);
    assert_eq!(plane.secret("filled", "registry"), Some(filled));

    run("adopt --selector= --yes --overwrite").exits(0).says(&["Adopted 2 objects"]);
    run("run --once").exits(1).says(&["was not created by sakeeper"]);
    let data = |namespace| plane.secret(namespace, "registry").unwrap()["data"].take();
    assert_eq!(data("filled"), data("infra"));
    assert_eq!(plane.secret("helm", "registry"), Some(helms));

    run("adopt --selector= --yes --overwrite --remove-key meta.helm.sh/release-name").exits(0);
    run("run --once").exits(0);
    assert_eq!(data("helm"), data("infra"));
    run("adopt --selector= --kind Role").refuses(&["--kind Role: no grant is for that kind"]);
}

#[test]
fn the_manuals_steps_take_over_from_a_reflector_and_from_rbac_manager() {
    let plane = plane_with_secret(&["shop"]);
    let mirror = "{annotations: {reflector.v1.k8s.emberstack.com/auto-reflects: 'True',
        reflector.v1.k8s.emberstack.com/reflects: infra/registry}}";
    let mirror = create_secret(&plane, "shop", mirror, "{password: ours}");
    let binding = "{metadata: {name: teams-web-edit, labels: {rbac-manager: reactiveops},
          ownerReferences: [{apiVersion: rbacmanager.reactiveops.io/v1beta1, kind: RBACDefinition, name: teams, uid: '1'}]},
        roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: Group, name: web}]}";
    let binding = plane.create(&bindings("shop"), yaml(binding));

    let cache = build_dir().join("module-cache");
    let folder = plane.files.dir().display();
    let set_up = format!("cd {folder}; export SAKEEPER_CACHE_DIR={}", cache.display());
    let scripts = blocks("docs/kyverno.md", "sh");
    for sign in ["--kind Secret", "rbac-manager=reactiveops"] {
        let script = scripts.iter().find(|script| script.contains(sign)).unwrap();
        let grants = format!("grants=({COPY_GRANTS} --allow-configmap infra/ca)");
        run_script(&plane, &format!("{set_up}; {grants}\n{script}")).says(&["Adopted 1 object."]);
    }
    plane.files.run(&format!("run --once --policy policy.yaml {COPY_GRANTS}")).exits(0);
    let after =
        [plane.secret("shop", "registry").unwrap(), plane.list(&bindings("shop")).remove(0)];
    for (before, after) in [mirror, binding].iter().zip(after) {
        let metadata = &after["metadata"];
        assert_eq!(metadata["uid"], before["metadata"]["uid"]);
        assert_eq!(metadata["labels"], json!({"sakeeper.dev/created": "true"}));
        assert_eq!(
            Vec::from_iter(metadata["annotations"].as_object().unwrap().keys()),
            [OWNERSHIP]
        );
        assert_eq!(metadata["ownerReferences"], Value::Null);
    }
}

#[test]
fn adopt_takes_over_after_a_restore_or_an_operator_but_not_from_helm() {
    let plane = Plane::start();
    plane.create_namespace("restored", "ci: x");
    plane.files.policy(&format!("prune: true, {CI}"));
    let once = format!("run --once {WITH_EDIT}");
    plane.files.run(&once).exits(0);
    let backup = plane.kubectl("get sa/ci -n restored -o json", "").stdout;
    plane.delete_account("restored", "ci");
    plane.kubectl("create -f -", &backup).exits(0);
    for namespace in ["operator", "helm"] {
        plane.create_namespace(namespace, "ci: x");
    }
    plane.create_account("helm", "ci", "metadata: {annotations: {meta.helm.sh/release-name: app}}");
    plane.create_account("operator", "ci", "metadata: {labels: {rbac-manager: x, tool: t}, ownerReferences: [{apiVersion: a/v1, kind: K, name: k, uid: '1'}]}");
    let subjects = "[{kind: ServiceAccount, name: ci}, {kind: User, name: extra}]";
    plane.create(&bindings("operator"), yaml(&format!("{{metadata: {{name: '{CI_BINDING}'}}, roleRef: {{kind: ClusterRole, name: edit}}, subjects: {subjects}}}")));

    let adopt = format!("adopt --selector= --remove-key tool --overwrite {WITH_EDIT}");
    let writes = plane.writes().len();
    plane.files.run_on_terminal(&adopt, "n\n").exits(1).says(&[
        "- ownerReferences",
        "! not the subjects",
        "ci in helm is not adopted",
    ]);
    assert_eq!(plane.writes().split_off(writes), NO_WRITES);
    plane.files.run_on_terminal(&adopt, "y\n").exits(0).says(&["Adopted 3 objects"]);
    plane.files.run(&adopt).exits(0).says(&["0 objects to adopt"]);
    let metadata = plane.account("operator", "ci").unwrap()["metadata"].take();
    assert_eq!(
        (&metadata["labels"], &metadata["ownerReferences"]),
        (&json!({"sakeeper.dev/created": "true"}), &Value::Null)
    );
    plane.files.run("adopt -l a=(b").refuses(&["cannot list serviceaccounts"]);

    plane.files.policy("prune: true");
    plane.files.run(&once).exits(0);
    assert_eq!(
        ["restored", "operator", "helm"].map(|namespace| plane.account(namespace, "ci").is_some()),
        [false, false, true]
    );
    assert_eq!(plane.list(&bindings("operator")), [] as [Value; 0]);
}
