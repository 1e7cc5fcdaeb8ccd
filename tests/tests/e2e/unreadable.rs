//! An object that is hard to read costs only itself, and a namespace's admission only that namespace.

use crate::WITH_EDIT;
use crate::fields::{CI, CI_BINDING};
use crate::tokens::token_secret;
use crate::webhook::{serving_at, wait_until_amended};
use base64::prelude::*;
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, accounts, bindings, secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy, body_of};
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Plane, wait_until, yaml};
use serde_json::{Value, json};

const FOLLOW: &str = "--policy-name test --allow-role ClusterRole/edit";
const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/serviceaccountpolicies.sakeeper.dev";

/// For bodies and replies that serde cannot hold. A PATCH is a merge patch.
fn send(plane: &Plane, method: Method, path: &str, body: Vec<u8>) -> String {
    let patch = if method == Method::PATCH { "merge-patch+" } else { "" };
    let request =
        plane.request(method, path).header("content-type", format!("application/{patch}json"));
    let response = request.body(body).send().unwrap();
    let status = response.status();
    let reply = String::from_utf8_lossy(&response.bytes().unwrap()).into_owned();
    assert!(status.is_success(), "{reply}");
    reply
}

fn nested(key: &str) -> String {
    format!("{{\"{key}\":").repeat(300) + "{}" + &"}".repeat(300)
}

/// The object with `managedFields` that have a bad byte, half a surrogate pair, 300 levels and the
/// last second of the year 9999.
fn damaged(mut object: Value, api_version: &str) -> Vec<u8> {
    object["metadata"]["managedFields"] = json!([{
        "manager": "tenant", "operation": "Update", "apiVersion": api_version,
        "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": "FIELDS",
    }]);
    let fields = format!(r#"{{"f:~":{{}},"f:\ud800":{{}},"f:deep":{}}}"#, nested("f:a"));
    let text = object.to_string().replace("\"FIELDS\"", &fields);
    text.bytes().map(|byte| if byte == b'~' { 0xff } else { byte }).collect()
}

fn damage(plane: &Plane, path: &str, api_version: &str) {
    let reply = send(plane, Method::PATCH, path, damaged(json!({}), api_version));
    assert!(reply.contains('\u{fffd}') && reply.contains(&nested("f:a")), "{reply}");
}

fn serves(plane: &Plane, namespace: &str) {
    plane.create_namespace(namespace, "ci: x");
    plane.wait_for_account(namespace, "ci");
}

fn binding(namespace: &str) -> String {
    format!("{}/{CI_BINDING}", bindings(namespace))
}

#[test]
fn damaged_managed_fields_are_named_once_and_every_kind_stays_managed() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_policy(CI);
    let flags = format!("{FOLLOW} --leader-elect --service-account-private-key-file signing.key");
    let controller = plane.files.start(&flags);
    serves(&plane, "a");
    controller.settle(&plane);
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    damage(&plane, &format!("{NAMESPACES}/a"), "v1");
    damage(&plane, &format!("{}/ci", accounts("a")), "v1");
    damage(&plane, &binding("a"), "rbac.authorization.k8s.io/v1");
    damage(&plane, &format!("{POLICIES}/test"), "sakeeper.dev/v1alpha1");
    damage(&plane, &format!("{leases}/sakeeper"), "coordination.k8s.io/v1");
    send(&plane, Method::POST, &secrets("a"), damaged(token_secret("token", "ci"), "v1"));
    let token = format!("{}/token", secrets("a"));
    wait_until("the token is filled in", || {
        send(&plane, Method::GET, &token, Vec::new()).contains("\"token\":\"")
    });
    serves(&plane, "while-running");
    assert_eq!(controller.stop(Signal::TERM), Some(0));

    let restarted = plane.files.start(&flags);
    serves(&plane, "after-restart");
    plane.label("a", "ci: null");
    wait_until("the binding is taken back", || !plane.answers(&binding("a")));
    for object in [
        r#"Namespace "a""#,
        r#"ServiceAccount "ci" in namespace "a""#,
        &format!(r#"RoleBinding "{CI_BINDING}" in namespace "a""#),
        r#"Secret "token" in namespace "a""#,
        r#"ServiceAccountPolicy "test""#,
    ] {
        assert_eq!(restarted.lines_with(&[object, "cannot be read"]).len(), 1, "{object}");
    }

    let event = json!({
        "metadata": {"name": "late"}, "involvedObject": {"namespace": "a"}, "reason": "WriteFailed",
        "source": {"component": "sakeeper"}, "lastTimestamp": "9999-12-31T23:59:59Z",
    });
    plane.create(&format!("{NAMESPACES}/a/events"), event);
    plane.files.run("status").exits(0).says(&["test", "Leader"]);
    plane.files.run(&format!("explain a {FOLLOW}")).exits(0);
    plane.files.run(&format!("adopt -l !absent {FOLLOW}")).exits(0);
    wait_until("nothing is left", || plane.files.run(&format!("plan {FOLLOW}")).code == Some(0));
}

#[test]
fn the_webhook_amends_a_damaged_account() {
    let plane = Plane::start();
    plane.files.policy(crate::fields::SECRET_EVERYWHERE);
    let _controller = plane.files.start(&format!("{WITH_EDIT} {}", serving_at(free_port())));
    plane.create_namespace("a", "");
    wait_until_amended(&plane, "a");
    let account = damaged(json!({"metadata": {"name": "x"}}), "v1");
    assert!(send(&plane, Method::POST, &accounts("a"), account).contains("imagePullSecrets"));
}

#[test]
fn an_object_of_the_wrong_shape_is_named_and_left_alone() {
    let plane = Plane::start();
    plane.files.policy(CI);
    plane.create_namespace("a", "ci: x");
    plane.create_account("a", "ci", "");
    // No real server stores such an object.
    let mut list = plane.get("/api/v1/serviceaccounts").unwrap();
    list["items"][0]["imagePullSecrets"] = json!(7);
    let proxy = plane.proxy("sakeeper");
    proxy.rule(move |request| {
        let is_list = request.uri.query().is_some_and(|query| query.contains("limit=500"));
        if is_list && request.uri.path() == "/api/v1/serviceaccounts" {
            Action::Answer(200, Vec::new(), list.to_string().into())
        } else {
            Action::Forward
        }
    });
    let controller = plane.files.start(WITH_EDIT);
    controller.wait_for_line(&[r#"ServiceAccount "ci" in namespace "a" cannot be read"#]);
    serves(&plane, "b");
    plane.wait_for_account("a", "default");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 1.0);
    assert!(!plane.writes().iter().any(|write| write.contains("a/ci ")), "{:?}", plane.writes());

    proxy.heal();
    plane.patch_account("a", "ci", "metadata: {labels: {readable: again}}");
    plane.wait_for_pull_secrets("a", "ci", &["registry"]);
}

#[test]
fn a_policy_that_is_nested_too_deeply_is_refused_and_its_last_version_serves() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_policy(CI);
    let controller = plane.files.start(FOLLOW);
    serves(&plane, "a");
    plane.wait_for_verdict("Accepted");
    let patch = format!(r#"{{"spec": {{"settings": {}}}}}"#, nested("a"));
    send(&plane, Method::PATCH, &format!("{POLICIES}/test"), patch.into());
    wait_until("it is refused", || plane.files.run("status").stdout.contains("levels deep"));
    controller.wait_for_line(&[r#"ServiceAccountPolicy "test""#, "cannot be read"]);
    controller.stop(Signal::TERM);

    let _controller = plane.files.start(FOLLOW);
    serves(&plane, "b");
    assert!(plane.answers(&binding("a")));
    plane.files.run("policy rollback").exits(0);
    plane.wait_for_verdict("Accepted");
}

/// Leaves a policy that has served, and a status that takes anything, as a newer CRD may.
fn plane_after_a_newer_version() -> Plane {
    let plane = Plane::start();
    plane.install_crd();
    let mut versions = plane.get(CRD).unwrap()["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    plane.patch(CRD, json!({"spec": {"versions": versions}}));
    plane.set_policy(CI);
    let controller = plane.files.start(FOLLOW);
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");
    controller.stop(Signal::TERM);
    plane
}

fn set_status(plane: &Plane, status: &Value) {
    wait_until("the status is stored whole", || {
        let patch = json!({"status": status});
        plane.patch(&format!("{POLICIES}/test/status"), patch)["status"] == *status
    });
}

#[test]
fn unknown_fields_of_a_status_are_kept_and_the_last_good_policy_serves() {
    let plane = plane_after_a_newer_version();
    let mut status = plane.policy()["status"].take();
    status["removals"] = json!({});
    let places = ["", "/accepted", "/accepted/spec", "/conditions/0", "/removals"];
    for place in places {
        status.pointer_mut(place).unwrap()["newer"] = json!({"a": [1]});
    }
    set_status(&plane, &status);
    plane.set_policy("prun: true");

    let _controller = plane.files.start(FOLLOW);
    serves(&plane, "a");
    let now = plane.wait_for_status(|status| status["inScope"] == 5);
    assert_eq!(now["conditions"][0]["reason"], "InvalidSpec");
    assert_eq!(now["accepted"], status["accepted"]);
    for place in places {
        assert_eq!(now.pointer(place).unwrap()["newer"], json!({"a": [1]}), "{place}");
    }
    plane.files.run("policy rollback").refuses(&["fields that this version does not know"]);
    plane.set_policy("");
    assert_eq!(plane.wait_for_verdict("Accepted")["previous"], status["accepted"]);
}

#[test]
fn a_status_that_cannot_be_read_is_named_and_never_overwritten() {
    let plane = plane_after_a_newer_version();
    let mut status = plane.policy()["status"].take();
    status["failing"] = json!("some");
    set_status(&plane, &status);
    plane.set_policy("prun: true");

    let controller = plane.files.start(FOLLOW);
    serves(&plane, "a");
    controller.wait_for_line(&["ServiceAccountPolicy test", "cannot be read", "status.failing"]);
    plane.files.run("status").says(&["Unknown", "status.failing"]);
    assert_eq!(controller.stop(Signal::TERM), Some(0));
    assert_eq!(plane.policy()["status"], status);

    let _controller = plane.files.start(FOLLOW);
    plane.patch(&format!("{POLICIES}/test/status"), json!({"status": {"failing": null}}));
    plane.wait_for_verdict("InvalidSpec");
}

/// It refuses every account in the namespace `code-N` with that code, and the worst details.
fn install_refusing_webhook(plane: &Plane) -> Proxy {
    let webhook = Proxy::tls(&plane.server);
    webhook.rule(|request| {
        let review: Value = serde_json::from_str(&body_of(request)).unwrap();
        let namespace = review["request"]["namespace"].as_str().unwrap();
        let code: u16 = namespace.trim_start_matches("code-").parse().unwrap();
        let causes = json!([{"reason": "NamespaceTerminating"}]);
        let details = json!({"retryAfterSeconds": 60, "kind": "namespaces", "causes": causes});
        let status =
            json!({"code": code, "message": "no", "reason": "AlreadyExists", "details": details});
        let response = json!({"uid": review["request"]["uid"], "allowed": false, "status": status});
        let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        let headers = vec![("content-type", "application/json".to_owned())];
        Action::Answer(200, headers, reply.to_string().into())
    });
    let mut configuration = yaml(
        "{metadata: {name: tenant}, webhooks: [{name: tenant.example.com, sideEffects: None,
          admissionReviewVersions: [v1], namespaceSelector: {matchLabels: {refuses: x}},
          rules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [serviceaccounts]}]}]}",
    );
    configuration["webhooks"][0]["clientConfig"] = json!({
        "url": format!("https://{}", webhook.address),
        "caBundle": BASE64_STANDARD.encode(&webhook.certificate),
    });
    plane.create(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        configuration,
    );
    webhook
}

#[test]
fn whatever_a_namespaces_webhook_answers_costs_only_that_namespace() {
    const CODES: [u16; 8] = [401, 403, 404, 409, 410, 429, 500, 503];
    let plane = Plane::start();
    for code in CODES {
        plane.create_namespace(&format!("code-{code}"), "refuses: x");
    }
    let _webhook = install_refusing_webhook(&plane);
    wait_until("it is in force", || {
        let path = format!("{}?dryRun=All", accounts("code-410"));
        plane.call(Method::POST, &path, Some(&json!({"metadata": {"name": "x"}}))).0 == 410
    });
    let plugin = r#"echo >> runs; echo '{"apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential", "status": {"token": "sakeeper"}}'"#;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh",
        "args": ["-c", plugin], "interactiveMode": "Never"});
    plane.kubeconfig_for("sakeeper", &plane.server, json!({"exec": exec}));

    let controller = plane.files.start("");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], CODES.len() as f64);
    // With a pause of a minute after each refusal, these would never be done.
    for round in 1..=5 {
        wait_until("it was refused again", || {
            controller.metric(&["sakeeper_api_requests_total", "\"429\""]) >= f64::from(round)
        });
        plane.create_namespace(&format!("healthy-{round}"), "");
        plane.wait_for_account(&format!("healthy-{round}"), "default");
    }
    assert_eq!(plane.files.read("runs"), "\n");
    for code in CODES {
        controller.wait_for_line(&[&format!("code-{code}"), "tenant.example.com"]);
        plane.label(&format!("code-{code}"), "refuses: null");
    }
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 0.0);
}
