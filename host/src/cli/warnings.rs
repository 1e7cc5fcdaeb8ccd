//! What a green exit code must not hide, and `--strict` turns into an error.

use super::selection::Selection;
use crate::engine::Outcome;
use crate::model::{Note, PolicyName, Reason, counted};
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
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let count = counted(warnings.len(), "warning");
        anyhow::ensure!(
            !self.strict || warnings.is_empty(),
            "--strict allows no warning, and found {count}"
        );
        Ok(())
    }
}

/// About the policies that the command was asked about. `outcomes` are by namespace.
pub fn find(selection: &Selection, outcomes: &[(&str, &Outcome)]) -> Vec<String> {
    let subjects =
        Vec::from_iter(selection.used.iter().filter(|it| it.is_subject).map(|it| &it.name));
    let refusals = selection.refusals.iter().filter(|(name, _)| subjects.contains(&name));
    let mut warnings = Vec::from_iter(refusals.map(|(_, text)| text.clone()));
    let is_fault = |note: &&Note| {
        (note.reason.is_failure() || note.reason == Reason::SourceMissing)
            && subjects.iter().any(|name| note.concerns(name))
    };
    let mut failing =
        outcomes.iter().filter_map(|(name, it)| Some((name, it.plan.notes.iter().find(is_fault)?)));
    if let Some((namespace, note)) = failing.next() {
        let count = counted(1 + failing.count(), "namespace");
        warnings
            .push(format!("something is wrong in {count}, first in {namespace}: {}", note.message));
    }
    for name in subjects
        .into_iter()
        .filter(|name| selection.engine.member(name).is_some_and(|it| it.guest.is_some()))
    {
        let policy =
            if name.is_empty() { "the policy".to_owned() } else { format!("policy {name}") };
        warnings
            .extend(idle_parts(name, outcomes).into_iter().map(|text| format!("{policy}: {text}")));
    }
    warnings
}

/// The scope if it is empty, or else the rules that apply nowhere.
fn idle_parts(policy: &PolicyName, outcomes: &[(&str, &Outcome)]) -> Vec<String> {
    let answers = outcomes.iter().flat_map(|(_, outcome)| outcome.answers.iter().flatten());
    let answers = Vec::from_iter(answers.filter(|answer| answer.question.policy == *policy));
    let decisions = answers.iter().map(|it| it.decision.as_ref().ok()?.out_of_scope.as_ref());
    if let Some(reasons) = decisions.collect::<Option<Vec<_>>>() {
        let example = answers.last().zip(reasons.last());
        let example = example
            .map(|(it, why)| format!("; {} is out because {why}", it.question.namespace.meta.name));
        return vec![format!("no namespace is in scope{}", example.unwrap_or_default())];
    }
    // By place, since two rules may have one name.
    let mut idle: Option<BTreeMap<usize, String>> = None;
    for answer in answers {
        let Some(rules) = answer.rules() else { continue };
        let namespace = &answer.question.namespace.meta.name;
        let describe = |it: &crate::model::RuleResult| {
            format!("{} matches no namespace; in {namespace}, {}", it.name, it.reason)
        };
        let idle = idle.get_or_insert_with(|| rules.iter().map(describe).enumerate().collect());
        idle.retain(|index, _| rules.get(*index).is_some_and(|rule| !rule.applies));
        if idle.is_empty() {
            break;
        }
    }
    idle.unwrap_or_default().into_values().collect()
}
