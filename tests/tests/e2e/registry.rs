//! Modules in an OCI registry.

use base64::prelude::*;
use sakeeper::model::text::digest;
use sakeeper_tests::guests::{Wat, puppet};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace};
use serde_json::json;
use std::sync::{Arc, Mutex};

fn oras(files: &Workspace, arguments: &str) -> Outcome {
    let mut command = tool("oras");
    Outcome::of(
        command.args(arguments.split(' ')).arg("--plain-http").current_dir(files.dir()),
        b"",
    )
    .exits(0)
}

#[test]
fn a_tag_is_resolved_once_per_spec_change_and_an_outage_changes_nothing() {
    let plane = Plane::start();
    let files = &plane.files;
    let registry = Registry::start(files);
    let front = Proxy::plain(&registry.url());
    let (tag, plain) = (
        format!("oci://{}/p:v1", front.address),
        format!("--plain-http-registry {}", front.address),
    );
    let pinned = files.run(&format!("policy push {} {tag} {plain}", puppet())).exits(0).stdout;
    let wanting =
        |name: &str| format!("module: '{tag}', settings: {{accounts: [{{name: {name}}}]}}");
    plane.install_crd();
    plane.set_policy(&wanting("one"));
    let flags = format!("--policy-name test {plain}");
    let controller = files.start(&flags);
    assert_eq!(plane.wait_for_verdict("Accepted")["accepted"]["spec"]["module"], pinned.trim());

    let moved = Wat::default().component();
    files.write("moved.wasm", &moved);
    files.run(&format!("policy push moved.wasm {tag} {plain}")).exits(0);
    controller.stop(Signal::TERM);
    let _controller = files.start(&flags);
    front.cut();
    plane.set_policy(&wanting("two"));
    plane.wait_for_verdict("FetchFailed");
    plane.create_namespace("during", "");
    plane.wait_for_account("during", "one");

    front.heal();
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], digest(&moved));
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
