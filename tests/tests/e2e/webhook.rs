//! The real API server calls the webhook on loopback.

use crate::fields::{CI, SECRET_EVERYWHERE};
use crate::{NO_WRITES, OWNERSHIP, WITH_EDIT};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, accounts, in_parallel, pull_secrets, version_of};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::tools::{free_port, http};
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_for, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io::{Read, Write};

pub use sakeeper_tests::sakeeper::serving_at;

pub const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1";
const MUTATIONS: [&str; 2] = ["sakeeper_admission_requests_total", "\"mutate\""];

pub fn configuration(plane: &Plane, kind: &str) -> Option<Value> {
    plane.get(&format!("{CONFIGURATIONS}/{kind}webhookconfigurations/sakeeper"))
}

fn rehearse(plane: &Plane, namespace: &str) -> Value {
    plane.create(
        &format!("{}?dryRun=All", accounts(namespace)),
        json!({"metadata": {"name": "probe"}}),
    )
}

/// The API server takes a moment to act on a new configuration.
pub fn wait_until_amended(plane: &Plane, namespace: &str) {
    wait_until("the webhook amends accounts", || {
        !pull_secrets(&rehearse(plane, namespace)).is_empty()
    });
}

fn start(plane: &Plane, spec: &str, flags: &str) -> Controller {
    plane.files.policy(spec);
    plane.files.start(&format!("{WITH_EDIT} {} {flags}", serving_at(free_port())))
}

#[test]
fn two_hundred_accounts_each_followed_at_once_by_a_pod_all_have_the_pull_secret() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    let spec = SECRET_EVERYWHERE.replace("imagePull", "labels: {example.com/a: x}, imagePull");
    let controller = start(&plane, &spec, "");
    wait_until_amended(&plane, "a");
    controller.settle(&plane);
    let writes = plane.writes_after(&controller, || {
        in_parallel(200, |n| {
            let own = if n % 2 == 0 {
                "metadata: {labels: {l: x}, annotations: {n: x}}, imagePullSecrets: [{name: own}]"
            } else {
                ""
            };
            let account = plane.create_account("a", &format!("app-{n}"), own);
            assert_eq!(account["metadata"]["labels"]["example.com/a"], "x");
            let pod = plane.create_pod("a", &format!("app-{n}")).1;
            assert_eq!(pull_secrets(&pod["spec"]), ["own", "registry"][n % 2..], "{pod}");
        });
    });
    assert_eq!(writes, NO_WRITES);
    assert_eq!(plane.account("a", "probe"), None);

    // The record that the webhook wrote lets the controller take its fields back.
    plane.files.policy("maxRemovals: 999");
    let restored = plane.wait_for_pull_secrets("a", "app-0", &["own"]);
    assert_eq!(
        (&restored["metadata"]["labels"], &restored["metadata"]["annotations"]),
        (&yaml("l: x"), &yaml("n: x"))
    );
}

#[test]
fn default_is_complete_when_kube_controller_manager_creates_it_in_a_namespace_too_new_to_be_cached()
{
    let plane = Plane::start();
    let proxy = plane.proxy("sakeeper");
    let controller = start(&plane, SECRET_EVERYWHERE, "--kube-api-timeout 10m");
    wait_until_amended(&plane, "default");
    proxy.rule(|request| {
        if request.uri.to_string().contains("namespaces?") { Action::Hang } else { Action::Forward }
    });
    proxy.close_connections();
    controller.wait_for_metric(&["sakeeper_stale_watches"], 1.0);
    let _peer = plane.controller_manager("serviceaccount-controller", &[]);
    plane.create_namespace("new", "");
    let account = plane.wait_for_account("new", "default");
    assert_eq!(pull_secrets(&account), ["registry"]);
    assert!(account["metadata"]["annotations"][OWNERSHIP].is_string());
    assert_eq!(plane.writes(), NO_WRITES);
}

#[test]
fn a_new_account_waits_for_the_copy_that_it_names_but_not_for_ever() {
    let plane = Plane::start();
    plane.create_registry_secret();
    let proxy = plane.proxy("sakeeper");
    let spec = SECRET_EVERYWHERE.replace("accounts", "secrets: [{from: infra/registry}], accounts");
    let controller = start(&plane, &spec, "--allow-secret infra/registry");
    wait_until_amended(&plane, "default");
    controller.settle(&plane);
    let gate = proxy.hold(|request| request.uri.path().ends_with("/secrets/registry"));
    plane.create_namespace("stuck", "");
    assert_eq!(pull_secrets(&plane.create_account("stuck", "app", "")), ["registry"]);
    assert_eq!((gate.held() > 0, plane.secret("stuck", "registry")), (true, None));

    // The controller is now waiting for its write, so the next evaluation is the webhook's.
    plane.wait_for_account("stuck", "default");
    let evaluations = || controller.metric(&["sakeeper_evaluation_duration_seconds_count"]);
    let before = evaluations();
    let account = std::thread::scope(|scope| {
        let api = &plane.api;
        let creating = scope.spawn(|| api.create_account("stuck", "second", ""));
        wait_until("the webhook has been asked", || evaluations() > before);
        drop(gate);
        creating.join().unwrap()
    });
    let copy = plane.secret("stuck", "registry").unwrap();
    assert!(version_of(&copy) < version_of(&account));
}

#[test]
fn only_namespaces_that_may_be_in_scope_cause_a_call_and_the_selector_follows_swaps() {
    let plane = Plane::start();
    for name in ["a", "b", "ops", "unlisted"] {
        plane.create_namespace(name, "");
    }
    let scoped =
        |scope: &str| SECRET_EVERYWHERE.replace("rules", &format!("scope: {{{scope}}}, rules"));
    let scope =
        "names: [a, b, unlisted], exclude: [b], selector: 'env=dev,!frozen', systemNamespace: ops";
    let controller = start(&plane, &scoped(scope), "--namespaces a,b,ops");
    wait_until_amended(&plane, "ops");
    let hook = configuration(&plane, "mutating").unwrap()["webhooks"][0].take();
    let expected = "{matchLabels: {env: dev}, matchExpressions: [{key: frozen, operator: DoesNotExist},
        {key: NAME, operator: In, values: [a, b, unlisted]}, {key: NAME, operator: NotIn, values: [b]},
        {key: NAME, operator: In, values: [a, b, ops]}]}";
    assert_eq!(
        hook["namespaceSelector"],
        yaml(&expected.replace("NAME", "kubernetes.io/metadata.name"))
    );
    assert_eq!((&hook["failurePolicy"], &hook["sideEffects"]), (&json!("Ignore"), &json!("None")));

    let calls = controller.metric(&MUTATIONS);
    plane.label("b", "env: dev");
    plane.label("unlisted", "env: dev");
    for namespace in ["a", "b", "unlisted"] {
        plane.create_account(namespace, "app", "");
    }
    assert_eq!(controller.metric(&MUTATIONS), calls);
    plane.label("a", "env: dev");
    wait_until_amended(&plane, "a");

    // A glob and a comparison widen the selector, and the guest still decides.
    plane.label("a", "size: '9'");
    plane.label("b", "size: '9'");
    plane.label("ops", "size: '1'");
    plane.files.policy(&scoped("names: ['b*', 'o*'], selector: 'size>5'"));
    wait_until_amended(&plane, "b");
    for namespace in ["a", "ops"] {
        let calls = controller.metric(&MUTATIONS);
        assert!(pull_secrets(&rehearse(&plane, namespace)).is_empty());
        assert_eq!(controller.metric(&MUTATIONS), calls + 1.0);
    }

    plane.delete(&format!("{CONFIGURATIONS}/mutatingwebhookconfigurations/sakeeper"));
    wait_for("it is registered again", || configuration(&plane, "mutating"));
    let audit = plane.audit();
    let writes = audit.iter().filter(|c| {
        c["objectRef"]["resource"] == "validatingwebhookconfigurations"
            && c["requestObject"].is_object()
    });
    assert_eq!(writes.count(), 2, "once at the start and once for the swap");
}

#[test]
fn what_we_own_is_protected_by_a_warning_or_a_denial_but_a_namespace_still_deletes() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    plane.create_namespace("b", "ci: x");
    let spec = format!("prune: true, {CI}");
    let controller = start(&plane, &spec, "");
    plane.wait_for_account("a", "ci");
    let delete = || plane.kubectl("delete sa ci -n a --dry-run=server", "");
    wait_until("it warns", || delete().exits(0).stderr.contains("Warning"));
    delete().says(&["sakeeper's policy builtin wants ServiceAccount ci (rules[0])"]);
    plane
        .kubectl("label sa ci -n a team=b --overwrite", "")
        .exits(0)
        .says(&["Warning", "manages label team"]);
    controller.stop(Signal::TERM);

    let controller = start(&plane, &spec, "--webhook-protection deny");
    controller.settle(&plane);
    wait_until("it denies", || delete().code == Some(1));
    let path = format!("{}/ci", accounts("a"));
    for (edit, field) in [
        ("imagePullSecrets: null".to_owned(), "pull secret registry"),
        ("automountServiceAccountToken: true".to_owned(), "automountServiceAccountToken"),
        ("metadata: {annotations: {arn: other}}".to_owned(), "annotation arn"),
        (format!("metadata: {{annotations: {{{OWNERSHIP}: null}}}}"), OWNERSHIP),
    ] {
        let (code, refusal) = plane.call(Method::PATCH, &path, Some(&yaml(&edit)));
        assert_eq!(code, 403, "{edit}");
        assert_mentions(&refusal.to_string(), &[field, "change the policy instead"]);
    }
    plane.patch_account(
        "a",
        "ci",
        "metadata: {labels: {theirs: x}}, imagePullSecrets: [{name: own}, {name: registry}]",
    );
    plane.delete_account("a", "default");

    let _peer = plane.controller_manager("namespace-controller,garbage-collector-controller", &[]);
    let owner =
        plane.create(&format!("{NAMESPACES}/a/configmaps"), json!({"metadata": {"name": "owner"}}));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    let owned = plane.patch(&path, json!({"metadata": {"ownerReferences": [reference]}}));
    plane.delete(&format!("{NAMESPACES}/a/configmaps/owner"));
    plane.delete(&format!("{NAMESPACES}/b"));
    wait_until("it is collected", || {
        plane.get(&path).is_some_and(|now| now["metadata"]["uid"] != owned["metadata"]["uid"])
    });
    wait_until("the namespace is gone", || plane.get(&format!("{NAMESPACES}/b")).is_none());
    plane.label("a", "ci: null");
    wait_until("sakeeper's own delete passes", || plane.get(&path).is_none());
}

#[test]
fn a_policy_with_bad_settings_is_refused_at_apply() {
    let plane = Plane::start();
    plane.install_crd();
    let controller = plane.files.spawn(&format!("--policy-name test {}", serving_at(free_port())));
    let apply = |spec: &str, flag: &str| {
        plane.kubectl(&format!("apply --dry-run={flag} -f -"), &document(spec))
    };
    wait_until("it is refused", || apply("settings: {oops: 1}", "server").code == Some(1));
    apply("settings: {scope: {names: []}}", "none")
        .exits(1)
        .says(&["settings.scope.names", "is empty"]);
    apply("prun: true", "none").exits(1).says(&["`prune`"]);

    plane
        .kubectl(
            &format!("create configmap m --from-file=m={}", sakeeper_tests::guests::puppet()),
            "",
        )
        .exits(0);
    let with_puppet =
        |settings: &str| format!("module: 'configmap://default/m/m', settings: {{{settings}}}");
    apply(&with_puppet("oops: 1"), "none").exits(0).says(&["Warning", "is not loaded yet"]);
    plane.wait_for_verdict("SettingsRefused");
    wait_until("it is refused", || {
        apply(&with_puppet("oops: 2"), "server").stderr.contains("settings.oops")
    });
    apply(&with_puppet("tricks: []"), "none").exits(0);
    controller.wait_until_ready();
    plane
        .kubectl(
            "apply -f -",
            &document("settings: {oops: 1}").replace("name: test", "name: not-ours"),
        )
        .exits(0);
}

#[test]
fn with_sakeeper_stopped_creates_succeed_and_are_repaired_when_it_returns() {
    let plane = Plane::start();
    let controller = start(&plane, SECRET_EVERYWHERE, "--webhook-protection deny");
    wait_until_amended(&plane, "default");
    controller.stop(Signal::KILL);
    assert!(pull_secrets(&plane.create_account("default", "app", "")).is_empty());
    let _controller = start(&plane, SECRET_EVERYWHERE, "");
    plane.wait_for_pull_secrets("default", "app", &["registry"]);
}

/// The certificate that a port presents, in DER.
fn presented(port: u16) -> Option<Vec<u8>> {
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true);
    let response = client.build().unwrap().get(format!("https://127.0.0.1:{port}")).send().ok()?;
    Some(response.extensions().get::<reqwest::tls::TlsInfo>()?.peer_certificate()?.to_vec())
}

#[test]
fn a_standby_serves_with_the_shared_certificate_and_renewals_leave_no_gap() {
    let plane = Plane::start();
    plane.files.policy(SECRET_EVERYWHERE);
    plane.kubeconfig("standby");
    let [leader_port, standby_port] = [(); 2].map(|()| free_port());
    let flags = format!(
        "--policy policy.yaml --leader-elect --webhook-cert-period 6s {}",
        serving_at(standby_port)
    );
    let _leader = plane.files.start(&format!("{flags} --webhook-address 127.0.0.1:{leader_port}"));
    let standby = plane.files.start(&format!("{flags} --kubeconfig standby.kubeconfig"));
    wait_until_amended(&plane, "default");
    let mut seen = HashSet::new();
    wait_until("it has been renewed three times", || {
        assert_eq!(pull_secrets(&rehearse(&plane, "default")), ["registry"]);
        seen.extend(
            presented(standby_port)
                .filter(|certificate| Some(certificate) == presented(leader_port).as_ref()),
        );
        seen.len() > 3
    });
    assert_eq!(standby.metric(&["leader_election_master_status"]), 0.0);
    let stored = |call: &Value| {
        call["requestObject"].is_object() && call["objectRef"]["resource"] != "selfsubjectreviews"
    };
    assert!(
        !plane.audit().iter().any(|call| call["user"]["username"] == "standby" && stored(call))
    );
}

#[test]
fn mounted_certificates_are_reloaded_and_bad_requests_are_refused() {
    let (plane, port) = (Plane::start(), free_port());
    let mount = || {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        plane.files.write("tls.key", issued.signing_key.serialize_pem());
        plane.files.write("tls.crt", issued.cert.pem());
        issued.cert.der().to_vec()
    };
    plane.files.policy(SECRET_EVERYWHERE);
    let flags = format!(
        "--policy policy.yaml {} --webhook-cert-file tls.crt --webhook-key-file tls.key",
        serving_at(port)
    );
    plane
        .files
        .run(&format!("run --admin-address 127.0.0.1:0 {flags}"))
        .refuses(&["cannot read tls.crt"]);
    let first = mount();
    let controller = plane.files.start(&flags);
    wait_until_amended(&plane, "default");
    plane.files.write("tls.key", rcgen::KeyPair::generate().unwrap().serialize_pem());
    controller.wait_for_line(&["keeping the webhook's certificate"]);
    assert_eq!(presented(port), Some(first));
    let bundle = || {
        configuration(&plane, "mutating").unwrap()["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let old_bundle = bundle();
    let second = mount();
    wait_until("the new one is in use", || {
        presented(port).as_ref() == Some(&second) && bundle() != old_bundle
    });
    wait_until_amended(&plane, "default");

    let post = |path: &str, body: &str| {
        http().post(format!("https://127.0.0.1:{port}{path}")).body(body.to_owned()).send().unwrap()
    };
    for body in ["", "{", "{}", "[1]", &"[".repeat(100_000)] {
        assert_eq!(post("/mutate", body).status(), 400);
    }
    assert_eq!(post("/elsewhere", "{}").status(), 404);
    for path in ["/mutate", "/protect", "/check-policy"] {
        let odd = r#"{"request": {"uid": "u", "namespace": "default", "object": [], "oldObject": {"metadata": 1}}}"#;
        assert_eq!(
            post(path, odd).json::<Value>().unwrap()["response"],
            json!({"uid": "u", "allowed": true})
        );
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add(second.into()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let config = std::sync::Arc::new(config);
    // Each of these stops sending, so reading to the end works only if the server hangs up.
    for (sent, status) in [
        ("POST /mutate HTTP/1.1\r\ncontent-length: 99999999\r\n\r\n", "413"),
        ("POST /mutate HTTP/1.1\r\ncontent-length: 10\r\n\r\n{", "408"),
        ("POST /mut", ""),
    ] {
        let socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(100))).unwrap();
        let session =
            rustls::ClientConnection::new(config.clone(), "127.0.0.1".try_into().unwrap()).unwrap();
        let (mut stream, mut answer) = (rustls::StreamOwned::new(session, socket), String::new());
        stream.write_all(sent.as_bytes()).unwrap();
        let ended = stream.read_to_string(&mut answer);
        assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
        assert_mentions(&answer, &[status]);
    }
}
