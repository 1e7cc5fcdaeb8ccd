//! Takes the rules out of the ClusterPolicies, and says why any of them cannot run.

use crate::json::is_blank;
use crate::rule::Rule;
use crate::settings::Settings;
use serde_json::Value;
use std::fmt;

/// These tune admission and reports, and change nothing that a rule wants.
const IGNORED_IN_SPEC: [&str; 11] = [
    "background",
    "emitWarning",
    "failurePolicy",
    "generateExisting",
    "generateExistingOnPolicyUpdate",
    "mutateExistingOnPolicyUpdate",
    "schemaValidation",
    "useServerSideApply",
    "validationFailureAction",
    "validationFailureActionOverrides",
    "webhookTimeoutSeconds",
];

/// Something that cannot run, and why.
pub enum Refusal {
    /// A document that has no list of rules.
    Document { name: String, cause: String },
    /// One rule, named as `POLICY/RULE`.
    Rule { name: String, cause: String },
}

impl Refusal {
    pub fn title(&self) -> String {
        match self {
            Self::Document { name, .. } => format!("document {name}"),
            Self::Rule { name, .. } => format!("rule {name}"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} cannot run: ", self.title())?;
        match self {
            Self::Document { cause, .. } => write!(f, "{cause}; take it out"),
            Self::Rule { cause, .. } => {
                write!(f, "{cause}; change it, or list it in ignoreRules (--ignore-rule)")
            }
        }
    }
}

pub fn read_all(settings: &Settings) -> (Vec<Rule>, Vec<Refusal>) {
    let mut rules = Vec::new();
    let mut refusals = Vec::new();
    for (index, policy) in settings.policies.iter().enumerate() {
        let policy_name = name_or_position(&policy["metadata"]["name"], "policies", index);
        let Some(written_rules) = policy["spec"]["rules"].as_array() else {
            let cause = match check_policy(policy) {
                Err(cause) => cause,
                Ok(()) => "it has no spec.rules".to_owned(),
            };
            refusals.push(Refusal::Document { name: policy_name, cause });
            continue;
        };
        for (index, written) in written_rules.iter().enumerate() {
            let rule_name = name_or_position(&written["name"], "rules", index);
            let full_name = format!("{policy_name}/{rule_name}");
            let ignored = &settings.ignore_rules;
            if ignored.contains(&rule_name) || ignored.contains(&full_name) {
                continue;
            }
            match read_rule(policy, written) {
                Ok(rule) => rules.push(Rule { name: full_name, ..rule }),
                Err(cause) => refusals.push(Refusal::Rule { name: full_name, cause }),
            }
        }
    }
    (rules, refusals)
}

/// What has no name goes by its place in its list, such as `rules[2]`.
fn name_or_position(name: &Value, list: &str, index: usize) -> String {
    match name.as_str() {
        Some(name) => name.to_owned(),
        None => format!("{list}[{index}]"),
    }
}

/// A fault in the policy refuses each of its rules, so that `ignoreRules` can leave them out.
fn read_rule(policy: &Value, written: &Value) -> Result<Rule, String> {
    check_policy(policy)?;
    Rule::read(written.clone(), &policy["spec"])
}

fn check_policy(policy: &Value) -> Result<(), String> {
    if policy["kind"] != "ClusterPolicy" || policy["apiVersion"] != "kyverno.io/v1" {
        let kind = policy["kind"].as_str().unwrap_or("(missing)");
        let version = policy["apiVersion"].as_str().unwrap_or("(missing)");
        return Err(format!(
            "the document is a {kind} of {version}, and only a ClusterPolicy of kyverno.io/v1 runs"
        ));
    }
    let Some(spec) = policy["spec"].as_object() else { return Ok(()) };
    for (key, value) in spec {
        if !is_supported_in_spec(key, value) {
            return Err(format!("spec.{key}: {value} is not supported"));
        }
    }
    Ok(())
}

fn is_supported_in_spec(key: &str, value: &Value) -> bool {
    match key {
        "rules" => true,
        "admission" => *value != false,
        "applyRules" => *value == "All",
        "webhookConfiguration" => is_blank(&value["matchConditions"]),
        other => IGNORED_IN_SPEC.contains(&other),
    }
}
