//! What a green exit code must not hide, and `--strict` turns into an error.

use crate::selection::Selection;
use sakeeper_controller::policy_set::{Answer, Outcome};
use sakeeper_engine::model::{Note, PolicyName, Reason, counted};
use sakeeper_engine::objects::Snapshot;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Strict {
    /// Exit 2 for a problem, a refusal, an empty scope, or a rule that matches no namespace
    #[arg(long)]
    strict: bool,
}

impl Strict {
    /// Logs them, last so that they are seen.
    pub fn judge(self, warnings: &[String]) -> anyhow::Result<()> {
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        let count = counted(warnings.len(), "warning");
        anyhow::ensure!(
            !self.strict || warnings.is_empty(),
            "--strict allows no warning, and found {count}"
        );
        Ok(())
    }
}

/// About the policies that the command was asked about. There is one outcome for each snapshot.
pub fn find(selection: &Selection, snapshots: &[Snapshot], outcomes: &[Outcome]) -> Vec<String> {
    let subjects: Vec<&PolicyName> =
        selection.used.iter().filter(|used| used.is_subject).map(|used| &used.name).collect();
    let mut warnings = Vec::new();
    for refused in &selection.refusals {
        if subjects.contains(&&refused.policy) {
            warnings.push(refused.message.clone());
        }
    }
    warnings.extend(failing_namespaces(&subjects, snapshots, outcomes));
    for name in subjects {
        if selection.set.get(name).is_none_or(|policy| policy.guest().is_none()) {
            continue;
        }
        let policy =
            if name.is_empty() { "the policy".to_owned() } else { format!("policy {name}") };
        let answers: Vec<&Answer> = outcomes
            .iter()
            .flat_map(|outcome| outcome.answers.iter().flatten())
            .filter(|answer| answer.input.policy == *name)
            .map(|answer| &**answer)
            .collect();
        match empty_scope(&answers) {
            Some(warning) => warnings.push(format!("{policy}: {warning}")),
            None => {
                for warning in unmatched_rules(&answers) {
                    warnings.push(format!("{policy}: {warning}"));
                }
            }
        }
    }
    warnings
}

/// One warning for all the namespaces in which something of these policies fails.
fn failing_namespaces(
    policies: &[&PolicyName],
    snapshots: &[Snapshot],
    outcomes: &[Outcome],
) -> Option<String> {
    let is_fault = |note: &&Note| {
        (note.reason.is_failure() || note.reason == Reason::SourceMissing)
            && policies.iter().any(|name| note.concerns(name))
    };
    let mut failing = Vec::new();
    for (snapshot, outcome) in snapshots.iter().zip(outcomes) {
        if let Some(note) = outcome.plan.notes.iter().find(is_fault) {
            failing.push((snapshot.name(), note));
        }
    }
    let (namespace, note) = failing.first()?;
    let count = counted(failing.len(), "namespace");
    Some(format!("something is wrong in {count}, first in {namespace}: {}", note.message))
}

/// A warning if each of a policy's answers says that its namespace is out of scope.
fn empty_scope(answers: &[&Answer]) -> Option<String> {
    let mut example = String::new();
    for answer in answers {
        let wanted = answer.decision.as_ref().ok()?;
        let reason = wanted.out_of_scope.as_ref()?;
        example = format!("; {} is out because {reason}", answer.input.namespace_name());
    }
    Some(format!("no namespace is in scope{example}"))
}

/// A warning for each of a policy's rules that applies nowhere.
fn unmatched_rules(answers: &[&Answer]) -> Vec<String> {
    // Listing the rules runs the policy again, so this is lazy and stops as soon as it can.
    let mut results = answers.iter().filter_map(|answer| Some((answer, answer.rules()?)));
    let Some((first, rules)) = results.next() else { return Vec::new() };
    let namespace = first.input.namespace_name();
    // By index, since two rules may have one name.
    let mut unmatched = BTreeMap::new();
    for (index, rule) in rules.iter().enumerate() {
        if !rule.applies {
            let warning =
                format!("{} matches no namespace; in {namespace}, {}", rule.name, rule.reason);
            unmatched.insert(index, warning);
        }
    }
    while !unmatched.is_empty()
        && let Some((_, rules)) = results.next()
    {
        unmatched.retain(|index, _| rules.get(*index).is_some_and(|rule| !rule.applies));
    }
    unmatched.into_values().collect()
}
