//! Keeps a decision within `--max-accounts` and `--max-decision-size`. Past either, the host would
//! refuse the whole decision, so the largest entries are given up instead.
//!
//! For example, with a limit of 1,000 accounts, of two `forEach` entries that name 300 and 900
//! accounts, the second is given up.

use crate::entry::EntryKind;
use crate::evaluation::EntryEvaluation;
use crate::size;
use sakeeper_guest::v2::Request;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const TOO_LARGE: &str =
    "it takes too much of the decision; make its values smaller, or raise --max-decision-size";

/// Gives up each `forEach` that would make more than `max` objects of its kind.
pub fn limit_counts(evaluations: &mut [EntryEvaluation], ensure_default: bool, max: usize) {
    let total: usize = evaluations.iter().map(|evaluation| evaluation.targets.len()).sum();
    if total < max {
        return;
    }
    // A pattern creates nothing. Of the rest, single names are counted first, then the
    // shortest lists.
    let mut creating: Vec<&mut EntryEvaluation> =
        evaluations.iter_mut().filter(|evaluation| !evaluation.entry.is_pattern()).collect();
    creating.sort_by_key(|evaluation| {
        (evaluation.entry.for_each().is_some(), evaluation.targets.len())
    });

    let mut names_by_kind: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    if ensure_default {
        names_by_kind
            .entry(EntryKind::Account.to_string())
            .or_default()
            .insert("default".to_owned());
    }
    for evaluation in creating {
        let kind = evaluation.entry.kind_as_written();
        let counted = names_by_kind.entry(kind.clone()).or_default();
        let names = evaluation.targets.iter().map(|target| &target.name);
        let new_names: BTreeSet<&String> = names.filter(|name| !counted.contains(*name)).collect();
        let passes_limit = !new_names.is_empty() && counted.len() + new_names.len() > max;
        if passes_limit && evaluation.entry.for_each().is_some() {
            evaluation.give_up(format!(
                "forEach would make more than {max} {kind}s; shorten the list, or raise \
                 --max-accounts"
            ));
        } else {
            counted.extend(new_names.into_iter().cloned());
        }
    }
}

/// Gives up the largest entries until the decision fits, with `reserved` bytes for all else.
pub fn limit_size(evaluations: &mut [EntryEvaluation], request: &Request, reserved: usize) {
    // An eighth is left for what patterns keep.
    let max = usize::try_from(request.limits.decision_size / 8 * 7).unwrap_or(usize::MAX);
    let entries_size: usize = evaluations.iter().map(size_in_decision).sum();
    let mut total = reserved + entries_size;
    if total <= max {
        return;
    }
    let mut largest_first: Vec<(usize, &mut EntryEvaluation)> = evaluations
        .iter_mut()
        .map(|evaluation| (size_in_decision(evaluation), evaluation))
        .collect();
    largest_first.sort_by_key(|(size, _)| Reverse(*size));
    for (size_before, evaluation) in largest_first {
        if total <= max {
            break;
        }
        // No tenant can have made a constant entry large, so it is left for its author to shrink.
        let is_constant =
            request.batch.is_none() && evaluation.entry.is_constant(evaluation.namespace);
        if !is_constant && size_before > size::RECORD {
            evaluation.give_up(TOO_LARGE.to_owned());
            total = total - size_before + size_in_decision(evaluation);
        }
    }
}

fn size_in_decision(evaluation: &EntryEvaluation) -> usize {
    let problems_size: usize = evaluation.problems().iter().map(size::of_problem).sum();
    evaluation.wanted_size + problems_size
}
