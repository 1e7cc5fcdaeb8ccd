//! Takes the rules out of Kyverno's documents, and says why any of them cannot run.

use crate::cel;
use crate::json::is_blank;
use crate::rule::Rule;
use serde_json::Value;
use std::fmt;

const VERSIONS: [&str; 2] = ["kyverno.io/v1", "kyverno.io/v2beta1"];

/// These become a rule's options, or else only tune admission and reports.
const KNOWN_IN_SPEC: [&str; 11] = [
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
    /// One rule, named as `POLICY/RULE`, or a policy in CEL.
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

#[derive(Default)]
pub struct Documents {
    pub rules: Vec<Rule>,
    pub refusals: Vec<Refusal>,
    /// The rules that `ignoreRules` leaves out, as `POLICY/RULE`, or `KIND/NAME` for a policy in CEL.
    pub ignored: Vec<String>,
}

pub fn read_all(policies: &[Value], ignore_rules: &[String]) -> Documents {
    let mut documents = Documents::default();
    for (index, policy) in policies.iter().enumerate() {
        let policy_name = name_or_position(&policy["metadata"]["name"], "policies", index);
        if is_in_cel(policy) {
            // Policies of different kinds may share a name.
            let kind = policy["kind"].as_str().unwrap_or_default();
            if !documents.ignore(format!("{kind}/{policy_name}"), ignore_rules) {
                documents.add(policy_name, cel::document::read(policy));
            }
        } else if let Some(written_rules) = policy["spec"]["rules"].as_array() {
            for (index, written) in written_rules.iter().enumerate() {
                let rule_name = name_or_position(&written["name"], "rules", index);
                let name = format!("{policy_name}/{rule_name}");
                if !documents.ignore(name.clone(), ignore_rules) {
                    documents.add(name, read_rule(policy, written));
                }
            }
        } else {
            let cause = check_policy(policy).err().unwrap_or("it has no spec.rules".to_owned());
            documents.refusals.push(Refusal::Document { name: policy_name, cause });
        }
    }
    documents
}

impl Documents {
    /// Records the rule as ignored if an entry names it, and says whether one does.
    fn ignore(&mut self, full_name: String, ignore_rules: &[String]) -> bool {
        let is_ignored = ignore_rules.iter().any(|entry| is_named(&full_name, entry));
        if is_ignored {
            self.ignored.push(full_name);
        }
        is_ignored
    }

    fn add(&mut self, name: String, read: Result<Rule, String>) {
        match read {
            Ok(rule) => self.rules.push(Rule { name, ..rule }),
            Err(cause) => self.refusals.push(Refusal::Rule { name, cause }),
        }
    }
}

/// Whether an entry of `ignoreRules` names this rule, in full or by the part after the `/`.
pub fn is_named(full_name: &str, entry: &str) -> bool {
    full_name == entry || full_name.split_once('/').is_some_and(|(_, rule)| rule == entry)
}

/// A PolicyException is in the same group, but must not count as a rule that can be ignored:
/// without it, the policy that it limits would apply to more.
fn is_in_cel(policy: &Value) -> bool {
    let api_version = policy["apiVersion"].as_str().unwrap_or_default();
    api_version.starts_with(cel::document::GROUP) && policy["kind"] != "PolicyException"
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
    if policy["kind"] != "ClusterPolicy"
        || !VERSIONS.iter().any(|known| policy["apiVersion"] == *known)
    {
        let kind = policy["kind"].as_str().unwrap_or("(missing)");
        let version = policy["apiVersion"].as_str().unwrap_or("(missing)");
        return Err(format!(
            "the document is a {kind} of {version}, and only a ClusterPolicy of {}, a GeneratingPolicy \
             or a MutatingPolicy runs",
            VERSIONS.join(" or ")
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
        other => KNOWN_IN_SPEC.contains(&other),
    }
}
