//! Gives a list of expressions to the API server and to sakeeper, many at a time.
//!
//! Each expression gives a string, and has `NS` for the namespace's metadata.

use reqwest::Method;
use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::{Api, Plane, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
/// The most that one ValidatingAdmissionPolicy may have.
const AUDIT_ANNOTATIONS_PER_POLICY: usize = 20;
const RULES_PER_RUN: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Refused(String),
    /// One for each of the namespaces. `None` is a failure.
    Values(Vec<Option<String>>),
}

/// The message for each expression that is refused, by its index.
type Refusals = BTreeMap<usize, String>;

/// The metadata of each namespace. The third lacks most keys, and the last has no annotations.
fn namespaces() -> Vec<Value> {
    let list = yaml(
        "- {name: web-prod, labels: {env: prod, frozen: 'true', count: '3', namespace: web, if: a.b-c},
            annotations: {apps: 'shop, Cart,,shop', example.com/note: 'Grüße, {a} <b> 10%'}}
- {name: db, labels: {env: '', frozen: 'no', count: '12', namespace: db},
   annotations: {apps: '1,2,30', example.com/note: '-1.5e7'}}
- {name: bare-0, labels: {}, annotations: {other: x}}
- {name: plain, labels: {}}",
    );
    let mut namespaces = list.as_array().unwrap().clone();
    for metadata in &mut namespaces {
        metadata["labels"]["kubernetes.io/metadata.name"] = metadata["name"].clone();
    }
    namespaces
}

pub fn create_namespaces(plane: &Plane) {
    for metadata in namespaces() {
        plane.create(NAMESPACES, json!({"metadata": metadata}));
    }
}

/// Both sides drop or refuse an empty value, and the API server trims one.
fn in_brackets(expression: &str, metadata: &str) -> String {
    format!("'<' + ({}) + '>'", expression.replace("NS", metadata))
}

/// `annotations` has a map for each namespace, from `eINDEX` to that expression's value.
fn verdicts(count: usize, refusals: &Refusals, annotations: &[Value]) -> Vec<Verdict> {
    let verdict = |index| {
        if let Some(message) = refusals.get(&index) {
            return Verdict::Refused(message.clone());
        }
        let key = format!("e{index}");
        let values = annotations.iter().map(|map| map[&key].as_str().map(str::to_owned));
        Verdict::Values(values.collect())
    };
    (0..count).map(verdict).collect()
}

/// The number that `text` starts with, as in `12].when`.
fn leading_index(text: &str) -> usize {
    text.split(']').next().unwrap().parse().unwrap_or_else(|_| panic!("no index in {text}"))
}

/// One dry run finds all that are refused. The others become audit annotations, whose values the
/// audit log then shows for one request in each namespace.
pub fn ask_kubernetes(plane: &Plane, expressions: &[String]) -> Vec<Verdict> {
    let expressions: Vec<String> =
        expressions.iter().map(|text| in_brackets(text, "namespaceObject.metadata")).collect();
    let refusals = refused_by_kubernetes(plane, &expressions);

    let mut annotations = Vec::new();
    for (index, expression) in expressions.iter().enumerate() {
        if !refusals.contains_key(&index) {
            annotations.push(json!({"key": format!("e{index}"), "valueExpression": expression}));
        }
    }
    let mut policy_names = Vec::new();
    for chunk in annotations.chunks(AUDIT_ANNOTATIONS_PER_POLICY - 1) {
        let mut chunk = chunk.to_vec();
        chunk.push(json!({"key": "active", "valueExpression": "'yes'"}));
        let body = admission_policy("auditAnnotations", chunk);
        let policy = plane.create(&format!("{ADMISSION}/validatingadmissionpolicies"), body);
        let name = policy["metadata"]["name"].as_str().unwrap().to_owned();
        let spec = json!({"policyName": name, "validationActions": ["Audit"]});
        let binding = json!({"metadata": {"name": name}, "spec": spec});
        plane.create(&format!("{ADMISSION}/validatingadmissionpolicybindings"), binding);
        policy_names.push(name);
    }

    let mut values = Vec::new();
    for metadata in namespaces() {
        values.push(audited_values(plane, metadata["name"].as_str().unwrap(), &policy_names));
    }
    plane.delete(&format!("{ADMISSION}/validatingadmissionpolicybindings"));
    plane.delete(&format!("{ADMISSION}/validatingadmissionpolicies"));
    verdicts(expressions.len(), &refusals, &values)
}

fn admission_policy(field: &str, list: Vec<Value>) -> Value {
    let mut policy = yaml(
        "{metadata: {generateName: cel-}, spec: {failurePolicy: Ignore, validations: [{expression: 'true'}],
          matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]}}}",
    );
    policy["spec"][field] = list.into();
    policy
}

fn refused_by_kubernetes(plane: &Plane, expressions: &[String]) -> Refusals {
    let mut validations = Vec::new();
    for expression in expressions {
        validations.push(json!({"expression": format!("{expression} != ''")}));
    }
    let path = format!("{ADMISSION}/validatingadmissionpolicies?dryRun=All");
    let policy = admission_policy("validations", validations);
    let (code, answer) = plane.call(Method::POST, &path, Some(&policy));
    assert!(code == 201 || code == 422, "{answer}");

    let mut refusals = Refusals::new();
    for cause in answer["details"]["causes"].as_array().into_iter().flatten() {
        let field = cause["field"].as_str().unwrap().trim_start_matches("spec.validations[");
        refusals.insert(leading_index(field), cause["message"].as_str().unwrap().to_owned());
    }
    refusals
}

/// Asks again until all the policies are in force.
fn audited_values(plane: &Plane, namespace: &str, policy_names: &[String]) -> Value {
    // The administrator's requests are not audited.
    let audited_user = Api::new(plane.server.clone(), "sakeeper");
    let path = format!("{NAMESPACES}/{namespace}/serviceaccounts?dryRun=All");
    let mut values = json!({});
    wait_until("every admission policy is in force", || {
        let request = audited_user.request(Method::POST, &path);
        let response = request.json(&json!({"metadata": {"name": "a"}})).send().unwrap();
        assert_eq!(response.status(), 201);
        let id = response.headers()["audit-id"].to_str().unwrap();
        let event = sakeeper_tests::wait_for("the request is in the audit log", || {
            plane.audit().into_iter().find(|event| event["auditID"] == id)
        });
        let annotations = &event["annotations"];
        for (key, value) in annotations.as_object().unwrap() {
            if let Some((policy, key)) = key.split_once('/')
                && policy_names.iter().any(|name| name == policy)
            {
                values[key] = value.clone();
            }
        }
        policy_names.iter().all(|name| annotations[format!("{name}/active")] == "yes")
    });
    values
}

/// Each expression becomes a rule that puts its value on an account.
pub fn ask_sakeeper(plane: &Plane, expressions: &[String]) -> Vec<Verdict> {
    let mut items = Vec::new();
    for metadata in namespaces() {
        items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    plane.files.write("namespaces.json", list.to_string());

    let mut refusals = Refusals::new();
    let mut values = vec![json!({}); items.len()];
    let indexes: Vec<usize> = (0..expressions.len()).collect();
    for chunk in indexes.chunks(RULES_PER_RUN) {
        for report in evaluate_accepted(plane, expressions, chunk.to_vec(), &mut refusals) {
            assert_eq!(report["error"], Value::Null);
            let is_reported = |item: &Value| item["metadata"]["name"] == report["namespace"];
            let place = items.iter().position(is_reported).unwrap();
            for account in report["accounts"].as_array().unwrap() {
                let name = account["name"].as_str().unwrap();
                values[place][name] = account["annotations"]["value"].clone();
            }
        }
    }
    verdicts(expressions.len(), &refusals, &values)
}

/// A refusal names several rules. Those are taken out until the rest load.
fn evaluate_accepted(
    plane: &Plane,
    expressions: &[String],
    mut indexes: Vec<usize>,
    refusals: &mut Refusals,
) -> Vec<Value> {
    loop {
        let mut rules = Vec::new();
        for &index in &indexes {
            let value = format!("${{{}}}", in_brackets(&expressions[index], "namespace"));
            let account = json!({"name": format!("e{index}"), "annotations": {"value": value}});
            rules.push(json!({"accounts": [account]}));
        }
        plane.files.policy(&format!("settings: {}", json!({"rules": rules})));
        let outcome = plane.files.run("eval --policy policy.yaml -f namespaces.json -o json");
        if outcome.code == Some(0) {
            return outcome.json().as_array().unwrap().clone();
        }
        assert!(outcome.stderr.contains("settings.rules["), "{}", outcome.stderr);
        for refusal in outcome.stderr.split("settings.rules[").skip(1) {
            refusals.insert(indexes[leading_index(refusal)], refusal.to_owned());
        }
        indexes.retain(|index| !refusals.contains_key(index));
    }
}
