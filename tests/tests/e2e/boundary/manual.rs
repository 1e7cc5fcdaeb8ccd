//! `docs/teams.md` works as it is written, for an operator and for a team with only the rights there.

use crate::manual::{blocks, run_script};
use crate::packaging::{helm, install, pod_spec, run_pod};
use sakeeper_tests::api::bindings;
use sakeeper_tests::chart::HOME;
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Outcome, Plane, wait_until, yaml};
use serde_json::{Value, json};

/// It has no boundary, and is held if it removes anything.
const NO_BINDING: &str = "{apiVersion: sakeeper.dev/v1alpha1, kind: ServiceAccountPolicy,
    metadata: {name: shop}, spec: {maxRemovals: 0, settings: {rules: [{accounts: [{name: ci}]}]}}}";

fn block(language: &str, title: &str) -> String {
    blocks("docs/teams.md", &format!("{language} title=\"{title}\"")).remove(0)
}

#[track_caller]
fn run_as(plane: &Plane, user: &str, script: &str) -> Outcome {
    let folder = plane.files.dir().display();
    run_script(plane, &format!("cd {folder}; export KUBECONFIG={user}.kubeconfig\n{script}"))
}

fn shop_spec(plane: &Plane) -> Value {
    plane.named_policy("shop").unwrap()["spec"].take()
}

fn has_readers(plane: &Plane) -> bool {
    plane.get(&format!("{}/readers", bindings("shop-dev"))).is_some()
}

#[test]
fn the_manual_hands_a_policy_to_a_team_whose_edits_outlast_an_upgrade() {
    let plane = Plane::start();
    plane.create_namespace("shop-dev", "");
    plane.create_namespace("web", "team: web");
    install(&plane, "webhook: {enabled: false}");
    std::os::unix::fs::symlink(repository().join("host"), plane.files.path("host")).unwrap();
    for file in ["values.yaml", "rights.yaml", "shop/policy.yaml", "shop/tests/cases.yaml"] {
        plane.files.write(file, block("yaml", file));
    }
    let member = json!({"token": "admin", "as": "ada", "as-groups": ["oidc:shop-admins"]});
    plane.kubeconfig_for("team", &plane.server, member);
    let operator = |title: &str| run_as(&plane, "admin", &block("sh", title));
    let team = |title: &str| run_as(&plane, "team", &block("sh", title));

    operator("operator");
    operator("by hand");
    let _controller = run_pod(&plane, &pod_spec(&plane), "");
    for name in ["shop", "web"] {
        plane.wait_for_status_of(name, |status| status["inScope"] == 1);
    }
    team("team").says(&["2 passed, 0 failed", "shop is active", "readers"]);
    wait_until("the team has its binding", || has_readers(&plane));
    assert_eq!(plane.account_names("shop-dev"), ["ci", "default"]);
    assert_eq!(plane.account_names("web"), ["default"]);

    let settings = shop_spec(&plane)["settings"].take();
    plane.files.write("less.yaml", NO_BINDING);
    run_as(&plane, "team", "sakeeper policy push less.yaml || test $? = 1").says(&["is held"]);
    team("release").says(&["Released the hold"]);
    wait_until("the binding is gone", || !has_readers(&plane));
    team("rollback").says(&["shop is active"]);
    wait_until("the binding is back", || has_readers(&plane));

    // The team becomes a manager of the boundary too, as under Flux.
    run_as(&plane, "team", "kubectl apply --server-side -f shop/policy.yaml");
    let narrow = "sed -i '/ roles:/d' values.yaml
        helm upgrade sakeeper host/deploy/chart -n sakeeper-system -f values.yaml --force-conflicts";
    run_as(&plane, "admin", narrow);
    wait_until("the narrower boundary takes the binding back", || !has_readers(&plane));
    assert_eq!(shop_spec(&plane)["settings"], settings);
    run_as(&plane, "admin", "helm rollback sakeeper -n sakeeper-system");
    wait_until("the wider one gives it again", || has_readers(&plane));
    assert_eq!(shop_spec(&plane)["settings"], settings);
}

/// Helm 3 applies on the client's side. `push` would refuse a policy of which it managed more.
#[test]
fn what_a_team_pushes_stays_its_own_whichever_way_helm_applies_the_boundary() {
    let values = |name: &str| {
        let boundary = format!("boundary: {{namespaces: {{names: [{name}]}}}}");
        format!("webhook: {{enabled: false}}, policies: {{shop: {{{boundary}}}}}")
    };
    for side in ["--server-side=true", "--server-side=false"] {
        let plane = Plane::start();
        plane.create_namespace("shop-dev", "");
        plane.create_namespace(HOME, "");
        helm(&plane, &format!("install {side}"), &values("shop-dev")).exits(0);
        let _controller = run_pod(&plane, &pod_spec(&plane), "");
        plane.wait_for_status_of("shop", |status| status["inScope"] == 1);
        plane.files.write("shop.yaml", NO_BINDING);
        let pushed = plane.files.run("policy push shop.yaml").exits(0);
        assert!(!pushed.stderr.contains("managed by"), "{}", pushed.stderr);

        helm(&plane, "upgrade", &values("shop-prod")).exits(0);
        let spec = shop_spec(&plane);
        assert_eq!(spec["boundary"], yaml("{namespaces: {names: [shop-prod]}}"), "{side}");
        assert_eq!(spec["settings"], yaml(NO_BINDING)["spec"]["settings"], "{side}");
    }
}
