//! One rule of a ClusterPolicy. A key that is not known here refuses the rule.

use crate::cel_preconditions::CelPreconditions;
use crate::conditions::Conditions;
use crate::context::Context;
use crate::generate::Generate;
use crate::json::{self, is_blank};
use crate::kind::Kind;
use crate::matching::{Clause, Match};
use crate::mutate::Mutate;
use crate::reads::Reads;
use crate::trigger::TriggerSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

// These change nothing that a rule wants.
const IGNORED_IN_RULE: &[&str] = &["reportProperties", "skipBackgroundRequests"];
const IGNORED_IN_GENERATE: &[&str] = &["orphanDownstreamOnPolicyDelete"];
const IGNORED_IN_MUTATE: &[&str] = &["mutateExistingOnPolicyUpdate"];

/// These mean something even when blank: an empty selector selects, and a null in a patch removes.
const KEPT_WHEN_BLANK: &[&str] = &["exclude", "patchStrategicMerge"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// `POLICY/RULE`, once it is read.
    pub name: String,
    #[serde(rename = "match")]
    pub include: Match,
    pub exclude: Option<Match>,
    #[serde(default)]
    pub context: Context,
    #[serde(default)]
    pub preconditions: Conditions,
    /// Stored apart from the rest, in a form that needs no parsing.
    #[serde(default, skip_serializing)]
    pub cel_preconditions: CelPreconditions,
    pub generate: Option<Generate>,
    pub mutate: Option<Mutate>,
}

impl Rule {
    /// Reads and checks a rule. `policy_spec` is the `spec` of its ClusterPolicy.
    pub fn read(mut written: Value, policy_spec: &Value) -> Result<Self, String> {
        let mutate = &written["mutate"];
        if is_blank(mutate) && mutate.get("patchStrategicMerge").is_some() {
            return Err(
                "mutate.patchStrategicMerge adds nothing, and removing is not supported".into()
            );
        }
        remove_unused_fields(&mut written, IGNORED_IN_RULE);
        if let Some(generate) = written.get_mut("generate") {
            remove_unused_fields(generate, IGNORED_IN_GENERATE);
        }
        if let Some(mutate) = written.get_mut("mutate") {
            remove_unused_fields(mutate, IGNORED_IN_MUTATE);
        }
        for rule_type in ["validate", "verifyImages"] {
            if written.get(rule_type).is_some() {
                return Err(format!("{rule_type} is not supported"));
            }
        }

        let mut rule: Self = json::deserialize(&written)?;
        if let Some(generate) = &mut rule.generate {
            // Older versions of Kyverno set this on the policy, under either name.
            generate.generate_existing = generate
                .generate_existing
                .or(policy_spec["generateExisting"].as_bool())
                .or(policy_spec["generateExistingOnPolicyUpdate"].as_bool());
        }
        if let Some(mutate) = &mut rule.mutate {
            mutate.convert_json_patch()?;
        }
        rule.check(&mut Reads::default())?;
        Ok(rule)
    }

    /// Refuses what would be wrong in any namespace, and records what the rule reads.
    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let trigger_kind = self.include.kind()?;
        reads.begin_rule(trigger_kind);
        self.include.check(Clause::Match, reads)?;
        if let Some(exclude) = &self.exclude {
            exclude.check(Clause::Exclude, reads)?;
        }
        self.context.check(reads)?;
        self.preconditions.check(reads)?;
        self.cel_preconditions.check(reads)?;
        match (&self.generate, &self.mutate) {
            (Some(generate), None) if trigger_kind == Kind::Namespace => {
                generate.check(self.trigger(), reads)
            }
            (Some(_), None) => {
                Err("generate is supported only on a Namespace, not on a ServiceAccount".into())
            }
            (None, Some(mutate)) => mutate.check(self.trigger(), reads),
            _ => Err("it needs either generate or mutate".into()),
        }
    }

    pub fn trigger(&self) -> TriggerSpec<'_> {
        TriggerSpec {
            include: &self.include,
            exclude: self.exclude.as_ref(),
            context: &self.context,
        }
    }
}

/// Removes the fields that are ignored, null or blank.
fn remove_unused_fields(value: &mut Value, ignored: &[&str]) {
    let Value::Object(fields) = value else { return };
    fields.retain(|key, value| {
        if ignored.contains(&key.as_str()) || value.is_null() {
            return false;
        }
        KEPT_WHEN_BLANK.contains(&key.as_str()) || !is_blank(value)
    });
}
