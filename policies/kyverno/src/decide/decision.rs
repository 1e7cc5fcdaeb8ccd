//! From the rules to a decision: first each `generate`, then each `mutate`, in their order.
//!
//! A rule sees what the rules before it did. For example, a `mutate` that adds a pull secret to
//! every account also adds it to an account that a `generate` makes, wherever that rule is written.

use super::accounts::Accounts;
use super::generator::Generator;
use super::mutation::Mutation;
use super::rule_run::RuleRun;
use crate::filters::Filters;
use crate::object::Object;
use crate::rule::Rule;
use sakeeper_cel::PER_BYTE_OF_MEMORY;
use sakeeper_guest::v2::{Account, Decision, Kept, Limits, Problem, Request, RuleResult};

pub fn decide(rules: &[Rule], filters: &Filters, request: &Request) -> Decision {
    let namespace = Object::from_namespace(request.namespace.clone());
    let mut accounts = Accounts::new(request);
    let cel_fuel = cel_fuel_per_rule(rules, &request.limits);
    let mut results = Vec::new();
    let mut problems = Vec::new();

    // Each rule may make one account without a `foreach`, so that many are set aside.
    let max_elements = (request.limits.accounts as usize).saturating_sub(rules.len());
    let mut generator = Generator::new(max_elements);
    for rule in rules.iter().filter(|rule| rule.generates()) {
        let mut run = RuleRun::new(rule, &namespace, filters, cel_fuel);
        let unmet = generator.run(&mut run, &mut accounts);
        results.push(RuleResult::new(format!("rule {}", rule.name), unmet));
        problems.extend(run.into_problems());
    }

    let failed_accounts = accounts.add_failed(&problems);
    for rule in rules.iter().filter(|rule| rule.mutates()) {
        let mut run = RuleRun::new(rule, &namespace, filters, cel_fuel);
        let unmet = Mutation::new(&mut run, &mut accounts).apply();
        results.push(RuleResult::new(format!("rule {}", rule.name), unmet));
        problems.extend(run.into_problems());
    }

    for problem in &mut problems {
        keep_mutated_fields(problem, rules, &namespace.name);
    }
    let mut amendments = accounts.into_amendments();
    keep_instead_of_amending(&mut amendments, &failed_accounts, &mut problems);

    let generated = generator.into_objects();
    let mut decision = Decision::want(generated.accounts.into_iter().chain(amendments))
        .with_bindings(generated.bindings)
        .with_secrets(generated.secrets)
        .with_config_maps(generated.config_maps)
        .with_objects(generated.others)
        .with_problems(problems);
    decision.rules = results;
    decision
}

/// The rules that have CEL share a quarter of the call's fuel and memory evenly.
fn cel_fuel_per_rule(rules: &[Rule], limits: &Limits) -> u64 {
    let total = limits.fuel.min(limits.memory.saturating_mul(PER_BYTE_OF_MEMORY)) / 4;
    let sharers = rules.iter().filter(|rule| !rule.cel.is_empty()).count();
    total / sharers.max(1) as u64
}

/// An account that could not be generated stays, even if its name is not known. This keeps the
/// harmless fields that a `mutate` could have given it, too.
fn keep_mutated_fields(problem: &mut Problem, rules: &[Rule], namespace: &str) {
    let mut mutated_fields = Vec::new();
    for kept in &problem.keeps {
        let Kept::Fields(account) = kept else { continue };
        if !account.create {
            continue;
        }
        for rule in rules {
            if rule.mutates()
                && let Ok(pattern) = rule.mutated_pattern(namespace, &account.name)
            {
                mutated_fields.extend(Kept::from(pattern).harmless());
            }
        }
    }
    problem.keeps.extend(mutated_fields);
}

/// An account that could not be generated is not wanted. So what a `mutate` wants of it is not set,
/// and only stays if it is there.
fn keep_instead_of_amending(
    amendments: &mut Vec<Account>,
    failed_accounts: &[String],
    problems: &mut [Problem],
) {
    for amendment in amendments.extract_if(.., |account| failed_accounts.contains(&account.name)) {
        if let Some(first) = problems.first_mut() {
            first.keeps.extend(Kept::from(amendment).computed());
        }
    }
}
