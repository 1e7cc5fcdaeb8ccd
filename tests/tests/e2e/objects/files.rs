//! A controller that runs from files has no status to remember by, and no version to fall back on.

use super::*;

const FROM_FILE: &str = "--policy policy.yaml --namespaces a,b,c";
const GRANT: &str = "--allow-resource networkpolicies.networking.k8s.io";

#[test]
fn from_files_a_misspelt_field_stops_the_start_and_a_hold_stops_no_repair_or_revocation() {
    let plane = plane_with(&["a", "b", "c"]);
    let once = format!("run --once {FROM_FILE} {GRANT}");
    plane.files.policy(&for_teams(&[&DENY.replace("policyTypes", "policyTipes")]));
    plane.files.run(&once).exits(2).says(&["spec.policyTipes"]);
    let with_a_port = DENY.replace("spec: {", "spec: {ingress: [{ports: [{port: 80}]}], ");
    plane.files.policy(&for_teams(&[&with_a_port]));
    plane.files.run(&once).exits(0);
    let untouched = NETWORK_POLICIES.get(&plane, "a/deny").unwrap();

    plane.files.policy(&format!("maxRemovals: 2, {}", for_teams(&[DENY])));
    let controller = plane.files.start(&format!("{FROM_FILE} {GRANT}"));
    controller.wait_for_metric(&["sakeeper_held_removals"], 3.0);
    NETWORK_POLICIES.patch(&plane, "b/deny", "spec: {ingress: [{}]}");
    NETWORK_POLICIES.wait_for(&plane, "b/deny", is_shut);
    stop(controller);
    assert_eq!(NETWORK_POLICIES.get(&plane, "a/deny"), Some(untouched));

    // No flag names the resource any more.
    plane.files.policy(&format!("maxRemovals: 1, {}", for_teams(&[DENY])));
    let _controller = plane.files.start(FROM_FILE);
    wait_until("they are deleted", || NETWORK_POLICIES.count_ours(&plane) == 0);
}
