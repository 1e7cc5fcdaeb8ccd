//! Where in a registry a signature is found, and what is reported if the search fails.

use crate::registry::oras;
use crate::signatures::Cosign;
use base64::prelude::*;
use sakeeper_engine::model::text::digest;
use sakeeper_tests::guests::Wat;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::tools::http;
use sakeeper_tests::{Outcome, Workspace};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const INCOMPLETE: &str = "the search for its signatures is incomplete";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A module in a registry, which sakeeper reaches through `front`.
struct Pushed {
    files: Workspace,
    registry: Registry,
    front: Proxy,
    /// By digest, and not through `front`.
    reference: String,
    /// `sha256-HEX`.
    tag: String,
}

impl Pushed {
    fn start() -> Self {
        let files = Workspace::new();
        let registry = Registry::start(&files);
        let host = &registry.address;
        files.write("m.wasm", Wat::default().component());
        let push =
            format!("policy push m.wasm oci://{host}/policy:v1 --plain-http-registry {host}");
        let reference = files.run(&push).exits(0).stdout.trim().to_owned();
        let tag = reference.split_once('@').unwrap().1.replace(':', "-");
        let front = Proxy::plain(&registry.url());
        Self { files, registry, front, reference, tag }
    }

    fn command(&self, key: &str) -> std::process::Command {
        let host = &self.front.address;
        let flags = format!("--plain-http-registry {host} --module-key {key}.pub");
        self.files.command(&format!("policy inspect oci://{host}/policy:v1 {flags}"))
    }

    fn inspect(&self, key: &str) -> Outcome {
        Outcome::of(&mut self.command(key), b"")
    }

    fn manifest(&self, tag: &str) -> Value {
        oras(&self.files, &format!("manifest fetch {}/policy:{tag}", self.registry.address)).json()
    }

    /// Stores a manifest, and returns its descriptor.
    fn put(&self, tag: &str, manifest: &Value) -> Value {
        let body = manifest.to_string();
        let url = format!("{}/v2/policy/manifests/{tag}", self.registry.url());
        let put = http().put(url).header("content-type", MANIFEST).body(body.clone());
        put.send().unwrap().error_for_status().unwrap();
        json!({"mediaType": MANIFEST, "digest": digest(body.as_bytes()), "size": body.len()})
    }

    /// Signs with the key `a` as cosign 3 does, and returns the descriptor of the bundle's manifest.
    fn sign(&self) -> Value {
        Cosign::new(&self.files).sign("a", &self.reference);
        self.manifest(&self.tag)["manifests"][0].clone()
    }

    /// Hides the tags, and has the referrers API answer by the number of the page, from 0.
    fn serve_referrers(&self, answer: impl Fn(usize) -> Action + Send + 'static) {
        self.front.rule(move |request| {
            let path = request.uri.path();
            if path.contains("/referrers/") {
                return answer(request.uri.query().map_or(0, |page| page.parse().unwrap()));
            }
            if path.contains("/manifests/sha256-") { Action::status(404) } else { Action::Forward }
        });
    }

    fn fail(&self, part: &str, answer: impl Fn() -> Action + Send + 'static) {
        let part = part.to_owned();
        self.front.rule(move |request| {
            if request.uri.path().contains(&part) { answer() } else { Action::Forward }
        });
    }
}

fn page(referrers: &[Value], next: Option<String>) -> Action {
    let link = next.map(|next| ("link", format!(r#"<{next}>; rel="next""#)));
    let index = json!({"schemaVersion": 2, "manifests": referrers});
    Action::Answer(200, Vec::from_iter(link), index.to_string().into())
}

/// A referrer that the registry does not have.
fn deleted(number: usize, artifact_type: &str) -> Value {
    json!({"digest": digest(&number.to_be_bytes()), "size": 1, "artifactType": artifact_type})
}

#[test]
fn a_failure_in_one_place_is_reported_only_if_nothing_verifies() {
    let pushed = Pushed::start();
    let cosign = Cosign::new(&pushed.files);
    pushed.fail("/referrers/", || Action::status(429));
    pushed.inspect("a").refuses(&["cannot get", INCOMPLETE, "429"]);
    pushed.fail("/referrers/", || Action::Answer(200, vec![], b"<html>".into()));
    pushed.inspect("a").refuses(&["no signature"]);

    cosign.sign_as_before("a", &pushed.reference);
    let failures: [fn() -> Action; 5] = [
        || Action::status(500),
        || Action::Refuse,
        || Action::Answer(307, vec![("location", "?again".into())], vec![]),
        || Action::Answer(200, vec![], br#"{"manifests": ["#.into()),
        || Action::Answer(200, vec![], vec![b' '; 5 << 20]),
    ];
    for failure in failures {
        pushed.fail("/referrers/", failure);
        pushed.inspect("a").exits(0);
        pushed.inspect("b").refuses(&[INCOMPLETE]);
    }

    cosign.sign("b", &pushed.reference);
    pushed.inspect("b").exits(0);
    pushed.fail(".sig", || Action::status(503));
    pushed.inspect("b").exits(0);
    pushed.inspect("a").refuses(&[INCOMPLETE, "503"]);
}

#[test]
fn every_page_of_referrers_is_read_whatever_type_the_registry_gives() {
    let pushed = Pushed::start();
    let signature = pushed.sign();
    let wrong = json!("application/vnd.oci.image.config.v1+json");
    for artifact_type in [Value::Null, json!(""), wrong] {
        let mut signature = signature.clone();
        signature["artifactType"] = artifact_type;
        pushed.serve_referrers(move |number| match number {
            0 => page(&[], Some("?1".into())),
            20 => page(&[signature.clone()], None),
            _ => page(&[deleted(number, "text/spdx")], Some(format!("?{}", number + 1))),
        });
        pushed.inspect("a").exits(0);
    }
    pushed.inspect("b").refuses(&["another key"]);

    let listed = [signature];
    let first_page = listed.clone();
    pushed.serve_referrers(move |number| match number {
        0 => page(&first_page, Some("?1".into())),
        _ => Action::status(404),
    });
    pushed.inspect("a").exits(0);
    pushed.inspect("b").refuses(&[INCOMPLETE]);
    pushed.serve_referrers(move |_| page(&listed, Some("?1".into())));
    pushed.inspect("b").refuses(&["another key"]);
    pushed.serve_referrers(|number| page(&[], Some(format!("?{}", number + 1))));
    pushed.inspect("a").refuses(&[INCOMPLETE, "more than 1000 pages"]);
}

#[test]
fn broken_oversized_and_many_referrers_hide_no_signature() {
    let pushed = Pushed::start();
    let signature = pushed.sign();
    let bundle = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let failing = deleted(0, bundle);
    let huge = json!({"digest": digest(b"huge"), "size": 1 << 30});
    let layer = json!({"mediaType": bundle, "digest": digest(b"gone"), "size": 4});
    let without_blob = pushed.put("broken", &json!({"layers": [layer]}));
    let broken = [failing.clone(), huge, without_blob, json!({"size": "x"}), json!(null)];
    let mut referrers = broken.to_vec();
    referrers.push(signature);
    referrers.extend(broken);
    referrers.extend((1..200).map(|number| deleted(number, bundle)));
    referrers.extend((200..1200).map(|number| deleted(number, "text/spdx")));
    pushed.front.rule(move |request| match request.uri.path() {
        path if path.contains("/referrers/") => page(&referrers, None),
        path if path.contains("/manifests/sha256-") => Action::status(404),
        path if path.ends_with(failing["digest"].as_str().unwrap()) => Action::status(500),
        _ => Action::Forward,
    });
    pushed.inspect("a").exits(0);
    pushed.inspect("b").refuses(&[INCOMPLETE, "more than 1000 referrers"]);
}

#[test]
fn a_signature_of_cosign_2_is_found_among_many_layers_and_as_a_referrer() {
    let pushed = Pushed::start();
    Cosign::new(&pushed.files).sign_as_before("a", &pushed.reference);
    let tag = format!("{}.sig", pushed.tag);
    let mut manifest = pushed.manifest(&tag);
    let good = manifest["layers"][0].clone();
    let mut bad = good.clone();
    bad["annotations"]["dev.cosignproject.cosign/signature"] = json!("AAAA");
    for position in [0, 150, 299] {
        let mut layers = vec![bad.clone(); 300];
        layers[position] = good.clone();
        manifest["layers"] = layers.into();
        pushed.put(&tag, &manifest);
        pushed.inspect("a").exits(0);
    }

    let mut referrer = pushed.put(&tag, &manifest);
    referrer["artifactType"] = json!("application/vnd.dev.cosign.artifact.sig.v1+json");
    pushed.serve_referrers(move |_| page(&[referrer.clone()], None));
    pushed.inspect("a").exits(0);
}

#[test]
fn a_next_page_on_another_host_gets_no_credentials() {
    let pushed = Pushed::start();
    let listed = [pushed.sign()];
    let basic = BASE64_STANDARD.encode("user:secret");
    let config = json!({"auths": {&pushed.front.address: {"auth": basic}}});
    pushed.files.write(".docker/config.json", config.to_string());
    let other = Proxy::plain(&pushed.registry.url());
    let next = format!("http://{}/next", other.address);
    let challenge = || Action::Answer(401, vec![("www-authenticate", "Basic".into())], vec![]);
    pushed.front.rule(move |request| match request.uri.path() {
        _ if !request.headers.contains_key("authorization") => challenge(),
        path if path.contains("/referrers/") => page(&[], Some(next.clone())),
        path if path.contains("/manifests/sha256-") => Action::status(404),
        _ => Action::Forward,
    });
    let had_credentials = Arc::new(Mutex::new(Vec::new()));
    let noted = had_credentials.clone();
    other.rule(move |request| {
        let mut noted = noted.lock().unwrap();
        noted.push(request.headers.contains_key("authorization"));
        if noted.len() == 1 { page(&listed, None) } else { challenge() }
    });
    pushed.inspect("a").exits(0);
    pushed.inspect("a").refuses(&[INCOMPLETE, "denied"]);
    assert_eq!(*had_credentials.lock().unwrap(), [false, false]);
}

#[test]
fn cosign_repository_is_searched_if_it_is_allowed() {
    let pushed = Pushed::start();
    let host = &pushed.registry.address;
    let repository = format!("{host}/signatures");
    let cosign = Cosign::new(&pushed.files).with_repository(&repository);
    cosign.sign("a", &pushed.reference);
    cosign.sign_as_before("b", &pushed.reference);
    pushed.inspect("a").refuses(&["no signature"]);
    let inspect = |key: &str, flags: &[&str]| {
        let mut command = pushed.command(key);
        command.args(["--plain-http-registry", host]).args(flags);
        Outcome::of(command.env("COSIGN_REPOSITORY", &repository), b"")
    };
    inspect("a", &[]).exits(0);
    inspect("b", &[]).exits(0);
    inspect("a", &["--allow-registry", &pushed.front.address]).refuses(&["not allowed", host]);
}
