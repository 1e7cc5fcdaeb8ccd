//! Loads rules that are written as the inside of a YAML map, and runs them in one namespace.

use crate::policy::Kyverno;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::*;
use serde_json::{Value, json};

pub const ON_NAMESPACE: &str = "match: {any: [{resources: {kinds: [Namespace]}}]}";
pub const ON_ACCOUNT: &str = "match: {resources: {kinds: [v1/ServiceAccount]}}";
pub const OWN_NAMESPACE: &str = "namespace: '{{request.object.metadata.name}}'";

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The policy is named p, and its rules r0, r1 and so on.
pub fn cluster_policy(rules: &[&str]) -> Value {
    let mut named_rules = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        named_rules.push(yaml(&format!("{{name: r{index}, {rule}}}")));
    }
    json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "p", "creationTimestamp": null},
        "spec": {"rules": named_rules},
    })
}

pub fn load(rules: &[&str]) -> Result<Kyverno, String> {
    load_settings(&json!({"policies": [cluster_policy(rules)]}))
}

/// The report that `policy import` gets.
pub fn import(documents: &[Value]) -> Value {
    import_ignoring(documents, &[])
}

pub fn import_ignoring(documents: &[Value], rules: &[&str]) -> Value {
    let question =
        json!({"policies": documents, "ignoreRules": rules, "import": {"skipsExisting": false}});
    let configured: Kyverno = sakeeper_guest::configure(&question.to_string()).unwrap();
    serde_json::from_slice(&configured.prepare(String::new()).unwrap()).unwrap()
}

pub fn load_settings(settings: &Value) -> Result<Kyverno, String> {
    let configured: Kyverno = sakeeper_guest::configure(&settings.to_string())?;
    let prepared = configured.prepare(String::new())?;
    Kyverno::restore(&prepared)
}

pub fn namespace() -> Namespace {
    Namespace::new("web-prod")
        .with_label("team", "Web")
        .with_label("blank", "")
        .with_annotation("a.io/apps", "shop,cart")
}

pub fn decide(rules: &[&str]) -> Decision {
    run(&load(rules).unwrap())
}

/// Runs the policy in [`namespace`], which has the accounts `app` and `default`. As from the host,
/// the policy gets only the inputs that it asks for.
pub fn run(policy: &Kyverno) -> Decision {
    let inputs = policy.inputs();

    let mut app = ExistingAccount::new("app");
    app.labels.insert("tier".into(), "own".into());
    retain_keys(&mut app.labels, &inputs.account_labels);
    if inputs.account_fields {
        app.automount_token = Some(true);
        app.image_pull_secrets = vec!["own".into()];
    }

    let mut request = Request::new(namespace());
    retain_keys(&mut request.namespace.labels, &inputs.namespace_labels);
    retain_keys(&mut request.namespace.annotations, &inputs.namespace_annotations);
    request.existing = vec![app, ExistingAccount::new("default")];
    policy.evaluate(&request)
}

fn retain_keys(map: &mut StringMap, keys: &Keys) {
    if let Some(keys) = keys {
        map.retain(|key, _| keys.contains(key));
    }
}

/// The accounts that the rules want, without their reasons. There must be no problem.
pub fn accounts(rules: &[&str]) -> Vec<Account> {
    let decision = decide(rules);
    assert_eq!(decision.problems, []);
    decision.accounts.into_iter().map(|account| account.because("")).collect()
}

/// The `generate` of a rule that makes one account.
pub fn generate_account(name: &str) -> String {
    format!("generate: {{kind: ServiceAccount, name: \"{name}\", {OWN_NAMESPACE}}}")
}
