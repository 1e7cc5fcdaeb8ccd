//! The four rules of removal, for objects.

use super::*;
use crate::packaging::helm;
use crate::revocation::condition;
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::assert_mentions;
use sakeeper_tests::policy_resource::POLICIES;

fn pruning(objects: &[&str]) -> String {
    format!("prune: true, {}", for_teams(objects))
}

#[track_caller]
fn wait_for_leftover(plane: &Plane, part: &str) {
    plane.wait_for_status(|status| status["leftoverNamespaces"].to_string().contains(part));
}

#[test]
fn what_no_policy_wants_is_deleted_but_only_with_prune_if_it_cannot_be_made_again() {
    let plane = plane_with(&["a", "b", "c"]);
    let grants = GRANTS.replace('[', "[roles.rbac.authorization.k8s.io, ");
    let controller = start(&plane, &grants, &for_teams(&[DENY, QUOTA, WIDGET, ROLE]));

    // A namespace leaves. A Role that a finalizer holds is emptied, once.
    ROLES.patch(&plane, "a/reader", "metadata: {finalizers: [example.com/stay]}");
    settle(&plane, &controller);
    let expected = [
        "delete networkpolicies a/deny 200",
        "delete resourcequotas a/tier 200",
        "delete roles a/reader 200",
        "patch roles a/reader 200",
    ];
    assert_eq!(writes_after(&plane, &controller, || plane.label("a", "team: null")), expected);
    assert_eq!(ROLES.get(&plane, "a/reader").unwrap()["rules"], Value::Null);
    wait_for_leftover(&plane, "Widget w is left over: it is no longer wanted; prune: true");
    controller.wait_for_metric(&["sakeeper_leftovers"], 1.0);
    assert_eq!(controller.lines_with(&["keeps changing"]), [] as [&str; 0]);

    // A rule loses an object, and another's value cannot be computed.
    let computed = QUOTA.replace("1000m", "'${namespace.labels.cpu}'");
    let spec = pruning(&[DENY, &computed, WIDGET]);
    let written = writes_after(&plane, &controller, || plane.set_policy(&spec));
    let expected =
        ["delete roles b/reader 200", "delete roles c/reader 200", "delete widgets a/w 200"];
    assert_eq!(written, expected);
    wait_for_failure(&plane, "test", "b", "PolicyProblem");

    // A grant is dropped.
    let fewer = grants.replace("networkpolicies.networking.k8s.io, ", "");
    let spec = pruning(&[DENY, QUOTA, WIDGET]);
    plane.set_policy(&spec);
    settle(&plane, &controller);
    stop(controller);
    helm(&plane, "upgrade", &format!("{fewer}, policy: {{name: test, spec: {{{spec}}}}}")).exits(0);
    wait_until("the right is gone", || {
        !may(&plane, "group: networking.k8s.io, resource: networkpolicies, verb: create")
    });
    let _controller = run(&plane);
    wait_until("its objects are gone", || NETWORK_POLICIES.count_ours(&plane) == 0);
    let message = wait_for_failure(&plane, "test", "b", "PolicyProblem");
    assert_mentions(
        &message,
        &["add networkpolicies.networking.k8s.io to the chart's allowedResources"],
    );
    assert_eq!((QUOTAS.count_ours(&plane), WIDGETS.count_ours(&plane)), (2, 2));

    plane.delete(&format!("{POLICIES}/test"));
    wait_until("the policy is gone", || plane.named_policy("test").is_none());
    assert_eq!((QUOTAS.count_ours(&plane), WIDGETS.count_ours(&plane)), (0, 0));
}

#[test]
fn a_big_change_is_held_and_what_cannot_be_made_again_is_deleted_only_so_fast() {
    const TEAMS: [&str; 4] = ["a", "b", "c", "d"];
    let plane = plane_with(&TEAMS);
    let spec = |objects: &[&str]| format!("maxRemovals: 2, {}", pruning(objects));
    let two_limits = QUOTA.replace("cpu:", "pods: '5', cpu:");
    let controller = start(&plane, GRANTS, &spec(&[DENY, &two_limits, WIDGET]));

    // An object that loses a field counts, as does one that goes.
    for objects in [&[DENY, QUOTA, WIDGET][..], &[&two_limits, WIDGET]] {
        let written = writes_after(&plane, &controller, || plane.set_policy(&spec(objects)));
        assert_eq!(written, NO_WRITES);
        assert_eq!(plane.wait_for_verdict("Held")["heldRemovals"], TEAMS.len());
    }
    NETWORK_POLICIES.patch(&plane, "a/deny", "spec: {ingress: [{}]}");
    NETWORK_POLICIES.wait_for(&plane, "a/deny", is_shut);
    plane.files.run("policy release test").exits(0).says(&["NetworkPolicy deny"]);
    wait_until("they are deleted", || NETWORK_POLICIES.count_ours(&plane) == 0);

    for team in TEAMS {
        plane.label(team, "team: null");
    }
    settle(&plane, &controller);
    let status = plane.wait_for_status(|status| status["heldRemovals"] == 2);
    assert_eq!(condition(&status, "Held")["status"], "True");
    assert_eq!((QUOTAS.count_ours(&plane), WIDGETS.count_ours(&plane)), (0, 2));

    stop(controller);
    let controller = run(&plane);
    controller.wait_for_metric(&["sakeeper_held_removals"], 2.0);
    assert_eq!(WIDGETS.count_ours(&plane), 2);
    plane.files.run("policy release test").exits(0).says(&["Widget w"]);
    wait_until("the rest are deleted", || WIDGETS.count_ours(&plane) == 0);
}

/// Deletes the object and creates it again from an export, as a restore from a backup does.
fn restore(plane: &Plane, resource: Resource, object: &str, keeps_managers: bool) {
    let mut exported = resource.get(plane, object).unwrap();
    plane.delete(&resource.path(object));
    for field in ["uid", "resourceVersion", "managedFields"] {
        exported["metadata"][field] = Value::Null;
    }
    let collection = resource.collection(object.split('/').next().unwrap());
    plane.create(&format!("{collection}?fieldManager=velero"), exported);
    if !keeps_managers {
        let cleared = resource.patch(plane, object, "metadata: {managedFields: [{}]}");
        assert_eq!(cleared["metadata"]["managedFields"], Value::Null);
    }
}

#[test]
fn a_restored_object_costs_no_write_and_is_ours_but_is_never_deleted_for_good() {
    let plane = plane_with(&["a", "b"]);
    let two_limits = QUOTA.replace("cpu:", "pods: '5', cpu:");
    let red = WIDGET.replace("shape:", "colour: red, shape:");
    stop(start(&plane, GRANTS, &pruning(&[DENY, &two_limits, &red])));
    for (namespace, keeps_managers) in [("a", true), ("b", false)] {
        for (resource, name) in [(NETWORK_POLICIES, "deny"), (QUOTAS, "tier"), (WIDGETS, "w")] {
            restore(&plane, resource, &format!("{namespace}/{name}"), keeps_managers);
        }
    }
    let before = writes(&plane);
    let controller = run(&plane);
    assert_eq!(writes(&plane), before);

    plane.set_policy(&pruning(&[DENY, QUOTA, WIDGET]));
    for namespace in ["a", "b"] {
        let deny = format!("{namespace}/deny");
        NETWORK_POLICIES.patch(&plane, &deny, "spec: {ingress: [{}]}");
        NETWORK_POLICIES.wait_for(&plane, &deny, is_shut);
        let has_one_limit = |quota: &Value| quota["spec"]["hard"] == json!({"cpu": "1"});
        QUOTAS.wait_for(&plane, &format!("{namespace}/tier"), has_one_limit);
        let has_no_colour = |widget: &Value| widget["spec"]["colour"].is_null();
        let widget = WIDGETS.wait_for(&plane, &format!("{namespace}/w"), has_no_colour);
        let record = widget["metadata"]["annotations"][OWNERSHIP].as_str().unwrap();
        assert_mentions(record, &[r#""restored":true"#]);
        plane.label(namespace, "team: null");
    }
    settle(&plane, &controller);
    let counts = [NETWORK_POLICIES, QUOTAS, WIDGETS].map(|resource| resource.count_ours(&plane));
    assert_eq!(counts, [0, 0, 2]);
    wait_for_leftover(&plane, "restored from a backup");
}
