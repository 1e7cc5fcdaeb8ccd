//! What is written first, within a namespace and among them.

use super::*;
use sakeeper_tests::api::bindings;
use sakeeper_tests::proxy::Action;

const TEAMS: usize = 20;

fn spec(policy_types: &str) -> String {
    let deny = DENY.replace("Ingress", policy_types);
    format!(
        "settings: {{rules: [{{match: {{selector: team}}, objects: [{ROLE}, {QUOTA}, {deny}],
           configMaps: [{{from: infra/ca}}],
           bindings: [{{name: readers, role: reader, subjects: [{{kind: Group, name: web}}]}}]}}]}}"
    )
}

#[test]
fn a_role_precedes_its_binding_and_a_new_namespace_does_not_wait_for_a_rollout() {
    let plane = Plane::start();
    plane.create_namespace("infra", "");
    CONFIG_MAPS.create(&plane, "infra/ca", "data: {ca.crt: x}");
    plane.create_namespaces("team", TEAMS, "team: x");
    let grants = "allowedConfigMaps: [infra/ca], allowedRoles: [Role/reader], allowedSubjects: [Group/web],
        allowedResources: [networkpolicies.networking.k8s.io, resourcequotas, roles.rbac.authorization.k8s.io]";
    install_chart(&plane, grants, &spec("Ingress"));
    let proxy = Proxy::tls(&plane.server);
    let controller = run_behind(&plane, &proxy, "--workers 1");
    settle(&plane, &controller);

    let gate = proxy.hold(|request| {
        request.method == Method::PATCH && request.uri.path().ends_with("/networkpolicies/deny")
    });
    plane.set_policy(&spec("Ingress, Egress"));
    wait_until("the rollout has begun", || gate.held() > 0);
    let depth = || controller.metric(&["workqueue_depth", r#""serviceaccount""#]);
    let waiting = depth();
    plane.create_namespace("new", "team: x");
    wait_until("the new namespace is queued", || depth() > waiting);
    drop(gate);
    settle(&plane, &controller);

    let mut resources = Vec::from(RESOURCES.map(|resource| resource.plural));
    resources.extend(["serviceaccounts", "rolebindings"]);
    let mut written = plane.writes_to(&resources);
    written.retain(|write| write.contains(" new/") || write.starts_with("patch networkpolicies"));
    let position = |part: &str| {
        let found = written.iter().position(|write| write.contains(part));
        found.unwrap_or_else(|| panic!("no {part} in {written:#?}"))
    };
    assert!(position("new/deny") < position("new/ca"), "{written:#?}");
    assert!(position("new/ca") < position("new/tier"), "{written:#?}");
    assert!(position("new/default") < position("roles new/reader"), "{written:#?}");
    assert!(position("roles new/reader") < position("new/readers"), "{written:#?}");
    let after_it =
        written[position("new/readers")..].iter().filter(|write| write.contains("team-"));
    assert!(after_it.count() >= TEAMS - 2, "{written:#?}");
    wait_until("the team may read", || plane.may_on_secrets("Group/web", "get", "new"));

    // The binding waits for as long as its Role cannot be created, and nothing else does.
    proxy.rule(|request| {
        let is_role = request.uri.path() == ROLES.collection("late");
        if is_role { Action::status(500) } else { Action::Forward }
    });
    plane.create_namespace("late", "team: x");
    wait_for_failure(&plane, "test", "late", "WriteFailed");
    assert!(plane.account("late", "default").and(QUOTAS.get(&plane, "late/tier")).is_some());
    assert_eq!(plane.list(&bindings("late")), [] as [Value; 0]);
    proxy.heal();
    wait_until("the team may read", || plane.may_on_secrets("Group/web", "get", "late"));

    // A watch of objects that is down is counted, and costs no readiness.
    proxy.rule(|request| {
        let is_watch = request.uri.path().ends_with("/v1/networkpolicies");
        if is_watch { Action::status(403) } else { Action::Forward }
    });
    proxy.close_connections();
    wait_until("only that watch is down", || {
        controller.page("/readyz").0 == 200 && controller.metric(&["sakeeper_stale_watches"]) == 1.0
    });
}
