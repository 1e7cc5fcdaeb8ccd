//! An API server that has little room for us, by API Priority and Fairness.

use sakeeper_tests::api::{RBAC, accounts};
use sakeeper_tests::{Api, Plane, wait_until, yaml};
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering};

const FLOW: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";
const NAMESPACES: usize = 1500;

/// sakeeper and a neighbour share a priority level of a few seats, past which the server refuses.
#[test]
fn it_backs_off_so_that_a_neighbour_in_a_small_share_is_served() {
    let plane = Plane::start();
    plane.create_namespaces("n", NAMESPACES, "");
    let subjects = json!([{"kind": "User", "name": "limited"}]);
    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    plane.create(
        &format!("{RBAC}/clusterrolebindings"),
        json!({"metadata": {"name": "limited"}, "roleRef": role, "subjects": subjects}),
    );
    let level = plane.create(&format!("{FLOW}/prioritylevelconfigurations"), yaml("{metadata: {name: small}, spec: {type: Limited, limited:
        {nominalConcurrencyShares: 1, lendablePercent: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}}"));
    plane.create(&format!("{FLOW}/flowschemas"), yaml("{metadata: {name: small}, spec: {matchingPrecedence: 50,
        priorityLevelConfiguration: {name: small}, rules: [{subjects: [{kind: User, user: {name: limited}}], resourceRules:
        [{verbs: [create, get], apiGroups: [''], resources: [serviceaccounts], namespaces: ['*']}]}]}}"));
    let neighbour = Api::new(plane.server.clone(), "limited");
    let ask = || {
        neighbour
            .request(reqwest::Method::GET, &format!("{}/absent", accounts("default")))
            .send()
            .unwrap()
    };
    wait_until("the share is in force", || {
        let answer = ask();
        answer.status() == 404
            && level["metadata"]["uid"]
                == answer.headers()["x-kubernetes-pf-prioritylevel-uid"].to_str().unwrap()
    });

    let controller = plane.files.start(&format!("--kubeconfig {}", plane.kubeconfig("limited")));
    let is_done = AtomicBool::new(false);
    let (asked, refused) = std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            let answers = std::iter::from_fn(|| {
                (!is_done.load(Ordering::Relaxed)).then(|| ask().status() == 429)
            });
            // While sakeeper waits as it was told to, the neighbour's success would prove nothing.
            let mut made = 0.0;
            let contested = answers.filter(|_| {
                let now = controller.metric(&["sakeeper_changes_total"]);
                std::mem::replace(&mut made, now) != now
            });
            contested.fold((0, 0), |(asked, refused), was_refused| {
                (asked + 1, refused + usize::from(was_refused))
            })
        });
        let swept = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            controller.wait_for_metric(&["sakeeper_changes_total"], (NAMESPACES + 4) as f64)
        }));
        is_done.store(true, Ordering::Relaxed);
        swept.and_then(|()| asking.join()).unwrap()
    });
    assert_eq!(plane.count_accounts("default"), NAMESPACES + 4);
    let ours = controller.metric(&["api_requests", "429"]);
    eprintln!("sakeeper was refused {ours} times, and the neighbour {refused} of {asked}");
    assert!(ours > 0.0 && ours < NAMESPACES as f64 / 20.0);
    assert!(asked > 20 && refused * 5 < asked);
}
