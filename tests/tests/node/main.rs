//! sakeeper as it is deployed: the chart and the image on a real kubelet, beside all of Kubernetes'
//! own controllers. It needs root; `make test-node` runs it.

mod cluster;

use cluster::{CREDENTIALS, Cluster, PODS, REGISTRY, ip};
use sakeeper_tests::api::{accounts, name_of, pull_secrets};
use sakeeper_tests::chart::{CHART, HOME};
use sakeeper_tests::{Plane, wait_for, wait_until};
use serde_json::{Value, json};
use std::time::Instant;

const EARLIER_CHART: &str = "tests/frozen/release-2/chart";

/// An emulated processor is far slower than a real one, which must not be mistaken for an outage.
fn values() -> String {
    format!(
        "image: {{repository: '{REGISTRY}/public/sakeeper', tag: '1'}}, extraArgs: [--webhook-timeout=15s],
         allowedSecrets: [infra/registry], allowedRoles: [ClusterRole/edit], allowedSubjects: [Group/web],
         policy: {{spec: {{settings: {{scope: {{names: ['team-*']}}, rules: [{{
           secrets: [{{from: infra/registry}}], accounts: [{{name: '*', imagePullSecrets: [registry]}}],
           bindings: [{{name: team, clusterRole: edit, subjects: [{{kind: Group, name: web}}]}}]}}]}}}}}}"
    )
}

#[test]
fn first_pods_pull_a_private_image_after_an_install_an_upgrade_and_a_failover() {
    let started = Instant::now();
    let step = |what: &str| eprintln!("{:>4} s: {what}", started.elapsed().as_secs());
    let cluster = Cluster::start();
    let plane = &cluster.plane;
    plane.create_namespace(HOME, "pod-security.kubernetes.io/enforce: restricted");
    plane.create_namespace("team-old", "");
    create_source(plane);

    step("without a pull secret the image cannot be pulled");
    plane.apply_workloads(&["outsider".to_owned()], "default", &private_image());
    wait_until("the pull is refused", || {
        plane.wait_for_pod("outsider")["status"].to_string().contains("401 Unauthorized")
    });
    plane.kubectl("delete deployment app --namespace outsider", "").exits(0);

    step("install");
    plane.helm("install", CHART, &values()).exits(0);
    wait_until_serving(plane);
    assert_first_pods_start(plane, "installed");

    step("the leader's pod is deleted");
    let first = leader(plane);
    plane.kubectl(&format!("delete pod {first} --namespace {HOME} --wait=false"), "").exits(0);
    wait_until("another pod leads, and the first is gone", || {
        assert!(is_amended(plane), "the webhook had a gap");
        let pods = Vec::from_iter(plane.pods(HOME).iter().map(name_of));
        !pods.contains(&first) && pods.contains(&leader(plane))
    });
    assert_first_pods_start(plane, "failed-over");

    step("uninstall");
    let before = made(plane);
    uninstall(plane);
    assert_eq!(made(plane), before);

    step("installing again writes nothing");
    plane.helm("install", CHART, &values()).exits(0);
    wait_until_serving(plane);
    plane.wait_for_status_of("default", |status| status["conditions"][0]["status"] == "True");
    assert_eq!(made(plane), before);
    uninstall(plane);

    step("the earlier chart, which has no webhook");
    plane.helm("install", EARLIER_CHART, &values()).exits(0);
    wait_until_rolled_out(plane);
    assert!(!is_amended(plane));

    step("a rolling upgrade from its values");
    plane.helm("upgrade --reset-then-reuse-values", CHART, "").exits(0);
    wait_until_serving(plane);
    assert_eq!(made(plane), before);
    assert_first_pods_start(plane, "upgraded");

    step("a firewall between the API server and the pods");
    let status = || plane.files.run("status").exits(0).stdout;
    assert!(!status().contains("WebhookUnreachable"), "{}", status());
    let firewall = format!("to {PODS} ipproto tcp dport 10250 prohibit");
    ip(&format!("rule add {firewall}"));
    wait_until("status says so", || status().contains("does not reach the webhook at the Service"));
    ip(&format!("rule delete {firewall}"));
    wait_until("status is clean", || !status().contains("WebhookUnreachable"));
    step("done");
}

fn private_image() -> String {
    format!("{REGISTRY}/private/app:1")
}

fn create_source(plane: &Plane) {
    let (user, password) = CREDENTIALS.split_once(':').unwrap();
    plane.create_namespace("infra", "");
    let login =
        format!("--docker-server={REGISTRY} --docker-username={user} --docker-password={password}");
    plane
        .kubectl(&format!("create secret docker-registry registry --namespace infra {login}"), "")
        .exits(0);
}

/// Two pods of the latest revision are ready, and no other is left.
fn wait_until_rolled_out(plane: &Plane) {
    wait_until("the Deployment is rolled out", || {
        let found =
            plane.get(&format!("/apis/apps/v1/namespaces/{HOME}/deployments/sakeeper")).unwrap();
        let status = &found["status"];
        status["observedGeneration"] == found["metadata"]["generation"]
            && [&status["updatedReplicas"], &status["readyReplicas"]] == [2, 2]
            && plane.pods(HOME).len() == 2
    });
    for pod in plane.pods(HOME) {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod:#}");
    }
}

fn wait_until_serving(plane: &Plane) {
    wait_until_rolled_out(plane);
    wait_until("the webhook amends accounts", || is_amended(plane));
}

fn is_amended(plane: &Plane) -> bool {
    let path = format!("{}?dryRun=All", accounts("team-old"));
    pull_secrets(&plane.create(&path, json!({"metadata": {"name": "probe"}}))) == ["registry"]
}

/// The name of the pod that holds the Lease, or nothing.
fn leader(plane: &Plane) -> String {
    let lease =
        plane.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/sakeeper"));
    let holder = lease.unwrap()["spec"]["holderIdentity"].take();
    holder.as_str().unwrap_or_default().split('_').next().unwrap().to_owned()
}

/// One with an account that Kubernetes creates, and one with an account from its own manifest.
fn assert_first_pods_start(plane: &Plane, when: &str) {
    let namespaces = ["default", "app"].map(|account| {
        let namespace = format!("team-{when}-{account}");
        plane.apply_workloads(std::slice::from_ref(&namespace), account, &private_image());
        namespace
    });
    for namespace in namespaces {
        assert_eq!(pull_secrets(&plane.wait_for_pod(&namespace)["spec"]), ["registry"]);
        wait_until("it runs", || plane.wait_for_pod(&namespace)["status"]["phase"] == "Running");
        let subject = "Group/web";
        wait_until("its team may edit", || plane.may_on_secrets(subject, "create", &namespace));
    }
}

/// Everything in the teams' namespaces that sakeeper may have written, with its resourceVersion.
fn made(plane: &Plane) -> Vec<Value> {
    let all = plane.kubectl("get sa,rolebindings,secrets --all-namespaces -o json", "").json();
    let mut objects = all["items"].as_array().unwrap().clone();
    objects.retain(|object| object["metadata"]["namespace"].as_str().unwrap().starts_with("team-"));
    assert!(!objects.is_empty());
    objects
}

fn uninstall(plane: &Plane) {
    plane.helm("uninstall", CHART, "").exits(0);
    let kinds = "clusterroles,clusterrolebindings,mutatingwebhookconfigurations,\
        validatingwebhookconfigurations,validatingadmissionpolicies,sapolicy,pods,secrets";
    wait_for("nothing of the release is left", || {
        let query = format!(
            "get {kinds} --all-namespaces --selector app.kubernetes.io/name=sakeeper -o name"
        );
        plane.kubectl(&query, "").exits(0).stdout.is_empty().then_some(())
    });
}
