//! Why each rule does or does not apply, for `sakeeper explain`.

use crate::entry::EntryKind;
use crate::evaluation::EntryEvaluation;
use crate::expression::ObjectMeta;
use crate::reader::{FieldReader, Mode};
use crate::rule::Rule;
use crate::settings::Settings;
use sakeeper_cel::FuelBudget;
use sakeeper_guest::v2::{Namespace, Request, RuleResult};

/// `evaluations` are the finished ones of the rules that apply.
pub fn rule_results(
    settings: &Settings,
    request: &Request,
    evaluations: &[EntryEvaluation],
) -> Vec<RuleResult> {
    let rules = settings.all_rules();
    let mut budget = FuelBudget::new(request.limits.fuel / 6, rules.len());
    let mut results = Vec::new();
    for indexed in rules {
        let unmet = unmet_condition(indexed.rule, &request.namespace, &mut budget);
        let mut result = RuleResult::new(indexed.title(), unmet);
        result.optional = indexed.rule.optional;
        if result.unmet.is_none() {
            result.remarks = remarks(&result.name, request, evaluations);
        }
        results.push(result);
    }
    results
}

/// Why the rule does not apply. `None` if it does.
fn unmet_condition(rule: &Rule, namespace: &Namespace, budget: &mut FuelBudget) -> Option<String> {
    if let Some(unmet) = rule.filter.unmet(namespace, "match") {
        return Some(unmet);
    }
    let when = rule.when.as_ref()?;
    let namespace = ObjectMeta::of_namespace(namespace);
    let applies =
        budget.spend(|fuel| FieldReader::new(namespace, Mode::Evaluate(fuel)).when(Some(when)));
    match applies {
        Ok(true) => None,
        Ok(false) => Some(format!("`{}` is false", when.source())),
        Err(error) => Some(error.into_message()),
    }
}

/// A remark for each entry of the rule that wants nothing.
fn remarks(rule_title: &str, request: &Request, evaluations: &[EntryEvaluation]) -> Vec<String> {
    let mut remarks = Vec::new();
    for evaluation in evaluations {
        if evaluation.rule_title != rule_title {
            continue;
        }
        // One batch does not have all the accounts that an entry could be about.
        if request.batch.is_some() && evaluation.entry.kind() == EntryKind::Account {
            continue;
        }
        if let Some(remark) = why_nothing_is_wanted(evaluation) {
            remarks.push(remark);
        }
    }
    remarks
}

/// `None` if the entry wants something, reports a problem, or has no condition.
fn why_nothing_is_wanted(evaluation: &EntryEvaluation) -> Option<String> {
    if !evaluation.wanted.is_empty() || evaluation.has_errors() {
        return None;
    }
    let entry = evaluation.entry;
    let mut causes = Vec::new();
    if let Some(for_each) = entry.for_each() {
        causes.push(format!("`{}` is empty", for_each.source()));
    }
    if entry.is_pattern() {
        causes.push("no account matches".to_owned());
    }
    if let Some(when) = entry.when() {
        causes.push(format!("`{}` is false", when.source()));
    }
    if causes.is_empty() {
        return None;
    }
    let causes = causes.join(", or ");
    Some(format!("{} {} is not wanted: {causes}", entry.kind_as_written(), entry.name_as_written()))
}
