//! Account entries whose name is a pattern, such as `ci-*`. They amend accounts and create none.
//!
//! A pattern sees the accounts that exist, those that other entries create, and those of skipped
//! entries, which stay in the cluster. For example, if `*` adds a pull secret and the entry for
//! `deployer` is skipped, then `deployer` keeps that pull secret.

use crate::entry::WantedObject;
use crate::evaluation::EntryEvaluation;
use crate::expression::ObjectMeta;
use crate::size;
use sakeeper_cel::FuelBudget;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Account, Glob, Kept, Problem, Request};
use std::collections::{BTreeMap, BTreeSet};

/// With more pairs of a pattern and a skipped account than this, each pattern's fields are kept on
/// every account that it matches.
const MAX_KEPT_PAIRS: usize = 64;

/// What the rest of the decision needs to know about the accounts that patterns saw.
#[derive(Default)]
pub struct SeenAccounts {
    /// The bytes that they take in the decision if all are amended, apart from their fields.
    pub size: usize,
    /// Those that were seen only because a skipped entry names them.
    pub skipped: BTreeSet<&'static str>,
}

/// Evaluates the entries that are patterns. All others must have been evaluated.
pub fn evaluate<'a>(
    evaluations: &mut [EntryEvaluation<'a>],
    existing: Vec<ObjectMeta<'a>>,
    default: Option<&Account>,
    rule_problems: &[Problem],
    request: &Request,
    budget: &mut FuelBudget,
) -> SeenAccounts {
    if !evaluations.iter().any(|evaluation| evaluation.entry.is_pattern()) {
        return SeenAccounts::default();
    }
    let mut accounts = existing_and_created(existing, default, evaluations);
    let skipped = skipped_names(&accounts, rule_problems, evaluations, request);
    accounts.extend(skipped.iter().map(|name| ObjectMeta::named(name)));
    accounts.sort_by_key(|account| account.name);

    for evaluation in evaluations {
        if evaluation.entry.is_pattern() {
            budget.spend(|fuel| evaluation.evaluate_patterns(&accounts, fuel));
        }
    }
    let size = accounts.iter().map(|account| size::RECORD + account.name.len()).sum();
    SeenAccounts { size, skipped }
}

/// The accounts, sorted by name, with the labels and annotations that entries give them by name.
fn existing_and_created<'a>(
    existing: Vec<ObjectMeta<'a>>,
    default: Option<&Account>,
    evaluations: &[EntryEvaluation],
) -> Vec<ObjectMeta<'a>> {
    let mut wanted_by_name: BTreeMap<&str, Vec<&Account>> = BTreeMap::new();
    if let Some(account) = default {
        wanted_by_name.entry(&account.name).or_default().push(account);
    }
    for evaluation in evaluations {
        for object in &evaluation.wanted {
            if let WantedObject::Account(account) = object {
                wanted_by_name.entry(&account.name).or_default().push(account);
            }
        }
    }

    let mut accounts: BTreeMap<&str, ObjectMeta> =
        existing.into_iter().map(|account| (account.name, account)).collect();
    for (name, wanted) in wanted_by_name {
        let name: &str = name.to_owned().leak();
        let account = accounts.entry(name).or_insert(ObjectMeta::named(name));
        account.labels = overlay(account.labels, &wanted, |account| &account.labels);
        account.annotations = overlay(account.annotations, &wanted, |account| &account.annotations);
    }
    accounts.into_values().collect()
}

/// `base`, with the labels or annotations of each wanted account set over it in order.
fn overlay<'a>(
    base: &'a StringMap,
    wanted: &[&Account],
    map_of: fn(&Account) -> &StringMap,
) -> &'a StringMap {
    if wanted.iter().all(|account| map_of(account).is_empty()) {
        return base;
    }
    let mut merged = base.clone();
    for account in wanted {
        merged.extend(map_of(account).clone());
    }
    Box::leak(Box::new(merged))
}

/// The accounts that skipped rules and entries name, other than those in `known`, which is sorted.
fn skipped_names(
    known: &[ObjectMeta],
    rule_problems: &[Problem],
    evaluations: &[EntryEvaluation],
    request: &Request,
) -> BTreeSet<&'static str> {
    let kept_by_rules = rule_problems.iter().flat_map(|problem| problem.keeps.clone());
    let kept_by_entries = evaluations.iter().flat_map(EntryEvaluation::kept);
    let mut names: BTreeSet<&'static str> = BTreeSet::new();
    for kept in kept_by_rules.chain(kept_by_entries) {
        let name = match kept {
            Kept::Fields(account) | Kept::Values(account) => account.name,
            _ => continue,
        };
        let is_known = known.binary_search_by(|account| account.name.cmp(&name)).is_ok();
        if !is_known && !name.contains(Glob::WILDCARDS) && request.covers(&name) {
            names.insert(name.leak());
        }
    }
    names
}

/// A skipped entry's account stays, even if its name is not known. This keeps the labels, pull
/// secrets and automount that patterns gave it.
pub fn keep_harmless_fields(problems: &mut [Problem], evaluations: &[EntryEvaluation]) {
    let skipped = kept_account_names(problems);
    if skipped.is_empty() {
        return;
    }
    let Some(first_problem) = problems.first_mut() else { return };
    let patterns: Vec<&EntryEvaluation> =
        evaluations.iter().filter(|evaluation| evaluation.entry.is_pattern()).collect();
    for pattern in &patterns {
        let Some(Kept::Fields(fields)) = pattern.entry.kept_for_any_name(pattern.namespace) else {
            continue;
        };
        if skipped.len() * patterns.len() > MAX_KEPT_PAIRS {
            first_problem.keeps.push(Kept::Fields(fields));
            continue;
        }
        let glob = Glob::new(fields.name);
        for name in &skipped {
            // A name that is not known in full may be one that the pattern matches.
            let may_match = name.contains('*') || glob.matches(name);
            if may_match
                && let Some(kept) = pattern.entry.kept_for_name(name.clone(), pattern.namespace)
            {
                first_problem.keeps.push(kept);
            }
        }
    }
}

/// The accounts that skipped entries would have created. An unknown part of a name is a `*`.
fn kept_account_names(problems: &[Problem]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for problem in problems {
        for kept in &problem.keeps {
            if let Kept::Fields(account) = kept
                && account.create
            {
                names.insert(account.name.clone());
            }
        }
    }
    names
}

/// A skipped account is not wanted, so the annotations and roles that patterns want for it are
/// only kept.
pub fn keep_access_of_skipped(
    problems: &mut [Problem],
    evaluations: &mut [EntryEvaluation],
    skipped: &BTreeSet<&str>,
) {
    for evaluation in evaluations {
        let removed = evaluation.wanted.extract_if(.., |object| is_account_in(object, skipped));
        for object in removed {
            if let Some(kept) = Kept::from(object).computed()
                && let Some(first_problem) = problems.first_mut()
            {
                first_problem.keeps.push(kept);
            }
        }
    }
}

fn is_account_in(object: &WantedObject, names: &BTreeSet<&str>) -> bool {
    match object {
        WantedObject::Account(account) => names.contains(account.name.as_str()),
        _ => false,
    }
}
