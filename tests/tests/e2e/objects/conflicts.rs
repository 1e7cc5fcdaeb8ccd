//! Someone else's object is never changed or deleted.

use super::*;
use http::request::Parts;
use sakeeper_tests::assert_mentions;

const THEIR_POLICY: &str = "spec: {podSelector: {}, ingress: [{}]}";
const THEIR_QUOTA: &str = "spec: {hard: {pods: '5'}}";

fn is_write(request: &Parts, collection: &str) -> bool {
    request.method != Method::GET
        && request.uri.path().starts_with(collection)
        && !request.uri.to_string().contains("dryRun")
}

#[test]
fn someone_elses_object_is_left_alone_also_if_it_appears_between_a_read_and_a_write() {
    let plane = plane_with(&["taken"]);
    let theirs = NETWORK_POLICIES.create(&plane, "taken/deny", THEIR_POLICY);
    install_chart(&plane, GRANTS, &for_teams(&[DENY, QUOTA]));
    let proxy = Proxy::tls(&plane.server);
    let controller = run_behind(&plane, &proxy, "");

    let message = wait_for_failure(&plane, "test", "taken", "ObjectConflict");
    assert_mentions(&message, &["NetworkPolicy deny", "sakeeper adopt"]);
    wait_for_event(&plane, "taken", "ObjectConflict", "sakeeper adopt");
    QUOTAS.wait_until_present(&plane, "taken/tier");
    plane.label("taken", "team: null");
    QUOTAS.wait_until_gone(&plane, "taken/tier");
    settle(&plane, &controller);
    assert_eq!(NETWORK_POLICIES.get(&plane, "taken/deny"), Some(theirs));
    assert!(!writes(&plane).iter().any(|write| write.contains("taken/deny")));

    // Ours is made as soon as theirs is out of the way.
    plane.label("taken", "team: x");
    wait_for_failure(&plane, "test", "taken", "ObjectConflict");
    plane.delete(&NETWORK_POLICIES.path("taken/deny"));
    NETWORK_POLICIES.wait_for(&plane, "taken/deny", is_shut);

    for (resource, name, fields) in
        [(NETWORK_POLICIES, "deny", THEIR_POLICY), (QUOTAS, "tier", THEIR_QUOTA)]
    {
        let namespace = resource.plural;
        let object = format!("{namespace}/{name}");
        // Theirs takes the name while the write that `cause` brings about is on its way.
        let race = |cause: &dyn Fn()| {
            let collection = resource.collection(namespace);
            let gate = proxy.hold(move |request| is_write(request, &collection));
            cause();
            wait_until("the write is on its way", || gate.held() > 0);
            plane.call(Method::DELETE, &resource.path(&object), None);
            let theirs = resource.create(&plane, &object, fields);
            drop(gate);
            settle(&plane, &controller);
            assert_eq!(resource.get(&plane, &object), Some(theirs));
        };
        let make_way = || {
            wait_for_failure(&plane, "test", namespace, "ObjectConflict");
            plane.delete(&resource.path(&object));
            resource.wait_until_present(&plane, &object);
            settle(&plane, &controller);
        };
        race(&|| plane.create_namespace(namespace, "team: x"));
        make_way();
        race(&|| drop(resource.patch(&plane, &object, fields)));
        make_way();
        race(&|| plane.label(namespace, "team: null"));
    }
    assert_eq!(controller.lines_with(&["WriteFailed"]), [] as [&str; 0]);
}
