//! From the rules that match a namespace to a decision.
//!
//! Whatever a tenant writes, the call stays within its limits, by giving up the entries that take
//! the most. For example, a `forEach` over a huge annotation becomes a problem, and every other
//! entry still applies.

use crate::entry::{EntryKind, WantedObject};
use crate::error::FieldError;
use crate::evaluation::EntryEvaluation;
use crate::expression::ObjectMeta;
use crate::reader::{FieldReader, Mode};
use crate::rule::IndexedRule;
use crate::settings::Settings;
use crate::{explain, limits, patterns, size};
use sakeeper_cel::{FuelBudget, PER_BYTE_OF_MEMORY};
use sakeeper_guest::v2::{Account, Binding, Decision, Limits, Problem, Request};
use std::collections::BTreeMap;

pub fn decide(settings: &Settings, request: &Request) -> Decision {
    // A third of the fuel is for finding the names, and the rest for the objects.
    let fuel = metered_fuel(&request.limits);
    let mut problems = Vec::new();
    let mut evaluations = start_evaluations(settings, request, fuel / 3, &mut problems);
    let max_objects = request.limits.accounts as usize;
    limits::limit_counts(&mut evaluations, settings.ensure_default, max_objects);
    // A later batch answers only for its own accounts. The first one has reported the rest.
    if !request.covers_namespace() {
        problems.clear();
        evaluations.retain(|evaluation| evaluation.entry.kind() == EntryKind::Account);
        for evaluation in &mut evaluations {
            evaluation.forget_errors();
        }
    }

    let mut budget = FuelBudget::new(fuel / 3 * 2, evaluations.len());
    let existing: Vec<ObjectMeta> = request.existing.iter().map(ObjectMeta::of_account).collect();
    for evaluation in &mut evaluations {
        if !evaluation.entry.is_pattern() {
            budget.spend(|fuel| evaluation.evaluate_names(&existing, request, fuel));
        }
    }
    // Patterns also amend what later rules create, so they wait until all names are known.
    let default = default_account(settings, request);
    let seen = patterns::evaluate(
        &mut evaluations,
        existing,
        default.as_ref(),
        &problems,
        request,
        &mut budget,
    );

    let problems_size: usize = problems.iter().map(size::of_problem).sum();
    limits::limit_size(&mut evaluations, request, seen.size + problems_size);

    problems.extend(evaluations.iter().flat_map(EntryEvaluation::problems));
    patterns::keep_harmless_fields(&mut problems, &evaluations);
    patterns::keep_access_of_skipped(&mut problems, &mut evaluations, &seen.skipped);
    merge_equal_problems(&mut problems);

    let mut rule_results = Vec::new();
    if request.explain && request.covers_namespace() {
        rule_results = explain::rule_results(settings, request, &evaluations);
    }
    let mut decision = wanted_objects(default, evaluations).with_problems(problems);
    decision.rules = rule_results;
    decision
}

/// The fuel that entries may use. Half of the call's is left for reading the request and for what
/// is not metered. The amount is also low enough to allocate at most a quarter of the memory.
fn metered_fuel(limits: &Limits) -> u64 {
    let by_fuel = limits.fuel / 2;
    let by_memory = limits.memory / 4 * PER_BYTE_OF_MEMORY;
    by_fuel.min(by_memory)
}

/// The entries of the rules that apply, each with its targets. A rule whose `when` fails is added
/// to `problems`.
fn start_evaluations<'a>(
    settings: &'a Settings,
    request: &'a Request,
    fuel: u64,
    problems: &mut Vec<Problem>,
) -> Vec<EntryEvaluation<'a>> {
    let namespace = ObjectMeta::of_namespace(&request.namespace);
    let rules = settings.rules_where(|filter| filter.matches(&request.namespace));
    // Each rule's `when` gets a share, as does each entry.
    let shares = rules.iter().map(|indexed| 1 + indexed.rule.entries().count()).sum();
    let mut budget = FuelBudget::new(fuel, shares);
    let mut evaluations = Vec::new();
    for indexed in rules {
        let when = indexed.rule.when.as_ref();
        let applies =
            budget.spend(|fuel| FieldReader::new(namespace, Mode::Evaluate(fuel)).when(when));
        match applies {
            Ok(true) => {
                let title = indexed.title().leak();
                for entry in indexed.rule.entries() {
                    let mut evaluation = EntryEvaluation::new(title, entry, namespace);
                    budget.spend(|fuel| evaluation.find_targets(fuel));
                    evaluations.push(evaluation);
                }
            }
            Ok(false) => {}
            Err(error) => problems.push(skipped_rule_problem(indexed, error, namespace)),
        }
    }
    evaluations
}

fn skipped_rule_problem<'a>(
    indexed: IndexedRule<'a>,
    error: FieldError,
    namespace: ObjectMeta<'a>,
) -> Problem {
    let message = format!("{} was skipped: {}", indexed.title(), error.into_message());
    let mut problem = Problem::new(message);
    for entry in indexed.rule.entries() {
        if let Some(kept) = entry.kept_for_any_name(namespace) {
            problem.keeps.push(kept);
        }
    }
    problem
}

fn default_account(settings: &Settings, request: &Request) -> Option<Account> {
    if settings.ensure_default && request.covers("default") {
        Some(Account::new("default").because("ensureDefault"))
    } else {
        None
    }
}

/// Sorts the problems, and makes one of those with the same message, which keeps what they all did.
fn merge_equal_problems(problems: &mut Vec<Problem>) {
    problems.sort_by(|left, right| left.message.cmp(&right.message));
    problems.dedup_by(|later, first| {
        let is_duplicate = later.message == first.message;
        if is_duplicate {
            first.keeps.append(&mut later.keeps);
        }
        is_duplicate
    });
}

/// A decision that wants the default account and all that the entries want.
fn wanted_objects(default: Option<Account>, evaluations: Vec<EntryEvaluation>) -> Decision {
    let mut accounts = Vec::from_iter(default);
    let mut bindings = Vec::new();
    let mut secrets = Vec::new();
    let mut config_maps = Vec::new();
    let mut objects = Vec::new();
    for evaluation in evaluations {
        for object in evaluation.wanted {
            match object {
                WantedObject::Account(account) => accounts.push(account),
                WantedObject::Binding(binding) => bindings.push(binding),
                WantedObject::Secret(copy) => secrets.push(copy),
                WantedObject::ConfigMap(copy) => config_maps.push(copy),
                WantedObject::Object(object) => objects.push(object),
            }
        }
    }
    Decision::want(accounts)
        .with_problems(differing_expiries(&bindings))
        .with_bindings(bindings)
        .with_secrets(secrets)
        .with_config_maps(config_maps)
        .with_objects(objects)
}

/// A binding has one expiry, which is the earliest. That cuts the other subjects short, so say so.
fn differing_expiries(bindings: &[Binding]) -> Option<Problem> {
    if bindings.iter().all(|binding| binding.expires_at.is_none()) {
        return None;
    }
    let mut expiries = BTreeMap::new();
    for binding in bindings {
        let first = expiries.entry((&binding.name, &binding.role)).or_insert(binding.expires_at);
        if *first != binding.expires_at {
            return Some(Problem::new(format!(
                "the entries for binding {} differ in expiresAt, so all its subjects get the \
                 earliest; give each entry its own name",
                binding.name
            )));
        }
    }
    None
}
