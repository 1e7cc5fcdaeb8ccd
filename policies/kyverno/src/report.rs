//! What `sakeeper policy import` prints: refusals, differences from Kyverno, and the grants.

use crate::document::{Refusal, Rule};
use crate::generate::SOME_NAMESPACE;
use crate::matching::Kind;
use crate::objects::ANY;
use sakeeper_guest::log;
use sakeeper_guest::v2::*;
use std::collections::BTreeSet;

pub fn log(rules: &[Rule], refusals: &[Refusal]) {
    refusals.iter().for_each(|refusal| log::warn(refusal.to_string()));
    if refusals.is_empty() {
        lines(rules).iter().for_each(log::info);
    }
}

pub fn lines(rules: &[Rule]) -> Vec<String> {
    let (mut lines, mut flags) = (Vec::new(), BTreeSet::new());
    for rule in rules {
        lines.extend(
            differences(rule)
                .map(|text| format!("rule {} differs from Kyverno: {text}", rule.name)),
        );
        let selects = std::iter::once(&rule.filter)
            .chain(&rule.exclude)
            .any(|it| it.has_namespace_selector());
        if selects && rule.filter.kind() == Ok(Kind::Namespace) {
            lines.push(format!("rule {}: as in Kyverno, a namespaceSelector never matches a Namespace; use selector", rule.name));
        }
        let objects = rule.generate.iter().flat_map(|it| it.sketch_anywhere(rule)).flatten();
        for (flag, value) in objects.flat_map(grants) {
            let value = value.replace(SOME_NAMESPACE, ANY);
            if flag != "subject" && value.contains(ANY) {
                lines.push(format!("rule {} needs an --allow-{flag} for each {value} that it comes to; `sakeeper plan` prints them", rule.name));
            } else {
                let is_plain =
                    value.chars().all(|c| c.is_ascii_alphanumeric() || "/:@=._-".contains(c));
                let value =
                    if is_plain { value } else { format!("'{}'", value.replace('\'', r"'\''")) };
                flags.insert(format!("--allow-{flag} {value}"));
            }
        }
    }
    lines.push(
        if flags.is_empty() { "It needs no grant by name." } else { "It needs these grants:" }
            .to_owned(),
    );
    lines.extend(flags.iter().map(|flag| format!("  {flag}")));
    lines
}

fn differences(rule: &Rule) -> impl Iterator<Item = &'static str> {
    let (generate, mutate) = (rule.generate.as_ref(), rule.mutate.as_ref());
    let patch = mutate.and_then(|it| it.sketch(rule, SOME_NAMESPACE, ANY).ok());
    let all = [
        (
            generate.is_some_and(|it| it.generate_existing != Some(true)),
            "existing namespaces are served too",
        ),
        (
            generate.is_some_and(|it| !it.synchronize),
            "drift is repaired, and what is no longer wanted is withdrawn",
        ),
        (
            mutate.is_some(),
            "existing accounts are changed too, drift is repaired, and what is no longer wanted is withdrawn",
        ),
        (
            patch.is_some_and(|it| !it.image_pull_secrets.is_empty()),
            "pull secrets are added to an account's own, and do not replace them",
        ),
        (
            mutate.is_some_and(|it| it.replaces_a_map),
            "an account's other labels and annotations stay",
        ),
    ];
    all.into_iter().filter_map(|(applies, text)| applies.then_some(text))
}

fn grants(object: Kept) -> Vec<(&'static str, String)> {
    let subject = |subject| match subject {
        Subject::User(name) => Some(format!("User/{name}")),
        Subject::Group(name) => Some(format!("Group/{name}")),
        Subject::Account { namespace: Some(home), name } if home != SOME_NAMESPACE => {
            Some(format!("ServiceAccount/{home}/{name}"))
        }
        _ => None,
    };
    match object {
        Kept::Binding(Binding { role, subjects, .. }) => {
            let role = match role {
                Role::ClusterRole(name) => format!("ClusterRole/{name}"),
                Role::Role(name) => format!("Role/{name}"),
            };
            subjects
                .into_iter()
                .filter_map(subject)
                .map(|it| ("subject", it))
                .chain([("role", role)])
                .collect()
        }
        Kept::Secret(SecretCopy { name, source, .. }) if source.ends_with(&format!("/{name}")) => {
            vec![("secret", source)]
        }
        Kept::Secret(SecretCopy { name, source, .. }) => {
            vec![("secret", format!("{source}={name}"))]
        }
        _ => Vec::new(),
    }
}
