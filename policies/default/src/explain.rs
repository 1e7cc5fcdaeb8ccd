//! Why each rule does or does not apply, for `sakeeper explain`.

use crate::Settings;
use crate::entry::Entry;
use crate::expression::{Expression, Object};
use crate::fuel::Shares;
use crate::reader::{Mode, Reader};
use crate::work::Work;
use sakeeper_guest::v2::*;

/// `works` are those of the rules that apply, once they are filled.
pub fn rules<'a>(
    settings: &'a Settings,
    request: &Request,
    namespace: Object<'a>,
    works: &[Work],
) -> Vec<RuleResult> {
    let rules = settings.rules(|_| true);
    let mut shares = Shares::new(request.limits.fuel / 6, rules.len());
    let mut results = Vec::new();
    for (index, rule) in rules {
        let unmet = rule.filter.unmet(&request.namespace, "match").or_else(|| {
            let when = rule.when.as_ref()?;
            let holds = shares.spend(|fuel| {
                Reader::new(namespace, Mode::Evaluate(fuel)).holds("when", Some(when))
            });
            match holds {
                Ok(holds) => (!holds).then(|| format!("`{}` is false", when.1)),
                Err(fault) => Some(fault.describe()),
            }
        });
        let mut result = RuleResult::new(rule.title(index), unmet);
        let is_its_own = |work: &&Work| work.rule == result.name;
        // One batch does not have all the accounts that an entry could be about.
        let is_known =
            |work: &&Work| request.batch.is_none() || !matches!(work.entry, Entry::Account(_));
        let remarks = works.iter().filter(is_its_own).filter(is_known).filter_map(why_idle);
        result.remarks = Vec::from_iter(remarks.filter(|_| result.unmet.is_none()));
        results.push(result);
    }
    results
}

fn why_idle(work: &Work) -> Option<String> {
    let (kind, name, for_each, when) = work.entry.header();
    let is_unconditional = for_each.is_none() && when.is_none() && work.pattern().is_none();
    if is_unconditional || !work.wishes.is_empty() || !work.problems().is_empty() {
        return None;
    }
    let causes = [
        for_each.map(|Expression(_, source)| format!("`{source}` is empty")),
        work.pattern().map(|_| "no account matches".to_owned()),
        when.map(|Expression(_, source)| format!("`{source}` is false")),
    ];
    let causes = Vec::from_iter(causes.into_iter().flatten()).join(", or ");
    Some(format!("{kind} {name} is not wanted: {causes}"))
}
