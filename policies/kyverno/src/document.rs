//! From ClusterPolicies to rules. A key that is not known here refuses its rule.

use crate::conditions::Conditions;
use crate::generate::Generate;
use crate::matching::{Kind, Match};
use crate::mutate::Mutate;
use crate::reads::Reads;
use crate::scope::Context;
use crate::{Outcome, Settings};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// They tune admission and reports, and change nothing that a rule wants.
const INERT_IN_SPEC: [&str; 11] = [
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
const INERT_IN_RULE: [&str; 2] = ["reportProperties", "skipBackgroundRequests"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// `POLICY/RULE`, once it is read.
    pub name: String,
    #[serde(rename = "match")]
    pub filter: Match,
    pub exclude: Option<Match>,
    #[serde(default)]
    pub context: Context,
    #[serde(default)]
    pub preconditions: Conditions,
    pub generate: Option<Generate>,
    pub mutate: Option<Mutate>,
}

pub struct Refusal {
    pub title: String,
    cause: String,
    is_rule: bool,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fix = if self.is_rule {
            "change it, or list it in ignoreRules (--ignore-rule)"
        } else {
            "take it out"
        };
        write!(f, "{} cannot run: {}; {fix}", self.title, self.cause)
    }
}

pub fn read_all(settings: &Settings) -> (Vec<Rule>, Vec<Refusal>) {
    let (mut rules, mut refusals) = (Vec::new(), Vec::new());
    for (index, policy) in settings.policies.iter().enumerate() {
        let name =
            policy["metadata"]["name"].as_str().map_or(format!("policies[{index}]"), str::to_owned);
        let Some(written) = policy["spec"]["rules"].as_array() else {
            let cause = check_policy(policy).err().unwrap_or("it has no spec.rules".to_owned());
            refusals.push(Refusal { title: format!("document {name}"), cause, is_rule: false });
            continue;
        };
        for (index, rule) in written.iter().enumerate() {
            let own_name = rule["name"].as_str().map_or(format!("rules[{index}]"), str::to_owned);
            let title = format!("{name}/{own_name}");
            if settings.ignore_rules.iter().any(|it| *it == own_name || *it == title) {
                continue;
            }
            match check_policy(policy).and_then(|()| Rule::read(rule.clone(), &policy["spec"])) {
                Ok(rule) => rules.push(Rule { name: title, ..rule }),
                Err(cause) => {
                    refusals.push(Refusal { title: format!("rule {title}"), cause, is_rule: true })
                }
            }
        }
    }
    (rules, refusals)
}

fn check_policy(policy: &Value) -> Outcome<()> {
    if policy["kind"] != "ClusterPolicy" || policy["apiVersion"] != "kyverno.io/v1" {
        let [kind, version] =
            ["kind", "apiVersion"].map(|key| policy[key].as_str().unwrap_or("(missing)"));
        return Err(format!(
            "the document is a {kind} of {version}, and only a ClusterPolicy of kyverno.io/v1 runs"
        ));
    }
    let is_inert = |(key, value): &(&String, &Value)| match key.as_str() {
        "rules" => true,
        "admission" => **value != false,
        "applyRules" => **value == "All",
        "webhookConfiguration" => is_blank(&value["matchConditions"]),
        key => INERT_IN_SPEC.contains(&key),
    };
    match policy["spec"].as_object().into_iter().flatten().find(|entry| !is_inert(entry)) {
        Some((key, value)) => Err(format!("spec.{key}: {value} is not supported")),
        None => Ok(()),
    }
}

/// Kyverno stores the parts that a rule does not use as empty ones.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

fn drop_blank(value: Option<&mut Value>, inert: &[&str]) {
    if let Some(Value::Object(fields)) = value {
        // An empty selector selects, and a null in a patch removes.
        let may_be_blank = |key: &str| ["exclude", "patchStrategicMerge"].contains(&key);
        fields.retain(|key, value| {
            !inert.contains(&key.as_str())
                && !value.is_null()
                && (may_be_blank(key) || !is_blank(value))
        });
    }
}

pub fn typed<T: DeserializeOwned>(value: &Value) -> Outcome<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, why) = (error.path(), error.inner().to_string());
        match why.strip_prefix("unknown field") {
            Some(_) => format!("{path} is not supported"),
            None if path.iter().len() == 0 => why,
            None => format!("{path}: {why}"),
        }
    })
}

impl Rule {
    fn read(mut written: Value, spec: &Value) -> Outcome<Self> {
        if written
            .get("mutate")
            .is_some_and(|it| is_blank(it) && it.get("patchStrategicMerge").is_some())
        {
            return Err(
                "mutate.patchStrategicMerge adds nothing, and removing is not supported".into()
            );
        }
        drop_blank(Some(&mut written), &INERT_IN_RULE);
        drop_blank(written.get_mut("generate"), &["orphanDownstreamOnPolicyDelete"]);
        drop_blank(written.get_mut("mutate"), &["mutateExistingOnPolicyUpdate"]);
        if let Some(other) =
            ["validate", "verifyImages"].iter().find(|key| written.get(key).is_some())
        {
            return Err(format!("{other} is not supported"));
        }
        let mut rule: Self = typed(&written)?;
        if let Some(generate) = &mut rule.generate {
            let older = spec["generateExisting"]
                .as_bool()
                .or(spec["generateExistingOnPolicyUpdate"].as_bool());
            generate.generate_existing = generate.generate_existing.or(older);
        }
        rule.mutate.iter_mut().try_for_each(Mutate::convert_json_patch)?;
        rule.check(&mut Reads::default())?;
        Ok(rule)
    }

    /// Refuses what would be wrong in any namespace, and notes what the rule reads.
    pub fn check(&self, reads: &mut Reads) -> Outcome<()> {
        let trigger = self.filter.kind()?;
        reads.begin_rule(trigger);
        self.filter.check("match", reads)?;
        self.exclude.iter().try_for_each(|exclude| exclude.check("exclude", reads))?;
        self.context.check(reads)?;
        self.preconditions.check(reads)?;
        match (&self.generate, &self.mutate) {
            (Some(generate), None) if trigger == Kind::Namespace => generate.check(self, reads),
            (Some(_), None) => {
                Err("generate is supported only on a Namespace, not on a ServiceAccount".into())
            }
            (None, Some(mutate)) => mutate.check(self, reads),
            _ => Err("it needs either generate or mutate".into()),
        }
    }
}
