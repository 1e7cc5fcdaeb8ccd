//! The test files of `sakeeper policy test`.

use super::{ShownAccount, ShownBinding, ShownCopy, ShownObject, yaml};
use crate::model::names::check_namespace_name;
use crate::model::{Existing, Meta, Namespace, StringMap, parse_time};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Test cases for a sakeeper policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestFile {
    /// The time for the cases that give none, such as 2027-01-04T09:30:00Z. Absent: nothing has expired.
    #[schemars(with = "Option<String>")]
    pub now: Option<Timestamp>,
    pub cases: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// Needed unless the case expects its settings to be refused.
    pub namespace: Option<CaseNamespace>,
    /// Accounts that others created in the namespace.
    #[serde(default)]
    pub existing: Vec<Existing>,
    /// Replaces the file's `now`.
    #[schemars(with = "Option<String>")]
    pub now: Option<Timestamp>,
    /// Replaces the policy document's settings.
    pub settings: Option<Map<String, Value>>,
    /// `sakeeper policy test --update` records it.
    pub expect: Option<Expectation>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseNamespace {
    pub name: String,
    #[serde(default)]
    labels: StringMap,
    #[serde(default)]
    annotations: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_scope: Option<bool>,
    /// The exact set, in any order, with exactly these fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accounts: Option<Vec<ShownAccount>>,
    /// The exact set, in any order. An account's own `roleBindings` are not among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bindings: Option<Vec<ShownBinding>>,
    /// The exact set, in any order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<ShownCopy>>,
    /// The exact set of copies of ConfigMaps, in any order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_maps: Option<Vec<ShownCopy>>,
    /// The exact set, in any order, with exactly these fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<ShownObject>>,
    /// A part of the text of each problem. Absent: there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problems: Option<Vec<String>>,
    /// A part of the message with which the policy refuses the settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_error: Option<String>,
}

impl CaseNamespace {
    pub fn to_namespace(&self) -> Namespace {
        Namespace::new(Meta::named(&self.name), self.labels.clone(), self.annotations.clone())
    }
}

/// The cases of all the documents in a file.
pub fn parse(bytes: &[u8]) -> Result<Vec<Case>, String> {
    let mut cases = Vec::new();
    for document in yaml::documents(bytes)? {
        check_time(&document["now"], "now")?;
        if let Some(unchecked) = document["cases"].as_array() {
            for (index, case) in unchecked.iter().enumerate() {
                check_case(case, &format!("cases[{index}]"))?;
            }
        }
        let file: TestFile = yaml::typed(&document, "")?;
        for mut case in file.cases {
            case.now = case.now.or(file.now);
            cases.push(case);
        }
    }
    if cases.is_empty() {
        return Err("it has no cases; add one under `cases:`".to_owned());
    }
    Ok(cases)
}

/// Refuses what the types would let through. `at` is where the case is in its document.
fn check_case(case: &Value, at: &str) -> Result<(), String> {
    yaml::refuse_empty_keys(&case["expect"], &format!("{at}.expect"))?;
    check_time(&case["now"], &format!("{at}.now"))?;
    if let Some(name) = case["namespace"]["name"].as_str() {
        check_namespace_name(name).map_err(|why| format!("{at}.namespace.name: {why}"))?;
    }
    if case.get("settings").is_some_and(Value::is_null) {
        return Err(format!("{at}.settings has no value; write {{}} or remove it"));
    }
    Ok(())
}

/// For a message that shows how to write one.
fn check_time(value: &Value, at: &str) -> Result<(), String> {
    if let Some(text) = value.as_str() {
        parse_time(text).map_err(|why| format!("{at}: {why}"))?;
    }
    Ok(())
}
