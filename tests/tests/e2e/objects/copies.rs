//! Copies of ConfigMaps, and the options of a copy of either kind.

use super::*;
use crate::packaging::assert_nothing_was_forbidden;
use crate::revocation::condition;
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::assert_mentions;

const SECRETS: Resource = Resource { api: "/api/v1", plural: "secrets", kind: "Secret" };

/// A source's own label and annotation, among those by which tools claim it.
const CLAIMED: &str = "metadata: {
    labels: {use: source, own: x, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: infra},
    annotations: {about: trust, meta.helm.sh/release-name: infra, argocd.argoproj.io/tracking-id: infra,
      kubectl.kubernetes.io/last-applied-configuration: '{}'}}";

fn spec(copies: &str) -> String {
    format!("settings: {{rules: [{{match: {{selector: team}}, {copies}}}]}}")
}

/// Without sakeeper's own.
fn labels_and_annotations(copy: &Value) -> Value {
    let mut all = json!({});
    for (field, ours) in [("labels", "sakeeper.dev/created"), ("annotations", OWNERSHIP)] {
        let mut entries = copy["metadata"][field].as_object().unwrap().clone();
        entries.remove(ours);
        all[field] = entries.into();
    }
    all
}

#[test]
fn a_config_maps_copies_follow_their_source_and_stay_while_it_is_missing() {
    let plane = Plane::start();
    plane.create_namespace("infra", "team: x");
    plane.create_namespace("a", "team: x");
    let data = "data: {ca.crt: one, note: n1}, binaryData: {ca.der: AAE=}";
    let source = CONFIG_MAPS.create(&plane, "infra/ca", &format!("{data}, {CLAIMED}"));
    let copies = "configMaps: [{from: infra/ca}, {from: infra/ca, name: seed, ifNotPresent: true},
        {from: infra/ca, name: trust, keys: [ca.crt], copyMetadata: true, labels: {use: ca}, annotations: {by: us}}]";
    let grants = "allowedConfigMaps: [infra/ca, infra/ca=trust, infra/ca=seed]";
    let controller = start(&plane, grants, &spec(copies));

    let whole = CONFIG_MAPS.get(&plane, "a/ca").unwrap();
    assert_eq!((&whole["data"], &whole["binaryData"]), (&source["data"], &source["binaryData"]));
    assert_eq!(labels_and_annotations(&whole), yaml("{labels: {}, annotations: {}}"));
    let part = CONFIG_MAPS.get(&plane, "a/trust").unwrap();
    assert_eq!((&part["data"], &part["binaryData"]), (&json!({"ca.crt": "one"}), &Value::Null));
    let expected = yaml("{labels: {use: ca, own: x}, annotations: {about: trust, by: us}}");
    assert_eq!(labels_and_annotations(&part), expected);
    assert_eq!(CONFIG_MAPS.get(&plane, "infra/ca"), Some(source));

    let written = writes_after(&plane, &controller, || {
        CONFIG_MAPS.patch(&plane, "infra/ca", "data: {note: null}");
    });
    assert_eq!(written, ["patch configmaps a/ca 200"]);
    assert_eq!(CONFIG_MAPS.get(&plane, "a/ca").unwrap()["data"], json!({"ca.crt": "one"}));
    CONFIG_MAPS.patch(&plane, "infra/ca", "data: {ca.crt: two}, metadata: {labels: {own: null}}");
    let is_current = |copy: &Value| copy["data"] == json!({"ca.crt": "two"});
    let part = CONFIG_MAPS.wait_for(&plane, "a/trust", is_current);
    assert_eq!(labels_and_annotations(&part)["labels"], json!({"use": "ca"}));

    // Making a copy immutable does not keep it from being repaired.
    CONFIG_MAPS.patch(&plane, "a/trust", "data: {ca.crt: forged, more: x}, immutable: true");
    CONFIG_MAPS.wait_for(&plane, "a/trust", is_current);
    settle(&plane, &controller);
    assert_eq!(CONFIG_MAPS.get(&plane, "a/seed").unwrap()["data"]["ca.crt"], "one");

    let written = writes_after(&plane, &controller, || {
        plane.delete(&CONFIG_MAPS.path("infra/ca"));
        settle(&plane, &controller);
        plane.create_namespace("b", "team: x");
    });
    assert_eq!(written, NO_WRITES);
    let status =
        plane.wait_for_status(|status| condition(status, "SourceMissing")["status"] == "True");
    let message = condition(&status, "SourceMissing")["message"].as_str().unwrap();
    assert_mentions(message, &["ConfigMap infra/ca does not exist"]);
    assert_eq!(status["failing"], 0);
    CONFIG_MAPS.create(&plane, "infra/ca", "data: {ca.crt: two}");
    CONFIG_MAPS.wait_for(&plane, "b/trust", is_current);
    settle(&plane, &controller);

    let written = writes_after(&plane, &controller, || plane.label("a", "team: null"));
    assert_eq!(written, ["delete configmaps a/ca 200", "delete configmaps a/trust 200"]);
    assert_nothing_was_forbidden(&plane);
}

#[test]
fn a_certificate_travels_without_its_private_key() {
    const PRIVATE_KEY: &str = "cHJpdmF0ZSBrZXkgb2YgaW5mcmE=";
    let plane = Plane::start();
    plane.create_namespace("infra", "");
    plane.create_namespace("a", "team: x");
    let data = format!("data: {{ca.crt: b25l, tls.crt: Y3J0, tls.key: '{PRIVATE_KEY}'}}");
    let claimed = CLAIMED.replace("about:", &format!("backup: 'key={PRIVATE_KEY}', about:"));
    SECRETS.create(&plane, "infra/tls", &format!("type: kubernetes.io/tls, {data}, {claimed}"));
    let with =
        |options: &str| spec(&format!("secrets: [{{from: infra/tls, name: trust, {options}}}]"));
    let only_the_ca =
        with("keys: [ca.crt], copyMetadata: true, labels: {use: ca}, annotations: {by: us}");
    let controller = start(&plane, "allowedSecrets: [infra/tls=trust]", &only_the_ca);

    let copy = plane.secret("a", "trust").unwrap();
    assert_eq!((&copy["type"], &copy["data"]), (&json!("Opaque"), &json!({"ca.crt": "b25l"})));
    let expected = yaml("{labels: {use: ca, own: x}, annotations: {about: trust, by: us}}");
    assert_eq!(labels_and_annotations(&copy), expected);
    assert!(!copy.to_string().contains(PRIVATE_KEY) && !controller.log().contains(PRIVATE_KEY));

    let after_changing = |data: &str| {
        plane.writes_after(&controller, || drop(SECRETS.patch(&plane, "infra/tls", data)))
    };
    assert_eq!(after_changing("data: {tls.crt: bmV3}"), NO_WRITES);
    assert_eq!(after_changing("data: {ca.crt: dHdv}"), ["patch secrets a/trust 200"]);
    SECRETS.patch(
        &plane,
        "a/trust",
        "data: {more: eA==}, metadata: {labels: {use: null, mine: x}}",
    );
    let copy =
        SECRETS.wait_for(&plane, "a/trust", |copy| copy["data"] == json!({"ca.crt": "dHdv"}));
    assert_eq!(labels_and_annotations(&copy)["labels"], yaml("{use: ca, own: x, mine: x}"));

    assert_eq!(after_changing("data: {ca.crt: null}"), NO_WRITES);
    plane.wait_for_status(|status| {
        condition(status, "SourceMissing").to_string().contains("has no key ca.crt")
    });

    // With the keys that its type needs, it has that type.
    plane.set_policy(&with("keys: [tls.crt, tls.key]"));
    let copy = SECRETS.wait_for(&plane, "a/trust", |copy| copy["type"] == "kubernetes.io/tls");
    assert_eq!(copy["data"], json!({"tls.crt": "bmV3", "tls.key": PRIVATE_KEY}));
    assert_eq!(labels_and_annotations(&copy), yaml("{labels: {}, annotations: {}}"));

    // A key that is no longer listed is revoked, even if there is nothing to copy in its place.
    plane.set_policy(&only_the_ca);
    SECRETS.wait_until_gone(&plane, "a/trust");
}
