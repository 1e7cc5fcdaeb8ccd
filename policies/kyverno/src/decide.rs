//! From the rules to a decision: first what is generated, then each mutation in its order.

use crate::Outcome;
use crate::document::Rule;
use crate::generate::{Generate, SOME_NAMESPACE};
use crate::matching::Kind;
use crate::mutate::{Mutate, Target};
use crate::objects::{ANY, Object};
use crate::scope::Scope;
use sakeeper_guest::v2::*;
use std::collections::BTreeMap;

/// Of one rule's failures, only so many are told.
const TOLD: usize = 5;

struct Work<'a> {
    request: &'a Request,
    namespace: Object,
    /// As the next rule sees them.
    accounts: BTreeMap<String, Object>,
    generated: BTreeMap<(u8, String), (Kept, &'a str)>,
    amendments: Vec<Account>,
    /// How many more elements `foreach` may have.
    room: usize,
    /// Of the rule in hand, each with the accounts that it is about.
    failures: Vec<(String, String)>,
    /// What that rule could compute of the objects that it failed on.
    salvaged: Vec<Kept>,
}

pub fn decide(rules: &[Rule], request: &Request) -> Decision {
    let existing =
        request.existing.iter().map(|it| (it.name.clone(), Object::of_account(it.clone())));
    let mut work = Work {
        request,
        namespace: Object::of_namespace(request.namespace.clone()),
        accounts: existing.collect(),
        generated: BTreeMap::new(),
        amendments: Vec::new(),
        room: (request.limits.accounts as usize).saturating_sub(rules.len()),
        failures: Vec::new(),
        salvaged: Vec::new(),
    };
    let (generating, mutating): (Vec<_>, Vec<_>) =
        rules.iter().partition(|it| it.generate.is_some());
    let (mut problems, mut results) = (Vec::new(), Vec::new());
    let mut skipped = None;
    for rule in generating.into_iter().chain(mutating) {
        if rule.generate.is_none() && skipped.is_none() {
            skipped = Some(work.add_skipped(&problems));
        }
        let unmet = match (&rule.generate, &rule.mutate) {
            (Some(generate), _) => work.generate(rule, generate),
            (_, mutate) => mutate.as_ref().and_then(|mutate| work.mutate(rule, mutate)),
        };
        results.push(RuleResult::new(format!("rule {}", rule.name), unmet));
        problems.extend(work.problems(rule));
    }
    keep_mutations(&mut problems, rules, &request.namespace.name);
    // A skipped account is not wanted, so what the mutations want of it is only kept.
    let skipped = skipped.unwrap_or_default();
    for amendment in work.amendments.extract_if(.., |account| skipped.contains(&account.name)) {
        if let Some(first) = problems.first_mut() {
            first.keeps.extend(Kept::from(amendment).computed());
        }
    }
    let (mut accounts, mut bindings, mut secrets) = (Vec::new(), Vec::new(), Vec::new());
    for (object, rule) in work.generated.into_values() {
        let reason = format!("rule {rule}");
        match object {
            Kept::Fields(account) => accounts.push(account.because(reason)),
            Kept::Binding(binding) => bindings.push(binding.because(reason)),
            Kept::Secret(copy) => secrets.push(copy.because(reason)),
            _ => {}
        }
    }
    let mut decision = Decision::want(accounts.into_iter().chain(work.amendments));
    decision.rules = results;
    decision.with_bindings(bindings).with_secrets(secrets).with_problems(problems)
}

/// Why `match` and `exclude` do not choose an object.
pub fn unmatched(rule: &Rule, object: &Object, namespace: &Object) -> Option<String> {
    let is_excluded =
        || rule.exclude.as_ref().is_some_and(|it| it.unmet(object, namespace).is_none());
    rule.filter
        .unmet(object, namespace)
        .or_else(|| is_excluded().then(|| "it matches exclude".to_owned()))
}

/// An account that could not be generated stays, even if its name is not known. So do the harmless
/// fields that mutations gave it.
fn keep_mutations(problems: &mut [Problem], rules: &[Rule], namespace: &str) {
    for problem in problems {
        let skipped = problem.keeps.iter().filter_map(|kept| match kept {
            Kept::Fields(account) if account.create => Some(&account.name),
            _ => None,
        });
        let sketches = |name| {
            rules
                .iter()
                .filter_map(move |rule| rule.mutate.as_ref()?.sketch(rule, namespace, name).ok())
        };
        let more = Vec::from_iter(
            skipped
                .flat_map(|name| sketches(name))
                .filter_map(|sketch| Kept::from(sketch).harmless()),
        );
        problem.keeps.extend(more);
    }
}

impl<'a> Work<'a> {
    /// Lets the mutations see the accounts that could not be generated. Returns those that it added.
    fn add_skipped(&mut self, problems: &[Problem]) -> Vec<String> {
        let mut added = Vec::new();
        for kept in problems.iter().flat_map(|problem| &problem.keeps) {
            let (Kept::Fields(account) | Kept::Values(account)) = kept else { continue };
            let name = &account.name;
            if !name.contains(Glob::WILDCARDS)
                && !self.accounts.contains_key(name)
                && self.request.covers(name)
            {
                self.accounts.insert(name.clone(), Object::named(Kind::ServiceAccount, name));
                added.push(name.clone());
            }
        }
        added
    }

    /// The rule's variables if this object triggers it, and otherwise why it does not.
    fn trigger(&mut self, rule: &Rule, object: &Object, about: &str) -> Outcome<Scope> {
        unmatched(rule, object, &self.namespace).map_or(Ok(()), Err)?;
        self.admit(rule, Scope::new(object, &self.namespace.name), about)
    }

    fn admit(&mut self, rule: &Rule, scope: Scope, about: &str) -> Outcome<Scope> {
        let scope = scope.with_context(&rule.context);
        let unmet = rule
            .preconditions
            .unmet(&scope)
            .inspect_err(|why| self.failures.push((why.clone(), about.to_owned())));
        unmet?.map_or(Ok(scope), Err)
    }

    /// Returns why the rule does not apply.
    fn generate(&mut self, rule: &'a Rule, generate: &Generate) -> Option<String> {
        let scope = match self.trigger(rule, &self.namespace.clone(), ANY) {
            Ok(scope) => scope,
            Err(unmet) => return Some(unmet),
        };
        for result in generate.run(&scope, &self.namespace.name, &mut self.room, &mut self.salvaged)
        {
            if let Err(why) = result.and_then(|object| self.add(object, &rule.name)) {
                self.failures.push((why, ANY.to_owned()));
            }
        }
        None
    }

    fn add(&mut self, object: Kept, rule: &'a str) -> Outcome<()> {
        let key = match &object {
            Kept::Fields(account) => (0, account.name.clone()),
            Kept::Binding(binding) => (1, binding.name.clone()),
            Kept::Secret(copy) => (2, copy.name.clone()),
            _ => return Ok(()),
        };
        if let Some((earlier, by)) = self.generated.get(&key) {
            return (*earlier == object)
                .then_some(())
                .ok_or(format!("rule {by} generates a different {}", key.1));
        }
        if let Kept::Fields(account) = &object
            && self.request.covers(&account.name)
        {
            let new = || Object::named(Kind::ServiceAccount, &account.name);
            self.accounts.entry(account.name.clone()).or_insert_with(new).amend(account);
        }
        self.generated.insert(key, (object, rule));
        Ok(())
    }

    fn mutate(&mut self, rule: &Rule, mutate: &Mutate) -> Option<String> {
        let kind = rule.filter.kind().unwrap_or_default();
        let (fixed, own): (Vec<_>, Vec<_>) = mutate.targets.iter().partition(|it| it.is_fixed());
        let mut unmet = Some("there is no account".to_owned());
        if !fixed.is_empty() {
            let somewhere = Scope::new(&Object::named(kind, SOME_NAMESPACE), SOME_NAMESPACE);
            let scope = self.admit(rule, somewhere, ANY);
            unmet = scope.map(|scope| self.reach(rule, mutate, &fixed, &scope)).err();
        }
        let triggers = match kind {
            _ if own.is_empty() && !fixed.is_empty() => Vec::new(),
            Kind::Namespace => vec![self.namespace.clone()],
            Kind::ServiceAccount => self.accounts.values().cloned().collect(),
        };
        for object in triggers {
            match self.trigger(rule, &object, if own.is_empty() { &object.name } else { ANY }) {
                Ok(scope) => {
                    unmet = None;
                    match own.is_empty() {
                        true => self.amend(rule, mutate, &scope, &object),
                        false => self.reach(rule, mutate, &own, &scope),
                    }
                }
                Err(why) => {
                    unmet = unmet.map(|_| format!("for {:?} {}, {why}", object.kind, object.name))
                }
            }
        }
        // One batch does not have every account.
        unmet.filter(|_| self.request.batch.is_none() || kind == Kind::Namespace)
    }

    fn reach(&mut self, rule: &Rule, mutate: &Mutate, targets: &[&Target], scope: &Scope) {
        for target in targets {
            let names = target.names(scope, &self.namespace.name).unwrap_or_else(|why| {
                self.failures.push((why, ANY.to_owned()));
                None
            });
            let chosen = match names {
                Some(names) if names.is_literal() => {
                    Vec::from_iter(self.accounts.get(names.as_str()).cloned())
                }
                Some(names) => {
                    self.accounts.values().filter(|it| names.matches(&it.name)).cloned().collect()
                }
                None => Vec::new(),
            };
            for account in chosen.iter().filter(|account| target.selects(account)) {
                let scope = scope.clone().with("target", Ok(account.to_json(&self.namespace.name)));
                let scope = scope.with_context(&target.context);
                match target.preconditions.unmet(&scope) {
                    Ok(Some(_)) => {}
                    Ok(None) => self.amend(rule, mutate, &scope, account),
                    Err(why) => self.fail_on(&account.name, &why),
                }
            }
        }
    }

    fn amend(&mut self, rule: &Rule, mutate: &Mutate, scope: &Scope, account: &Object) {
        let name = &account.name;
        match mutate.run(scope, account) {
            Ok(wanted) if wanted == Account::amend(name) => {}
            Ok(wanted) => {
                self.accounts.get_mut(name).into_iter().for_each(|account| account.amend(&wanted));
                self.amendments.push(wanted.because(format!("rule {}", rule.name)));
            }
            Err(why) => {
                let partial = mutate.run(&scope.salvaging(), account).ok();
                self.salvaged.extend(partial.and_then(|partial| Kept::from(partial).computed()));
                self.fail_on(name, &why);
            }
        }
    }

    fn fail_on(&mut self, account: &str, why: &str) {
        self.failures.push((format!("for ServiceAccount {account}: {why}"), account.to_owned()));
    }

    /// The rule's failures. They keep its harmless fields, and the access that it could compute.
    fn problems(&mut self, rule: &Rule) -> Vec<Problem> {
        let (mut failures, namespace) = (std::mem::take(&mut self.failures), &self.namespace.name);
        failures.dedup();
        let told = failures
            .iter()
            .take(TOLD)
            .map(|(why, _)| Problem::new(format!("rule {} failed: {why}", rule.name)));
        let mut problems = Vec::from_iter(told);
        if let Some(first) = problems.first_mut() {
            let keeps = match (&rule.generate, &rule.mutate) {
                (Some(generate), _) => generate.sketch(rule, namespace),
                (_, mutate) => (mutate
                    .iter()
                    .flat_map(|it| failures.iter().map(move |(_, account)| (it, account))))
                .map(|(mutate, account)| mutate.sketch(rule, namespace, account).map(Kept::from))
                .collect(),
            };
            let any_account =
                Account::new(ANY).label(ANY, ANY).pull_secret(ANY).automount_token(true);
            let sketches = keeps.unwrap_or_else(|_| vec![any_account.into()]);
            first.keeps.extend(sketches.into_iter().filter_map(Kept::harmless));
            first.keeps.append(&mut self.salvaged);
        }
        problems
    }
}
