//! Copies of Secrets, from the grant to their removal, mostly under the chart's own account.

use crate::packaging::{
    assert_nothing_was_forbidden, helm, install, may, pod_spec, run_pod, token,
};
use crate::revocation::condition;
use crate::{NO_WRITES, OWNERSHIP};
use base64::prelude::*;
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, name_of, pull_secrets, secrets, version_of};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::{
    Api, Controller, Plane, Workspace, assert_mentions, wait_for, wait_until, yaml,
};
use serde_json::{Value, json};
use std::sync::mpsc;

pub const RULES: &str =
    "settings: {scope: {exclude: [default, 'kube-*']}, rules: [{match: {selector: pull},
    secrets: [{from: infra/registry}], accounts: [{name: '*', imagePullSecrets: [registry]}]}]}";
pub const GRANT: &str = "allowedSecrets: [infra/registry]";
const PASSWORD: &str = "correct-horse-battery";

pub fn values(grants: &str, spec: &str) -> String {
    format!("{grants}, policy: {{name: test, spec: {{{spec}}}}}")
}

/// With the namespaces `infra`, which holds the source, and `a`, which wants a copy.
pub fn plane() -> Plane {
    let plane = Plane::start();
    plane.create_namespace("infra", "pull: x");
    plane.create_namespace("a", "pull: x");
    create(&plane, "infra", "registry", &format!("stringData: {{user: ci, password: {PASSWORD}}}"));
    plane
}

fn create(api: &Api, namespace: &str, name: &str, fields: &str) -> Value {
    let mut body = yaml(&format!("{{{fields}}}"));
    body["metadata"]["name"] = name.into();
    api.create(&secrets(namespace), body)
}

pub fn path(namespace: &str) -> String {
    format!("{}/registry", secrets(namespace))
}

#[track_caller]
fn wait_for_copy(plane: &Plane, namespace: &str) -> Value {
    let source = plane.secret("infra", "registry").unwrap();
    wait_for(&format!("{namespace} has the source's type and data"), || {
        let copy = plane.secret(namespace, "registry");
        copy.filter(|copy| copy["type"] == source["type"] && copy["data"] == source["data"])
    })
}

pub fn start(plane: &Plane, grants: &str) -> Controller {
    run_pod(plane, &install(plane, &values(grants, RULES)), "--log-level debug")
}

/// The same pod, reaching the server through a proxy.
fn start_behind(plane: &Plane, proxy: &Proxy) -> Controller {
    let spec = install(plane, &values(GRANT, RULES));
    wait_until("its rights are in force", || {
        may(plane, "resource: secrets, name: registry, verb: list")
    });
    plane.kubeconfig_through(proxy, "pod", json!({"token": token(plane)}));
    let arguments = spec["containers"][0]["args"].as_array().unwrap();
    let grant = arguments
        .iter()
        .flat_map(Value::as_str)
        .find(|argument| argument.contains("secret"))
        .unwrap();
    plane.files.start(&format!("--kubeconfig pod.kubeconfig --policy-name test {grant}"))
}

pub fn apply(api: &Api, namespace: &str, body: Value) -> (u16, String) {
    let path = format!("{}/{}?fieldManager=sakeeper", secrets(namespace), name_of(&body));
    let mut body = body;
    (body["apiVersion"], body["kind"]) = ("v1".into(), "Secret".into());
    let request =
        api.request(Method::PATCH, &path).header("content-type", "application/apply-patch+yaml");
    let response = request.body(body.to_string()).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[test]
fn the_charts_rights_are_confined_by_name_and_its_admission_policy_confines_them_further() {
    let plane = plane();
    create(&plane, "a", "other", "");
    create(&plane, "infra", "upstream", "");
    let grants = "allowedSecrets: [infra/registry, infra/upstream=renamed]";
    let _controller = start(&plane, grants);
    wait_for_copy(&plane, "a");
    plane.patch(&path("infra"), yaml("{stringData: {user: next}}"));
    wait_for_copy(&plane, "a");
    plane.label("a", "pull: null");
    wait_until("it is deleted", || plane.secret("a", "registry").is_none());
    assert_nothing_was_forbidden(&plane);

    let stolen = Api::new(plane.server.clone(), &token(&plane));
    let (other, new) =
        (format!("{}/other", secrets("a")), json!({"metadata": {"name": "registry"}}));
    for (method, path, body) in [
        (Method::GET, "/api/v1/secrets".to_owned(), None),
        (Method::GET, secrets("infra"), None),
        (Method::GET, format!("{}?watch=true", secrets("a")), None),
        (Method::GET, other.clone(), None),
        (Method::GET, format!("{}?fieldSelector=metadata.name=upstream", secrets("a")), None),
        (Method::PATCH, other.clone(), Some(&new)),
        (Method::PATCH, format!("{}/upstream", secrets("infra")), Some(&new)),
        (Method::DELETE, other, None),
        (Method::DELETE, secrets("a"), None),
        (Method::POST, secrets("a"), Some(&new)),
    ] {
        assert_eq!(stolen.call(method.clone(), &path, body).0, 403, "{method} {path}");
    }
    assert_eq!(apply(&stolen, "a", json!({"metadata": {"name": "third"}})).0, 403);
    let record = json!({"name": "renamed", "annotations": {OWNERSHIP: "x", "kubernetes.io/service-account.name": "default"}});
    wait_until("the admission policy is in force", || {
        let (_, answer) =
            stolen.call(Method::DELETE, &format!("{}?dryRun=All", path("infra")), None);
        answer.to_string().contains("only the copies that it created")
    });
    let minted = apply(
        &stolen,
        "a",
        json!({"metadata": record, "type": "kubernetes.io/service-account-token"}),
    );
    assert_mentions(&minted.1, &["may not write a ServiceAccount's token"]);
    plane.label("a", "pull: x");
    wait_for_copy(&plane, "a");
    plane.patch(&path("infra"), yaml("{stringData: {user: last}}"));
    wait_for_copy(&plane, "a");
    plane.label("a", "pull: null");
    wait_until("it is deleted", || plane.secret("a", "registry").is_none());

    let without = helm(&plane, "template", "webhook: {enabled: false}, confineSecrets: false");
    let without = without.exits(0).stdout;
    assert!(!without.contains("secrets"), "{without}");
}

#[test]
fn a_copy_has_only_the_type_and_data_and_follows_its_source() {
    let plane = plane();
    let manifest = "{apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: infra, labels: {app: x}},
        stringData: {user: ci, password: applied, empty: ''}}";
    plane.kubectl("apply -f -", manifest).exits(0);
    let source = plane.secret("infra", "registry");
    let controller = start(&plane, GRANT);
    let copy = wait_for_copy(&plane, "a");
    let record = r#"{"v":3,"object":"a/registry","created":true,"source":"infra/registry","policies":{"test":["created"]}}"#;
    assert_eq!(
        (&copy["metadata"]["labels"], &copy["metadata"]["annotations"]),
        (&json!({"sakeeper.dev/created": "true"}), &json!({OWNERSHIP: record}))
    );
    controller.settle(&plane);
    assert_eq!(plane.secret("infra", "registry"), source);
    let relabel = || drop(plane.patch(&path("infra"), yaml("{metadata: {labels: {app: other}}}")));
    assert_eq!(plane.writes_after(&controller, relabel), NO_WRITES);

    plane.create_namespace("new", "pull: x");
    let account = plane.wait_for_account("new", "default");
    assert!(version_of(&plane.secret("new", "registry").unwrap()) < version_of(&account));
    assert_eq!(pull_secrets(&account), ["registry"]);

    plane.patch(
        &path("infra"),
        yaml("{data: {user: null}, stringData: {password: rotated, more: x}}"),
    );
    wait_for_copy(&plane, "new");
    assert_eq!(wait_for_copy(&plane, "a")["metadata"]["uid"], copy["metadata"]["uid"]);
    plane.patch(&path("a"), yaml("{data: {more: null}, stringData: {password: theirs, extra: x}}"));
    wait_for_copy(&plane, "a");
    plane.delete(&path("a"));
    wait_for_copy(&plane, "a");
    plane.patch(&path("a"), json!({"immutable": true}));
    plane.patch(&path("infra"), yaml("{stringData: {password: again}}"));
    assert_eq!(wait_for_copy(&plane, "a")["immutable"], Value::Null);

    plane.delete(&path("infra"));
    let status =
        plane.wait_for_status(|status| condition(status, "SourceMissing")["status"] == "True");
    assert_mentions(
        &condition(&status, "SourceMissing").to_string(),
        &["infra/registry does not exist"],
    );
    let kept = plane.secret("a", "registry");
    plane.create_namespace("late", "pull: x");
    plane.wait_for_pull_secrets("late", "default", &["registry"]);
    controller.settle(&plane);
    assert_eq!(
        (plane.secret("a", "registry"), plane.secret("infra", "registry")),
        (kept.clone(), None)
    );
    assert_eq!(
        (
            controller.metric(&["sakeeper_missing_secret_sources"]),
            controller.metric(&["sakeeper_namespaces_failing"])
        ),
        (1.0, 0.0)
    );
    assert_eq!(controller.lines_with(&["does not exist"]).len(), 1);
    assert_eq!(
        plane.list("/api/v1/events?fieldSelector=source=sakeeper,type=Warning"),
        [] as [Value; 0]
    );
    let flags = "--policy-name test --allow-secret infra/registry";
    assert_eq!(
        plane.files.run(&format!("plan -o json {flags}")).json()["notes"].as_array().unwrap().len(),
        1
    );
    plane
        .files
        .run(&format!("explain late {flags}"))
        .says(&["a copy of infra/registry", "SourceMissing"]);

    let token = "type: kubernetes.io/service-account-token, stringData: {token: t}, metadata: {annotations: {kubernetes.io/service-account.name: default}}";
    create(&plane, "infra", "registry", token);
    plane.wait_for_status(|status| {
        condition(status, "SourceMissing").to_string().contains("never copied")
    });
    controller.settle(&plane);
    assert_eq!((plane.secret("a", "registry"), plane.secret("late", "registry")), (kept, None));
    plane.delete(&path("infra"));
    create(
        &plane,
        "infra",
        "registry",
        "type: kubernetes.io/basic-auth, immutable: true, stringData: {username: u}",
    );
    for namespace in ["a", "new", "late"] {
        wait_for_copy(&plane, namespace);
    }
    plane.wait_for_status(|status| {
        condition(status, "SourceMissing")["status"] == "False"
            && status["secrets"]["registry"] == 3
    });
    controller.stop(Signal::TERM);
    let before = plane.writes().len();
    run_pod(&plane, &pod_spec(&plane), "--log-level debug").settle(&plane);
    assert_eq!(plane.writes().split_off(before), NO_WRITES);
    assert_nothing_was_forbidden(&plane);
}

/// It also pins what no document promises: an apply with `resourceVersion: "1"` only ever creates.
#[test]
fn someone_elses_secret_is_never_touched_even_if_it_appears_just_before_our_write() {
    let plane = plane();
    let theirs = create(&plane, "a", "registry", "stringData: {theirs: x}");
    let (proxy, api, (made, raced)) =
        (Proxy::tls(&plane.server), plane.api.clone(), mpsc::channel());
    proxy.rule(move |request| {
        if request.method == "PATCH"
            && request.uri.path() == path("raced")
            && api.secret("raced", "registry").is_none()
        {
            made.send(create(&api, "raced", "registry", "stringData: {other: x}")).unwrap();
        }
        Action::Forward
    });
    let controller = start_behind(&plane, &proxy);
    plane.create_namespace("raced", "pull: x");
    let status = plane.wait_for_status(|status| status["failing"] == 2);
    assert_mentions(
        &status["failures"].to_string(),
        &["SecretConflict", "Secret registry was not created by sakeeper"],
    );
    assert!(plane.writes().contains(&"patch secrets raced/registry 409".to_owned()));
    plane.wait_for_pull_secrets("raced", "default", &["registry"]);

    // The source was once a copy, and still has that record.
    let record = r#"{"v":1,"object":"infra/registry","created":true,"source":"old/registry"}"#;
    let source =
        plane.patch(&path("infra"), json!({"metadata": {"annotations": {OWNERSHIP: record}}}));
    plane.set_policy("prune: true");
    plane.wait_for_status(|status| status["failing"] == 0);
    controller.settle(&plane);
    let now = ["a", "raced", "infra"].map(|namespace| plane.secret(namespace, "registry").unwrap());
    assert_eq!(now, [theirs, raced.recv().unwrap(), source]);
}

#[test]
fn a_copy_that_fails_or_hangs_holds_no_account_back_and_no_data_is_ever_shown() {
    let plane = plane();
    let encoded = BASE64_STANDARD.encode(PASSWORD);
    let quoting = "{metadata: {name: quoting}, spec: {matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]},
        validations: [{expression: \"request.namespace != 'denied'\", messageExpression: \"'not ' + object.data.password\"}]}}";
    let admission = "/apis/admissionregistration.k8s.io/v1/validatingadmission";
    plane.create(&format!("{admission}policies"), yaml(quoting));
    plane.create(
        &format!("{admission}policybindings"),
        yaml("{metadata: {name: quoting}, spec: {policyName: quoting, validationActions: [Deny]}}"),
    );
    plane.create_namespace("denied", "");
    wait_until("it quotes the data", || {
        let probe = json!({"metadata": {"name": "probe"}, "data": {"password": encoded}});
        plane.call(Method::POST, &format!("{}?dryRun=All", secrets("denied")), Some(&probe)).1["message"].to_string().contains(&encoded)
    });
    let (proxy, echo) = (Proxy::tls(&plane.server), format!("cannot parse {PASSWORD}"));
    proxy.rule(move |request| match request.uri.path() {
        hung if hung == path("hung") => Action::Hang,
        echoed if echoed == path("echoed") => Action::Answer(400, Vec::new(), echo.clone().into()),
        _ => Action::Forward,
    });
    let controller = start_behind(&plane, &proxy);
    plane.label("denied", "pull: x");
    for namespace in ["hung", "echoed"] {
        plane.create_namespace(namespace, "pull: x");
    }
    for namespace in ["denied", "hung", "echoed"] {
        plane.wait_for_pull_secrets(namespace, "default", &["registry"]);
    }
    assert_eq!(controller.lines_with(&["was silent"]), [""; 0], "the account waited out the copy");
    let status = plane.wait_for_status(|status| status["failing"].as_u64() >= Some(2));
    assert_mentions(
        &status["failures"].to_string(),
        &["ValidatingAdmissionPolicy 'quoting'", "answered 400"],
    );
    let events = wait_for("there is an Event", || {
        Some(plane.list(&format!("{NAMESPACES}/denied/events"))).filter(|all| !all.is_empty())
    });
    let copy = wait_for_copy(&plane, "a");
    let mut shown = vec![
        status.to_string(),
        json!(events).to_string(),
        copy["metadata"].to_string(),
        controller.page("/metrics").1,
    ];
    shown.extend(controller.lines_with(&[]));
    controller.stop(Signal::KILL);

    plane.patch(&path("a"), yaml("{stringData: {password: tampered-with, extra: x}}"));
    for command in ["plan", "plan -o json", "explain a", "run --once --dry-run"] {
        let outcome = plane.files.run(&format!(
            "{command} --policy-name test --allow-secret infra/registry --log-level debug"
        ));
        shown.extend([outcome.stdout, outcome.stderr]);
    }
    let shown = shown.join("\n");
    assert_mentions(
        &shown,
        &[
            "~ Secret registry in a\n    - data[extra]: \"(hidden)\"\n    ~ data[password]: \"(hidden)\" -> \"(hidden)\"\n+",
        ],
    );
    for text in [PASSWORD, &encoded, "tampered-with"] {
        let hash = sakeeper_engine::model::text::short_hash(text.as_bytes(), 8);
        assert!(!shown.contains(text) && !shown.contains(&hash), "{text} in:\n{shown}");
    }
}

#[test]
fn with_listed_namespaces_the_source_may_be_outside_them() {
    let plane = plane();
    plane.create_namespace("b", "pull: x");
    let _controller = start(&plane, &format!("{GRANT}, namespaces: [a]"));
    wait_for_copy(&plane, "a");
    plane.patch(&path("infra"), yaml("{stringData: {user: next}}"));
    wait_for_copy(&plane, "a");
    assert_nothing_was_forbidden(&plane);
    assert_eq!(plane.secret("b", "registry"), None);
    for beyond in ["b, verb: get", "infra, verb: patch", "infra, verb: delete"] {
        assert!(
            !may(&plane, &format!("resource: secrets, name: registry, namespace: {beyond}")),
            "{beyond}"
        );
    }
}

#[test]
fn eval_shows_copies_and_a_refusal_names_the_flag() {
    let files = Workspace::new();
    files.policy("settings: {rules: [{secrets: [{from: infra/registry}, {from: 'infra/${namespace.name}-key', name: key}]}]}");
    files.write("in.yaml", "{kind: Namespace, metadata: {name: a}}");
    let eval = |flags: &str| files.run(&format!("eval --policy . -f in.yaml -o json {flags}"));
    assert_eq!(
        eval("").json()[0]["secrets"],
        yaml("[{name: key, from: infra/a-key}, {name: registry, from: infra/registry}]")
    );
    let some = eval("--allow-secret infra/registry --allow-secret infra/a-key")
        .says(&["--allow-secret infra/a-key=key to permit it"]);
    assert_eq!(some.json()[0]["secrets"], yaml("[{name: registry, from: infra/registry}]"));
    for slip in ["registry", "infra/*", "infra/registry="] {
        eval(&format!("--allow-secret {slip}")).exits(2).says(&["NAMESPACE/NAME=COPY"]);
    }
}
