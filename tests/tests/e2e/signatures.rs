//! Modules that the real cosign has signed.

use crate::packaging::{assert_nothing_was_forbidden, helm, install, pod_spec, run_pod};
use crate::registry::oras;
use sakeeper_engine::model::text::digest;
use sakeeper_tests::guests::{Wat, puppet_version};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace};
use serde_json::json;

/// With the keys `a` and `b`, and no service of Sigstore's.
pub struct Cosign<'a> {
    files: &'a Workspace,
    /// Empty, to keep signatures beside what they sign.
    repository: &'a str,
}

impl<'a> Cosign<'a> {
    pub fn new(files: &'a Workspace) -> Self {
        let cosign = Self { files, repository: "" };
        for key in ["a", "b"] {
            cosign.run(&format!("generate-key-pair --output-key-prefix {key}"));
        }
        cosign.run("signing-config create --out config.json");
        cosign.run("trusted-root create --out root.json");
        cosign
    }

    pub fn with_repository(self, repository: &'a str) -> Self {
        Self { repository, ..self }
    }

    fn run(&self, arguments: &str) {
        let mut command = tool("cosign");
        command.args(arguments.split(' ')).current_dir(self.files.dir());
        command.env("COSIGN_REPOSITORY", self.repository);
        Outcome::of(command.env("HOME", self.files.dir()).env("COSIGN_PASSWORD", ""), b"").exits(0);
    }

    fn with_key(&self, verb: &str, key: &str, rest: &str) {
        let rest = rest.trim().replace("oci://", "");
        self.run(&format!("{verb} --yes --key {key}.key --signing-config config.json --trusted-root root.json {rest}"));
    }

    pub fn sign(&self, key: &str, reference: &str) {
        self.with_key("sign", key, reference);
    }

    fn sign_blob(&self, key: &str, file: &str) {
        self.with_key("sign-blob", key, &format!("--bundle {file}.sigstore.json {file}"));
    }

    /// As cosign 2 does, under a `.sig` tag.
    pub fn sign_as_before(&self, key: &str, reference: &str) {
        let flags = "--tlog-upload=false --use-signing-config=false --new-bundle-format=false";
        self.run(&format!(
            "sign --yes --key {key}.key {flags} {}",
            reference.trim_start_matches("oci://")
        ));
    }
}

fn tiny(version: u8) -> Vec<u8> {
    [Wat::default().component(), vec![0, 3, 1, b'x', version]].concat()
}

#[test]
fn a_module_in_a_registry_needs_a_signature_of_its_own_digest() {
    let files = Workspace::new();
    let (cosign, registry) = (Cosign::new(&files), Registry::start(&files));
    let modern = registry.with_referrers();
    let (old, new) = (&registry.address, &modern.address);
    let plain = format!("--plain-http-registry {old} --plain-http-registry {new}");
    let push = |host: &str, version: u8| {
        files.write("m.wasm", tiny(version));
        files
            .run(&format!("policy push m.wasm oci://{host}/policy:{version} {plain}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    let inspect = |reference: &str, keys: &str| {
        let keys = String::from_iter(keys.chars().map(|key| format!(" --module-key {key}.pub")));
        files.run(&format!("policy inspect {reference} {plain}{keys}"))
    };
    let tag_of = |reference: &str| reference.split_once('@').unwrap().1.replace(':', "-");
    let tags = || oras(&files, &format!("repo tags {old}/policy")).stdout;

    let mut signed = Vec::new();
    for (host, version, suffix) in [(new, 1, None), (old, 2, Some("")), (old, 3, Some(".sig"))] {
        let module = push(host, version);
        let sign = |key| {
            if suffix == Some(".sig") {
                cosign.sign_as_before(key, &module)
            } else {
                cosign.sign(key, &module)
            }
        };
        // It is in the cache of compiled modules from here on.
        inspect(&module, "").exits(0);
        inspect(&module, "a").refuses(&["no signature", "cosign sign --key"]);
        sign("b");
        assert_eq!(tags().contains(&tag_of(&module)), suffix.is_some());
        inspect(&module, "a").refuses(&["another key"]);
        inspect(&module, "ab").exits(0).says(&["verified:  by b.pub"]);
        sign("a");
        let by_tag = format!("oci://{host}/policy:{version} -o json");
        assert!(
            inspect(&by_tag, "a").json()["verifiedBy"]
                .as_str()
                .unwrap()
                .starts_with("a.pub (sha256:")
        );
        signed.extend(suffix.map(|suffix| (module, suffix)));
    }
    for (version, (module, suffix)) in (4..).zip(signed) {
        let thief = push(old, version);
        oras(
            &files,
            &format!("tag {old}/policy:{}{suffix} {}{suffix}", tag_of(&module), tag_of(&thief)),
        );
        inspect(&thief, "a").refuses(&["different digest", module.split_once('@').unwrap().1]);
    }
    let scanned = push(old, 6);
    files.write("scan.json", r#"{"verdict": "malware"}"#);
    cosign.with_key(
        "attest",
        "a",
        &format!("--predicate scan.json --type https://example.com/scan {scanned}"),
    );
    inspect(&scanned, "a").refuses(&["attestation"]);
    let damaged = push(old, 7);
    let kind = "application/vnd.dev.sigstore.bundle.v0.3+json";
    oras(&files, &format!("attach --artifact-type {kind} {old}/policy:7 scan.json:{kind}"));
    inspect(&damaged, "a").refuses(&["damaged"]);
    cosign.sign("a", &damaged);
    inspect(&damaged, "a").exits(0);

    files.write("m.wasm", tiny(8));
    cosign.sign_blob("a", "m.wasm");
    inspect(&push(old, 8), "a").exits(0);
    inspect(&push(old, 9), "a").refuses(&["different digest"]);
    inspect("builtin", "a").exits(0);
    files.run("policy inspect builtin --module-key a.key").refuses(&[
        "--module-key a.key",
        "PRIVATE KEY",
        "cosign.pub",
    ]);
}

#[test]
fn an_unverified_file_is_not_compiled_and_the_running_policy_stays() {
    let plane = Plane::start();
    let (files, cosign) = (&plane.files, Cosign::new(&plane.files));
    files.write("m.wasm", puppet_version(0));
    files.policy("module: ./m.wasm, settings: {accounts: [{name: ci}]}");
    files.run("run --once --policy .").exits(0);
    let flags = "--policy . --module-key a.pub";
    files
        .run(&format!("run --once {flags}"))
        .refuses(&["no signature", "--bundle ./m.wasm.sigstore.json"]);
    cosign.sign_blob("a", "m.wasm");
    let controller = files.start(flags);
    let refused = |cause: &str| controller.wait_for_line(&["Unverified", cause]);

    files.write("m.wasm", puppet_version(1));
    refused("different digest");
    cosign.sign_blob("b", "m.wasm");
    refused("another key");
    files.write("m.wasm.sigstore.json", &files.read("m.wasm.sigstore.json")[..200]);
    refused("damaged");
    std::fs::remove_file(files.path("m.wasm.sigstore.json")).unwrap();
    refused("no signature");
    plane.create_namespace("during", "");
    plane.wait_for_account("during", "ci");
    assert_eq!(controller.metric(&["sakeeper_module_compilations_total"]), 1.0);
    cosign.sign_blob("a", "m.wasm");
    controller.wait_for_line(&["is active", &digest(&puppet_version(1))]);
}

#[test]
fn the_chart_takes_keys_and_push_carries_the_bundle() {
    let plane = Plane::start();
    let (files, cosign) = (&plane.files, Cosign::new(&plane.files));
    let values = |keys: &[&str]| {
        let keys = serde_json::Map::from_iter(keys.iter().map(|key| {
            let pem = files.read(&format!("{key}.pub"));
            files.write(&format!("module-keys/{key}"), &pem);
            (key.to_string(), json!(pem))
        }));
        format!(
            "policy: {{name: test, create: false}}, allowedRegistries: [registry.example.com], moduleKeys: {}",
            json!(keys)
        )
    };
    let spec = install(&plane, &values(&["a"]));
    let mounted =
        plane.kubectl("get configmap sakeeper-module-keys -n sakeeper-system -o json", "").json();
    assert_eq!(mounted["data"]["a"], files.read("a.pub"));
    assert!(spec["volumes"].to_string().contains("sakeeper-module-keys"));
    plane.set_policy("");
    let controller = run_pod(&plane, &spec, "");
    files.write("m.wasm", puppet_version(0));
    files.policy("module: ./m.wasm, settings: {accounts: [{name: ci}]}");
    files.run("policy push").exits(1).says(&["(Unverified)", "no signature"]);
    cosign.sign_blob("b", "m.wasm");
    files.run("policy push").exits(1).says(&["(Unverified)", "another key"]);
    cosign.sign_blob("a", "m.wasm");
    files.run("policy push --module-key b.pub").refuses(&["another key"]);
    files.run("policy push").exits(0);
    plane.wait_for_account("default", "ci");

    // A bundle that is added to a ConfigMap later is noticed.
    files.write("n.wasm", puppet_version(1));
    cosign.sign_blob("a", "n.wasm");
    let create = "create configmap n -n sakeeper-system --from-file=n.wasm";
    plane.kubectl(create, "").exits(0);
    plane.set_policy("module: 'configmap://sakeeper-system/n/n.wasm'");
    plane.wait_for_verdict("Unverified");
    let whole = plane.kubectl(
        &format!("{create} --from-file=n.wasm.sigstore.json --dry-run=client -o json"),
        "",
    );
    plane.kubectl("replace -f -", &whole.stdout).exits(0);
    assert_eq!(plane.wait_for_verdict("Accepted")["activeDigest"], digest(&puppet_version(1)));
    plane.set_policy("module: 'oci://127.0.0.1:1/p:v1'");
    let refusal = plane.wait_for_verdict("FetchFailed");
    assert!(
        refusal["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("--allow-registry 127.0.0.1:1")
    );
    assert_nothing_was_forbidden(&plane);
    drop(controller);

    let template = || {
        plane
            .kubectl("get deployment sakeeper -n sakeeper-system -o jsonpath={.spec.template}", "")
            .stdout
    };
    let before = template();
    files.write("a.pub", files.read("b.pub"));
    helm(&plane, "upgrade", &values(&["a"])).exits(0);
    assert_ne!(template(), before, "another key under the same name must replace the pods");
    let volume = "registry: {keepVolume: {persistentVolumeClaim: {claimName: modules}}}";
    helm(&plane, "upgrade", volume).exits(0);
    let spec = pod_spec(&plane);
    plane.create(
        "/api/v1/namespaces/sakeeper-system/pods?dryRun=All",
        json!({"metadata": {"name": "p"}, "spec": spec}),
    );
    assert!(
        spec.to_string().contains("--keep-dir=/var/lib/sakeeper")
            && spec.to_string().contains("claimName")
    );
}
