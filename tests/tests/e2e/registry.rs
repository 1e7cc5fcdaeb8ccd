//! Modules in an OCI registry.

use base64::prelude::*;
use sakeeper_engine::model::text::digest;
use sakeeper_tests::guests::{Wat, puppet};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy, body_of};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace, wait_until};
use serde_json::json;
use std::sync::{Arc, Mutex};

pub fn oras(files: &Workspace, arguments: &str) -> Outcome {
    let mut command = tool("oras");
    Outcome::of(
        command.args(arguments.split(' ')).arg("--plain-http").current_dir(files.dir()),
        b"",
    )
    .exits(0)
}

#[test]
fn a_tag_is_resolved_again_only_when_the_module_changes_or_the_user_asks() {
    let plane = Plane::start();
    let files = &plane.files;
    let registry = Registry::start(files);
    let front = Proxy::plain(&registry.url());
    let (repository, plain) =
        (format!("oci://{}/p", front.address), format!("--plain-http-registry {}", front.address));
    let push = |file: &str, tag: &str| {
        files.run(&format!("policy push {file} {repository}:{tag} {plain}")).exits(0).stdout
    };
    let pinned = push(puppet(), "v1");
    let spec = |tag: &str, more: &str| {
        format!(
            "module: '{repository}:{tag}', prune: true, settings: {{accounts: [{{name: one}}]}}, {more}"
        )
    };
    plane.install_crd();
    plane.set_policy(&spec("v1", ""));
    let flags = format!("--policy-name test {plain}");
    let controller = files.start(&flags);
    let accepted = plane.wait_for_verdict("Accepted");
    assert_eq!(accepted["accepted"]["spec"]["module"], pinned.trim());
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");

    // Under this module no namespace is in scope, so every account would go.
    let moved = Wat::default().component();
    files.write("moved.wasm", &moved);
    push("moved.wasm", "v1");
    push("moved.wasm", "v2");
    plane.set_policy(&spec("v1", "maxRemovals: 60"));
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], accepted["activeDigest"]);
    controller.stop(Signal::TERM);
    plane.set_policy(&spec("v1", "maxRemovals: 70"));
    files.policy(&spec("v1", "maxRemovals: 80"));
    files.run(&format!("plan {flags}")).exits(0).says(&["No changes"]);
    files.run(&format!("plan --policy . --all-policies {plain}")).exits(0).says(&["No changes"]);
    assert!(
        !files.run(&format!("explain default {flags}")).exits(0).stdout.contains("out of scope")
    );
    files.run(&format!("run --once {flags}")).exits(0);
    let _controller = files.start(&flags);
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], accepted["activeDigest"]);
    assert_eq!(plane.account_names("default"), ["one"]);

    front.cut();
    plane.set_policy(&spec("v2", ""));
    plane.wait_for_verdict("FetchFailed");
    plane.create_namespace("during", "");
    plane.wait_for_account("during", "one");
    front.heal();
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], digest(&moved));
    push(puppet(), "v2");
    plane.set_policy(&spec("v2", "refresh: now"));
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], accepted["activeDigest"]);
}

#[test]
fn an_edit_of_a_file_keeps_its_tags_digest_until_sighup() {
    let plane = Plane::start();
    let (files, registry) = (&plane.files, Registry::start(&plane.files));
    let (tag, plain) = (
        format!("oci://{}/p:v1", registry.address),
        format!("--plain-http-registry {}", registry.address),
    );
    files.run(&format!("policy push {} {tag} {plain}", puppet())).exits(0);
    let want = |name: &str| {
        files.policy(&format!(
            "module: '{tag}', prune: true, settings: {{accounts: [{{name: {name}}}]}}"
        ))
    };
    want("one");
    let controller = files.start(&format!("--policy policy.yaml {plain}"));
    files.write("moved.wasm", Wat::default().component());
    files.run(&format!("policy push moved.wasm {tag} {plain}")).exits(0);
    for name in ["two", "three"] {
        want(name);
        plane.wait_for_account("default", name);
    }
    controller.signal(Signal::HUP);
    wait_until("the moved tag serves", || plane.account_names("default").is_empty());
}

#[test]
fn artifacts_are_exchanged_with_oras_in_the_cncf_layout() {
    let files = Workspace::new();
    let registry = Registry::start(&files);
    let (host, module) = (&registry.address, Wat::default().component());
    let plain = format!("--plain-http-registry {host}");
    files.write("m.wasm", &module);
    files
        .run(&format!("policy push m.wasm oci://{host}/ours:v1"))
        .refuses(&["--plain-http-registry"]);
    files.run(&format!("policy push m.wasm oci://{host}/ours:v1 {plain}")).exits(0);
    let manifest = oras(&files, &format!("manifest fetch {host}/ours:v1")).json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    oras(&files, &format!("pull {host}/ours:v1"));
    assert_eq!(std::fs::read(files.path("policy.wasm")).unwrap(), module);

    files.write("config.json", "{}");
    oras(
        &files,
        &format!(
            "push {host}/theirs:v1 --config config.json:application/vnd.wasm.config.v0+json m.wasm:application/wasm"
        ),
    );
    oras(&files, &format!("push {host}/other:v1 m.wasm"));
    let eval = |name: &str, flags: &str| {
        files.policy(&format!("module: 'oci://{host}/{name}:v1'"));
        Outcome::of(
            &mut files.command(&format!("eval --policy . {plain} {flags}")),
            b"{kind: Namespace, metadata: {name: a}}",
        )
    };
    eval("theirs", "").exits(0).says(&["a: out of scope"]);
    eval("theirs", "--max-module-size 100").refuses(&["--max-module-size"]);
    oras(&files, &format!("push {host}/bare:v1 m.wasm:application/wasm"));
    eval("bare", "").exits(0);
    let index = format!("index append --tag {host}/bare:index --manifest {host}/bare:v1");
    Outcome::of(tool("crane").args(index.split(' ')).env("HOME", files.dir()), b"").exits(0);
    files.run(&format!("policy inspect oci://{host}/bare:index {plain}")).refuses(&["image index"]);
    eval("other", "").refuses(&["not a wasm artifact"]);
    eval("absent", "").refuses(&["no such repository"]);
}

#[test]
fn tls_tokens_and_redirects_work_and_a_lying_registry_is_caught() {
    let files = Workspace::new();
    let registry = Registry::start(&files);
    let [front, tokens, storage] = [(); 3].map(|()| Proxy::tls(&registry.url()));
    files.write(
        "ca.pem",
        [&front, &tokens, &storage].map(|proxy| proxy.certificate.as_str()).concat(),
    );
    let basic = BASE64_STANDARD.encode("user:secret");
    files.write(
        ".docker/config.json",
        json!({"auths": {&front.address: {"auth": basic}}}).to_string(),
    );
    tokens.rule(move |request| match request.headers.get("authorization") {
        Some(given) if *given == format!("Basic {basic}") => {
            Action::Answer(200, vec![], br#"{"token": "T"}"#.into())
        }
        _ => Action::status(401),
    });
    let at_storage = Arc::new(Mutex::new(Vec::new()));
    let seen = at_storage.clone();
    storage.rule(move |request| {
        seen.lock().unwrap().push(request.headers.contains_key("authorization"));
        Action::Forward
    });
    let (realm, elsewhere) = (
        format!(r#"Bearer realm="https://{}/token",service="s""#, tokens.address),
        storage.address.clone(),
    );
    front.rule(move |request| match request.headers.get("authorization") {
        Some(given)
            if given == "Bearer T"
                && request.method == "GET"
                && request.uri.path().contains("/blobs/") =>
        {
            Action::Answer(
                307,
                vec![("location", format!("https://{elsewhere}{}", request.uri))],
                vec![],
            )
        }
        Some(given) if given == "Bearer T" => Action::Forward,
        _ => Action::Answer(401, vec![("www-authenticate", realm.clone())], vec![]),
    });

    let module = Wat::default().component();
    files.write("m.wasm", &module);
    let tag = format!("oci://{}/p:v1", front.address);
    let pinned =
        files.run(&format!("policy push m.wasm {tag} --registry-ca-file ca.pem")).exits(0).stdout;
    let eval = |reference: &str, flags: &str| {
        files.policy(&format!("module: '{}'", reference.trim()));
        Outcome::of(
            &mut files.command(&format!("eval --policy . {flags}")),
            b"{kind: Namespace, metadata: {name: a}}",
        )
    };
    let trusting = "--registry-ca-file ca.pem";
    eval(&pinned, trusting).exits(0);
    assert_eq!(*at_storage.lock().unwrap(), [false]);
    eval(&tag, "").refuses(&["certificate", "--registry-ca-file"]);
    files.write("nobody.json", "{}");
    eval(&tag, &format!("{trusting} --registry-config nobody.json")).refuses(&["denied access"]);

    let layer = json!({"mediaType": "application/wasm", "digest": digest(&module), "size": module.len(),
        "urls": [format!("https://{}/trap", storage.address)]});
    let config = json!({"mediaType": "application/vnd.wasm.config.v0+json", "digest": digest(b""), "size": 0});
    let manifest = json!({"config": config, "layers": [layer]}).to_string().into_bytes();
    let serve = |manifest: &[u8], code: u16, location: String, blob: Vec<u8>| {
        let manifest = manifest.to_vec();
        front.rule(move |request| match request.uri.path().contains("/manifests/") {
            true => Action::Answer(200, vec![], manifest.clone()),
            false => Action::Answer(code, vec![("location", location.clone())], blob.clone()),
        });
    };
    serve(&manifest, 200, String::new(), vec![0; module.len()]);
    eval(&tag, trusting).refuses(&["digest", &digest(&module)]);
    eval(&pinned, trusting).refuses(&["digest", &digest(&manifest)]);
    serve(&manifest, 200, String::new(), vec![0; 1 << 20]);
    eval(&tag, trusting).refuses(&["sent more than"]);
    serve(&manifest, 404, String::new(), vec![]);
    eval(&tag, trusting).refuses(&["no such"]);
    assert_eq!(at_storage.lock().unwrap().len(), 1, "a descriptor's urls were followed");
    serve(&manifest, 307, format!("{}/v2/p/blobs/{}", registry.url(), digest(&module)), vec![]);
    eval(&tag, trusting).refuses(&["scheme"]);
    serve(&vec![b' '; 2 << 20], 200, String::new(), vec![]);
    eval(&tag, trusting).refuses(&["sent more than"]);
    front.rule(|_| Action::Hang);
    eval(&tag, &format!("{trusting} --registry-timeout 200ms")).refuses(&["timed out"]);
}

/// A registry with a module in it, behind a proxy, and a way to fetch that through the proxy.
fn fronted(files: &Workspace) -> (Registry, Proxy, impl Fn(&str) -> Outcome) {
    let registry = Registry::start(files);
    let (host, front) = (&registry.address, Proxy::plain(&registry.url()));
    files.write("m.wasm", Wat::default().component());
    files
        .run(&format!("policy push m.wasm oci://{host}/p:v1 --plain-http-registry {host}"))
        .exits(0);
    let command = format!("policy inspect oci://{0}/p:v1 --plain-http-registry {0}", front.address);
    let inspect = move |flags: &str| {
        Outcome::of(files.command(&format!("{command} {flags}")).env("PATH", files.dir()), b"")
    };
    (registry, front, inspect)
}

fn demanding(authorization: String, challenge: String) -> impl Fn(&http::request::Parts) -> Action {
    move |request| match request.headers.get("authorization") {
        Some(given) if *given == authorization => Action::Forward,
        _ => Action::Answer(401, vec![("www-authenticate", challenge.clone())], vec![]),
    }
}

fn redirect(to: String) -> Action {
    Action::Answer(307, vec![("location", to)], vec![])
}

#[test]
fn credentials_stay_with_the_registry_however_often_it_redirects() {
    let files = Workspace::new();
    let (registry, front, inspect) = fronted(&files);
    let basic = BASE64_STANDARD.encode("user:secret");
    files.write(
        ".docker/config.json",
        json!({"auths": {&front.address: {"auth": basic}}}).to_string(),
    );
    let (storage, seen) = (Proxy::plain(&registry.url()), Arc::new(Mutex::new(Vec::new())));
    let (noted, elsewhere) = (seen.clone(), storage.address.clone());
    storage.rule(move |request| {
        noted.lock().unwrap().push(request.headers.contains_key("authorization"));
        match request.uri.path().strip_prefix("/first") {
            Some(path) => redirect(path.into()),
            None => Action::Forward,
        }
    });
    let guard = demanding(format!("Basic {basic}"), "Basic realm=\"r\"".into());
    front.rule(move |request| match guard(request) {
        Action::Forward if request.uri.path().contains("/blobs/") => {
            redirect(format!("http://{elsewhere}/first{}", request.uri))
        }
        action => action,
    });
    inspect("").exits(0);
    assert_eq!(*seen.lock().unwrap(), [false, false]);
    storage.rule(|request| redirect(request.uri.to_string()));
    inspect("").refuses(&["redirects without end"]);
}

#[test]
fn basic_auth_identity_tokens_and_helpers_work_and_a_failing_helper_is_named() {
    use std::os::unix::fs::PermissionsExt;
    let files = Workspace::on_disk();
    let (registry, front, inspect) = fronted(&files);
    let configure =
        |config: serde_json::Value| files.write(".docker/config.json", config.to_string());
    let helper = |script: &str| {
        let path =
            files.write("docker-credential-test", format!("#!/bin/sh\nread -r host\n{script}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
        configure(json!({"credHelpers": {&front.address: "test"}}));
    };
    helper("echo 'the session has expired' >&2; exit 1");
    inspect("").exits(0).says(&["WARN", "the session has expired"]);

    front.rule(demanding(
        format!("Basic {}", BASE64_STANDARD.encode("user:a:b")),
        "Basic realm=\"r\"".into(),
    ));
    inspect("").refuses(&["docker-credential-test", "the session has expired"]);
    helper("echo 'credentials not found in native keychain'; exit 1");
    inspect("").refuses(&["denied access"]);
    helper(r#"echo '{"Username": "user", "Secret": "a:b"}'"#);
    inspect("").exits(0);
    configure(json!({"credsStore": "absent"}));
    inspect("").refuses(&["helper", "PATH"]);
    configure(json!({"auths": {&front.address: {"username": "user", "password": "a:b"}}}));
    inspect("").exits(0);
    configure(json!({"auths": {&front.address: {"username": "user", "password": "wrong"}}}));
    inspect("").refuses(&["denied access"]);

    let [tokens, other] = [(); 2].map(|()| Proxy::plain(&registry.url()));
    let issue = |request: &http::request::Parts| match body_of(request)
        .contains("grant_type=refresh_token&refresh_token=R&")
    {
        true => Action::Answer(200, vec![], br#"{"access_token": "T"}"#.into()),
        false => Action::status(401),
    };
    tokens.rule(issue);
    front.rule(demanding(
        "Bearer T".into(),
        format!(r#"Bearer realm="http://{}/t",service="s""#, tokens.address),
    ));
    configure(json!({"auths": {&front.address: {"identitytoken": "R"}}}));
    inspect("").exits(0);
    helper(r#"echo '{"Username": "<token>", "Secret": "R"}'"#);
    inspect("").exits(0);
    other.rule(issue);
    let elsewhere = format!("http://{}/t", other.address);
    tokens.rule(move |_| redirect(elsewhere.clone()));
    inspect("").refuses(&["307"]);
}

#[test]
fn a_registry_that_is_not_allowed_is_never_called() {
    let files = Workspace::new();
    let (registry, front, inspect) = fronted(&files);
    let calls = Arc::new(Mutex::new(0));
    let counted = calls.clone();
    front.rule(move |_| {
        *counted.lock().unwrap() += 1;
        Action::Forward
    });
    let (other, own) = (
        format!("--allow-registry {}", registry.address),
        format!("--allow-registry {}", front.address),
    );
    inspect(&other).refuses(&[&own]);
    inspect("--allow-registry https://127.0.0.1/").exits(2).says(&["the host alone"]);
    assert_eq!(*calls.lock().unwrap(), 0);
    inspect(&format!("{other} {own}")).exits(0);
}
