//! From the rules that match to a decision. Whatever a tenant writes, it stays within the call's
//! limits, by giving up the entries that take the most.

use crate::entry::{Entry, Wish};
use crate::expression::Object;
use crate::fuel::{PER_BYTE_OF_MEMORY, Shares};
use crate::reader::{Mode, Reader};
use crate::work::Work;
use crate::{Settings, explain, size};
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::*;
use std::collections::{BTreeMap, BTreeSet};

pub fn decide(settings: &Settings, request: &Request) -> Decision {
    let Namespace { name, labels, annotations } = &request.namespace;
    let namespace = Object { name, labels, annotations };
    // Half is left for reading the request and for what is not metered.
    let fuel = (request.limits.fuel / 2).min(request.limits.memory / 4 * PER_BYTE_OF_MEMORY);
    let mut problems = Vec::new();
    let mut works = find_work(settings, request, namespace, fuel / 3, &mut problems);
    limit_counts(&mut works, settings.ensure_default, request.limits.accounts as usize);
    if !request.covers_namespace() {
        problems.clear();
        works.retain(|work| matches!(work.entry, Entry::Account(_)));
        works.iter_mut().for_each(Work::forget_failures);
    }

    let mut shares = Shares::new(fuel / 3 * 2, works.len());
    let existing = request.existing.iter();
    let existing = existing.map(|it| Object {
        name: &it.name,
        labels: &it.labels,
        annotations: &it.annotations,
    });
    let existing = Vec::from_iter(existing);
    for work in works.iter_mut().filter(|work| work.pattern().is_none()) {
        let is_account = matches!(work.entry, Entry::Account(_));
        shares.spend(|fuel| work.fill(&existing, |name| !is_account || request.covers(name), fuel));
    }
    let default = settings.ensure_default && request.covers("default");
    let default = default.then(|| Account::new("default").because("ensureDefault"));
    // Patterns also amend what later rules create, so they wait until all names are known.
    let mut reserved = 0;
    let mut skipped = BTreeSet::new();
    if works.iter().any(|work| work.pattern().is_some()) {
        let mut accounts = with_created(existing, default.as_ref(), &works);
        skipped = add_skipped(&mut accounts, &problems, &works, request);
        reserved = accounts.iter().map(|account| size::RECORD + account.name.len()).sum();
        for work in works.iter_mut().filter(|work| work.pattern().is_some()) {
            shares.spend(|fuel| work.fill(&accounts, |_| true, fuel));
        }
    }
    reserved += problems.iter().map(size::of_problem).sum::<usize>();
    limit_size(&mut works, request, reserved);

    problems.extend(works.iter().flat_map(Work::problems));
    keep_what_patterns_gave(&mut problems, &works, namespace);
    keep_what_patterns_want(&mut problems, &mut works, &skipped);
    problems.sort_by(|a, b| a.message.cmp(&b.message));
    problems.dedup_by(|later, first| {
        let is_same = later.message == first.message;
        first.keeps.extend(later.keeps.extract_if(.., |_| is_same));
        is_same
    });
    let rules = (request.explain && request.covers_namespace())
        .then(|| explain::rules(settings, request, namespace, &works));
    let (mut accounts, mut bindings, mut secrets) =
        (Vec::from_iter(default), Vec::new(), Vec::new());
    for wish in works.into_iter().flat_map(|work| work.wishes) {
        match wish {
            Wish::Account(account) => accounts.push(account),
            Wish::Binding(binding) => bindings.push(binding),
            Wish::Secret(copy) => secrets.push(copy),
        }
    }
    let mut decision = Decision::want(accounts).with_bindings(bindings).with_secrets(secrets);
    decision.rules = rules.unwrap_or_default();
    decision.with_problems(problems)
}

/// The entries of the rules that apply, each with its targets.
fn find_work<'a>(
    settings: &'a Settings,
    request: &Request,
    namespace: Object<'a>,
    fuel: u64,
    problems: &mut Vec<Problem>,
) -> Vec<Work<'a>> {
    let rules = settings.rules(|filter| filter.matches(&request.namespace));
    let mut shares =
        Shares::new(fuel, rules.iter().map(|(_, rule)| 1 + rule.entries().count()).sum());
    let mut works = Vec::new();
    for (index, rule) in rules {
        let when = rule.when.as_ref();
        match shares.spend(|fuel| Reader::new(namespace, Mode::Evaluate(fuel)).holds("when", when))
        {
            Ok(false) => {}
            Ok(true) => {
                let title = rule.title(index).leak();
                for entry in rule.entries() {
                    let mut work = Work::new(title, entry, namespace);
                    shares.spend(|fuel| work.find_targets(fuel));
                    works.push(work);
                }
            }
            Err(fault) => {
                let problem = Problem::new(format!(
                    "{} was skipped: {}",
                    rule.title(index),
                    fault.describe()
                ));
                let keeps = rule.entries().filter_map(|entry| entry.kept(None, namespace));
                problems.push(keeps.fold(problem, Problem::keeping));
            }
        }
    }
    works
}

/// Gives up each `forEach` that would make too many objects of its kind, the longest first.
fn limit_counts(works: &mut [Work], ensure_default: bool, most: usize) {
    if works.iter().map(|work| work.targets.len()).sum::<usize>() < most {
        return;
    }
    let mut works = Vec::from_iter(works.iter_mut().filter(|work| work.pattern().is_none()));
    works.sort_by_key(|work| (work.entry.header().2.is_some(), work.targets.len()));
    let mut taken: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    taken.entry("account").or_default().extend(ensure_default.then(|| "default".to_owned()));
    for work in works {
        let (kind, _, for_each, _) = work.entry.header();
        let taken = taken.entry(kind).or_default();
        let new = work.targets.iter().map(|(name, _)| name).filter(|name| !taken.contains(*name));
        let new = BTreeSet::from_iter(new);
        if for_each.is_some() && !new.is_empty() && taken.len() + new.len() > most {
            work.give_up(format!(
                "forEach would make more than {most} {kind}s; shorten the list, or raise --max-accounts"
            ));
        } else {
            taken.extend(new.into_iter().cloned());
        }
    }
}

/// The accounts that a pattern sees, with the labels and annotations that entries give by name.
fn with_created<'a>(
    existing: Vec<Object<'a>>,
    default: Option<&Account>,
    works: &[Work],
) -> Vec<Object<'a>> {
    let mut all = BTreeMap::from_iter(existing.into_iter().map(|account| (account.name, account)));
    let wishes = works.iter().flat_map(|work| &work.wishes);
    let created =
        wishes.filter_map(|wish| if let Wish::Account(it) = wish { Some(it) } else { None });
    let mut by_name: BTreeMap<&str, Vec<&Account>> = BTreeMap::new();
    default.into_iter().chain(created).for_each(|it| by_name.entry(&it.name).or_default().push(it));
    for (name, wishes) in by_name {
        let name = &*name.to_owned().leak();
        let account = all.entry(name).or_insert(Object::named(name));
        let overlay = |base: &'a StringMap, of: fn(&Account) -> &StringMap| {
            let mut more = wishes.iter().flat_map(|wish| of(wish).clone()).peekable();
            if more.peek().is_none() {
                return base;
            }
            let mut joined = base.clone();
            joined.extend(more);
            &*Box::leak(Box::new(joined))
        };
        account.labels = overlay(account.labels, |wish| &wish.labels);
        account.annotations = overlay(account.annotations, |wish| &wish.annotations);
    }
    all.into_values().collect()
}

/// Lets patterns see the accounts of skipped entries, which stay. Returns those that it added.
fn add_skipped(
    accounts: &mut Vec<Object>,
    problems: &[Problem],
    works: &[Work],
    request: &Request,
) -> BTreeSet<&'static str> {
    let of_rules = problems.iter().flat_map(|problem| problem.keeps.clone());
    let mut added = BTreeSet::new();
    for kept in of_rules.chain(works.iter().flat_map(Work::kept)) {
        let (Kept::Fields(account) | Kept::Values(account)) = kept else { continue };
        let is_seen = accounts.binary_search_by(|seen| seen.name.cmp(&account.name)).is_ok();
        if !is_seen && !account.name.contains(Glob::WILDCARDS) && request.covers(&account.name) {
            added.insert(&*account.name.leak());
        }
    }
    accounts.extend(added.iter().map(|name| Object::named(name)));
    accounts.sort_by_key(|account| account.name);
    added
}

/// A skipped account is not wanted, so what patterns want of it is only kept.
fn keep_what_patterns_want(problems: &mut [Problem], works: &mut [Work], skipped: &BTreeSet<&str>) {
    let is_skipped = |wish: &mut Wish| matches!(wish, Wish::Account(account) if skipped.contains(&*account.name));
    let wishes = works.iter_mut().flat_map(|work| work.wishes.extract_if(.., is_skipped));
    let kept = Vec::from_iter(wishes.filter_map(|wish| Kept::from(wish).computed()));
    if let Some(first) = problems.first_mut() {
        first.keeps.extend(kept);
    }
}

/// Gives up the largest entries until the decision fits. What is wanted of a single account under
/// a fixed name, in fixed words, is the author's to shrink.
fn limit_size(works: &mut [Work], request: &Request, reserved: usize) {
    let size =
        |work: &Work| work.size + work.problems().iter().map(size::of_problem).sum::<usize>();
    // An eighth is left for what patterns keep.
    let room = usize::try_from(request.limits.decision_size / 8 * 7).unwrap_or(usize::MAX);
    let mut total = reserved + works.iter().map(size).sum::<usize>();
    if total <= room {
        return;
    }
    let mut works = Vec::from_iter(works.iter_mut().map(|work| (size(work), work)));
    works.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    for (before, work) in works {
        let varies = request.batch.is_some() || !work.entry.is_fixed(work.namespace);
        if total > room && varies && before > size::RECORD {
            work.give_up("it takes too much of the decision; make its values smaller, or raise --max-decision-size".to_owned());
            total = total - before + size(work);
        }
    }
}

/// A skipped entry's account stays, even if its name is not known. So do the harmless fields that
/// patterns gave it.
fn keep_what_patterns_gave<'a>(
    problems: &mut [Problem],
    works: &[Work<'a>],
    namespace: Object<'a>,
) {
    const MOST: usize = 64;
    let keeps = problems.iter().flat_map(|problem| &problem.keeps);
    let skipped = BTreeSet::from_iter(keeps.filter_map(|kept| match kept {
        Kept::Fields(account) if account.create => Some(account.name.clone()),
        _ => None,
    }));
    let Some(first) = problems.first_mut().filter(|_| !skipped.is_empty()) else { return };
    let patterns = Vec::from_iter(works.iter().filter(|work| work.pattern().is_some()));
    for work in &patterns {
        let Some(Kept::Fields(fields)) = work.entry.kept(None, namespace) else { continue };
        if skipped.len() * patterns.len() > MOST {
            first.keeps.push(fields.into());
            continue;
        }
        let glob = Glob::new(&fields.name);
        let names = skipped.iter().filter(|name| name.contains('*') || glob.matches(name));
        first.keeps.extend(names.filter_map(|name| work.entry.kept(Some(name), namespace)));
    }
}
