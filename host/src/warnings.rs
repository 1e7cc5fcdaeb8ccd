//! What a green exit code must not hide, and `--strict` turns into an error.

use crate::selection::Selection;
use sakeeper_controller::policy_set::{Answer, Outcome};
use sakeeper_engine::model::text::{escaped, is_invisible};
use sakeeper_engine::model::{Grants, Note, PolicyName, Reason, Setting, Subject, counted, quoted};
use sakeeper_engine::objects::Snapshot;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Strict {
    /// Exit 2 for a problem, a refusal, an empty scope, a rule that matches no namespace, or a slip in a file or a subject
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
/// Without `has_every_namespace`, a scope or a rule may match one that is left out.
pub fn find(
    selection: &Selection,
    snapshots: &[Snapshot],
    outcomes: &[Outcome],
    has_every_namespace: bool,
) -> Vec<String> {
    let subjects: Vec<&PolicyName> =
        selection.used.iter().filter(|used| used.is_subject).map(|used| &used.name).collect();
    let mut warnings = selection.file_warnings.clone();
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
        if let Some(warning) = doubtful_subjects(&answers) {
            warnings.push(format!("{policy}: {warning}"));
        }
        if !has_every_namespace {
            continue;
        }
        match empty_scope(&answers) {
            Some(warning) => warnings.push(format!("{policy}: {warning}")),
            None => {
                for warning in unmatched_rules(&answers) {
                    warnings.push(format!("{policy}: {warning}"));
                }
            }
        }
    }
    // The name of a policy in a file can be any text.
    warnings.iter().map(|warning| escaped(warning)).collect()
}

/// One warning for all the namespaces in which something of these policies fails.
fn failing_namespaces(
    policies: &[&PolicyName],
    snapshots: &[Snapshot],
    outcomes: &[Outcome],
) -> Option<String> {
    let is_fault = |note: &&Note| {
        (note.reason.is_failure()
            || matches!(note.reason, Reason::SourceMissing | Reason::RoleMissing))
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

/// One warning for all the subjects that a policy binds and that are probably not the ones meant.
fn doubtful_subjects(answers: &[&Answer]) -> Option<String> {
    let mut count = 0;
    let mut first = None;
    for answer in answers {
        let Ok(wanted) = &answer.decision else { continue };
        for binding in &wanted.bindings {
            for subject in &binding.subjects {
                let Some(why) = doubt_about(subject, &answer.input.grants) else { continue };
                count += 1;
                let namespace = answer.input.namespace_name();
                let name = &binding.name;
                first.get_or_insert(format!(
                    "in {namespace}: \"{subject}\" of binding {name} {why}"
                ));
            }
        }
    }
    Some(format!("{} may be wrong, first {}", counted(count, "subject"), first?))
}

/// Kubernetes compares names exactly, so such a subject is not the one that a reviewer sees.
fn doubt_about(subject: &Subject, grants: &Grants) -> Option<String> {
    let name = &subject.name;
    if name.contains(is_invisible) {
        return Some("has an invisible character; retype it where it comes from".to_owned());
    }
    if name.trim() != name {
        return Some("starts or ends with a space; remove it, or use trim()".to_owned());
    }
    // The rest are names that someone could really have, which a grant can say.
    let mut permitting = grants.subjects.iter().filter(|grant| grant.permits(subject));
    let if_right = if grants.is_from_chart {
        format!("if it is right, {}", grants.how_to_add(Setting::SUBJECT, subject))
    } else {
        format!("if it is right, give --allow-subject {}", quoted(subject))
    };
    if name.ends_with(':') && !grants.subjects.contains(subject) {
        return Some(format!(
            "is only a prefix, so a variable was probably empty, or Flux's substitution blanked a \
             ${{...}} in the policy; {if_right}"
        ));
    }
    if name.contains(": ") && !permitting.any(|grant| grant.name.contains(": ")) {
        return Some(format!("has a space after its prefix; use trim(), or {if_right}"));
    }
    None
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
        if !rule.applies && !rule.optional {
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
