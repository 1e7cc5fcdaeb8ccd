//! The wasm policy against the API server's own selector code.

use fastrand::Rng;
use reqwest::Method;
use sakeeper_engine::model::{Meta, Namespace, StringMap};
use sakeeper_sandbox::{BUILTIN, Limits, Module, PolicyError, Runtime};
use sakeeper_tests::Plane;
use sakeeper_tests::api::{NAMESPACES, name_of};
use serde_json::{Value, json};
use std::sync::Arc;

const KEYS: [&str; 6] = ["a", "b", "n", "in", "notin", "example.com/K_1.x"];
const VALUES: [&str; 8] = ["x", "y", "", "in", "5", "007", "10", "9223372036854775808"];
const ODD: [&str; 24] = [
    ",", ",,", "(", ")", "!", "=", "==", "!=", ">", "<", " ", "\t", "\n", "-1", "+5", "*", "In",
    "é", "/", "a/", "-a", "A.com/a", "a/b/c", "\u{a0}",
];

fn pick<'a>(rng: &mut Rng, from: &[&'a str]) -> &'a str {
    from[rng.usize(..from.len())]
}

fn word(rng: &mut Rng, from: &[&str]) -> String {
    match rng.u8(..40) {
        0 => "w".repeat(rng.usize(63..=64)),
        1 => format!("{}/w", "d".repeat(rng.usize(253..=254))),
        _ => pick(rng, from).to_owned(),
    }
}

fn selector_text(rng: &mut Rng) -> String {
    let mut tokens: Vec<String> = Vec::new();
    for index in 0..rng.usize(1..=2) {
        tokens.extend((index > 0).then(|| ",".into()));
        let key = word(rng, &KEYS);
        match rng.u8(..6) {
            0 => tokens.extend(rng.bool().then(|| "!".into()).into_iter().chain([key])),
            1 | 2 => {
                tokens.extend([key, pick(rng, &[" in ", " notin "]).into(), "(".into()]);
                let values: Vec<String> =
                    (0..rng.usize(..5)).map(|_| word(rng, &VALUES[..4])).collect();
                tokens.extend([values.join(pick(rng, &[",", " , "])), ")".into()]);
            }
            _ => tokens.extend([
                key,
                pick(rng, &["=", "==", "!=", ">", "<"]).into(),
                word(rng, &VALUES),
            ]),
        }
    }
    match rng.u8(..6) {
        0 => tokens.insert(rng.usize(..=tokens.len()), pick(rng, &ODD).into()),
        1 => drop(tokens.remove(rng.usize(..tokens.len()))),
        _ => {}
    }
    tokens.join(pick(rng, &["", "", " "]))
}

fn builtin() -> Arc<Module> {
    Runtime::new(Limits::DEFAULT, None).unwrap().compile(BUILTIN).unwrap()
}

/// The names in scope, or `None` if the selector is refused.
fn ours(module: &Arc<Module>, selector: &Value, namespaces: &[Namespace]) -> Option<Vec<String>> {
    let guest = match module.with_settings(&json!({"scope": {"selector": selector}})) {
        Err(PolicyError::SettingsRefused(_)) => return None,
        other => other.unwrap(),
    };
    let matching =
        namespaces.iter().filter(|ns| guest.evaluate(None, ns, &[]).0.unwrap().in_scope());
    Some(matching.map(|namespace| namespace.meta.name.clone()).collect())
}

fn theirs(plane: &Plane, selector: &str) -> Option<Vec<String>> {
    let encoded: String = selector.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let (code, list) =
        plane.call(Method::GET, &format!("{NAMESPACES}?labelSelector={encoded}"), None);
    assert!(code == 200 || code == 400, "{list}");
    (code == 200).then(|| list["items"].as_array().unwrap().iter().map(name_of).collect())
}

fn labelled_namespaces(plane: &Plane, rng: &mut Rng) -> Vec<Namespace> {
    for index in 0..12 {
        let keys: Vec<&str> = KEYS.into_iter().filter(|_| rng.bool()).collect();
        let labels = keys.iter().map(|key| format!("'{key}': '{}'", pick(rng, &VALUES)));
        plane.create_namespace(&format!("n{index}"), &labels.collect::<Vec<_>>().join(", "));
    }
    let read = |object: &Value| {
        let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap();
        Namespace::new(Meta::named(name_of(object)), labels, StringMap::default())
    };
    plane.list(NAMESPACES).iter().map(read).collect()
}

#[test]
fn three_thousand_selector_strings_get_the_api_servers_answer() {
    let (plane, module, mut rng) = (Plane::start(), builtin(), Rng::with_seed(1));
    let namespaces = labelled_namespaces(&plane, &mut rng);
    let (mut invalid, mut selective) = (0, 0);
    for _ in 0..3000 {
        let selector = selector_text(&mut rng);
        let expected = theirs(&plane, &selector);
        assert_eq!(ours(&module, &json!(selector), &namespaces), expected, "{selector:?}");
        invalid += usize::from(expected.is_none());
        selective +=
            usize::from(expected.is_some_and(|names| (1..namespaces.len()).contains(&names.len())));
    }
    assert!(invalid > 500 && selective > 500, "{invalid} invalid, {selective} selective");
}

#[test]
fn structured_selectors_are_valid_and_match_as_the_api_server_says() {
    let (plane, module, mut rng) = (Plane::start(), builtin(), Rng::with_seed(2));
    let namespaces = labelled_namespaces(&plane, &mut rng);
    let mut valid = 0;
    for _ in 0..400 {
        let (key, label, value) =
            (word(&mut rng, &KEYS), word(&mut rng, &KEYS), word(&mut rng, &VALUES));
        let operator = pick(&mut rng, &["In", "NotIn", "Exists", "DoesNotExist", "Gt"]);
        let values: Vec<String> = (0..rng.usize(..3)).map(|_| word(&mut rng, &VALUES)).collect();
        let mut text = match operator {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        };
        let mut selector =
            json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        if rng.bool() {
            selector["matchLabels"] = json!({&label: value});
            text += &format!(",{label}={value}");
        }
        // A NetworkPolicy holds a structured selector, which the server validates.
        let probe = json!({"metadata": {"name": "p"}, "spec": {"podSelector": selector}});
        let path = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies?dryRun=All";
        let accepted = plane.call(Method::POST, path, Some(&probe)).0 == 201;
        let expected = accepted.then(|| theirs(&plane, &text).unwrap());
        assert_eq!(ours(&module, &selector, &namespaces), expected, "{selector}");
        valid += usize::from(accepted);
    }
    assert!((100..300).contains(&valid), "{valid} valid");
    assert_eq!(ours(&module, &json!({}), &namespaces), theirs(&plane, ""));
}
