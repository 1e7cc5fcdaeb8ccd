//! One rule of a ClusterPolicy, or a whole policy in CEL. A key that is not known here refuses it.

use crate::cel::{NamedExpression, Program};
use crate::conditions::Conditions;
use crate::context::Context;
use crate::generate::Generate;
use crate::json::{self, is_blank, remove_unused_fields};
use crate::kind::Kind;
use crate::matching::{Clause, Match};
use crate::mutate::Mutate;
use crate::pattern::{ANY, SOME_NAMESPACE};
use crate::reads::Reads;
use crate::skipped::Skipped;
use crate::trigger::TriggerSpec;
use sakeeper_guest::v2::{Account, Kept};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

// These change nothing that a rule wants.
const IGNORED_IN_RULE: &[&str] = &["reportProperties", "skipBackgroundRequests"];
const IGNORED_IN_MUTATE: &[&str] = &["mutateExistingOnPolicyUpdate"];

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// `POLICY/RULE` once it is read, or the name of a policy in CEL.
    pub name: String,
    #[serde(rename = "match")]
    pub include: Match,
    pub exclude: Option<Match>,
    #[serde(default)]
    pub context: Context,
    #[serde(default)]
    pub preconditions: Conditions,
    pub generate: Option<Generate>,
    pub mutate: Option<Mutate>,
    /// A policy in CEL has this in place of `generate` or `mutate`.
    #[serde(skip)]
    pub cel: Program,
    #[serde(skip)]
    pub options: Options,
}

/// How a rule generates, whichever language says so.
#[derive(Default, Serialize, Deserialize)]
pub struct Options {
    pub generate_existing: bool,
    pub synchronize: bool,
    pub orphan_downstream: bool,
    pub server_side_apply: bool,
    pub skipped: Skipped,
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
        if let Some(mutate) = written.get_mut("mutate") {
            remove_unused_fields(mutate, IGNORED_IN_MUTATE);
        }
        for rule_type in ["validate", "verifyImages"] {
            if written.get(rule_type).is_some() {
                return Err(format!("{rule_type} is not supported"));
            }
        }
        let options = match written.get_mut("generate") {
            Some(generate) => take_options(generate, policy_spec)?,
            None => Options::default(),
        };
        let conditions: Option<Vec<NamedExpression>> = take(&mut written, "celPreconditions")?;

        let mut rule = Self { options, ..json::deserialize(&written)? };
        for condition in conditions.unwrap_or_default() {
            rule.cel.conditions.push(condition.parse("celPrecondition"));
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
        self.cel.check(reads)?;
        if self.generates() == self.mutates() {
            return Err("it needs either generate or mutate".into());
        }
        if let Some(mutate) = &self.mutate {
            mutate.check(self.trigger(), reads)?;
        }
        if self.mutates() {
            return self.mutated_pattern(SOME_NAMESPACE, ANY).map(drop);
        }
        if trigger_kind != Kind::Namespace {
            return Err("generate is supported only on a Namespace, not on a ServiceAccount".into());
        }
        if let Some(generate) = &self.generate {
            generate.check(reads)?;
        }
        self.generated_patterns(self.sole_namespace()).map(drop)
    }

    pub fn generates(&self) -> bool {
        self.generate.is_some() || !self.cel.generations.is_empty()
    }

    pub fn mutates(&self) -> bool {
        self.mutate.is_some() || !self.cel.mutations.is_empty()
    }

    /// The namespace for a pattern of all that it could ever want. A rule that matches only one
    /// may write out that name.
    pub fn sole_namespace(&self) -> &str {
        self.include.sole_namespace().unwrap_or(SOME_NAMESPACE)
    }

    /// All that it could generate in a namespace, as [patterns](crate::pattern).
    pub fn generated_patterns(&self, namespace: &str) -> Result<Vec<Kept>, String> {
        match &self.generate {
            Some(generate) => generate.patterns(self.trigger(), namespace),
            None => self.cel.generated_patterns(namespace),
        }
    }

    /// All that it could add to an account, as a [pattern](crate::pattern).
    pub fn mutated_pattern(&self, namespace: &str, account_name: &str) -> Result<Account, String> {
        match &self.mutate {
            Some(mutate) => mutate.pattern(self.trigger(), namespace, account_name),
            None => self.cel.mutated_pattern(namespace, account_name),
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

/// Leaves in `generate` only what says which objects to make.
fn take_options(generate: &mut Value, policy_spec: &Value) -> Result<Options, String> {
    remove_unused_fields(generate, &[]);
    if let Some(Value::Array(entries)) = generate.get_mut("foreach") {
        for entry in entries {
            remove_unused_fields(entry, &[]);
        }
    }
    let mut flag = |key| take::<bool>(generate, key).map_err(|why| format!("generate.{why}"));
    // Older versions of Kyverno set this on the policy, under either name.
    let generate_existing = flag("generateExisting")?
        .or(policy_spec["generateExisting"].as_bool())
        .or(policy_spec["generateExistingOnPolicyUpdate"].as_bool());
    Ok(Options {
        generate_existing: generate_existing == Some(true),
        synchronize: flag("synchronize")? == Some(true),
        orphan_downstream: flag("orphanDownstreamOnPolicyDelete")? == Some(true),
        server_side_apply: policy_spec["useServerSideApply"] == true,
        skipped: Skipped::default(),
    })
}

/// Takes a field out of a map, and reads it.
fn take<T: DeserializeOwned>(map: &mut Value, key: &str) -> Result<Option<T>, String> {
    let Some(value) = map.as_object_mut().and_then(|fields| fields.remove(key)) else {
        return Ok(None);
    };
    json::deserialize(&value).map(Some).map_err(|why| format!("{key}: {why}"))
}
