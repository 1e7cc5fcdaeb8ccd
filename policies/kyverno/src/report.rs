//! What `sakeeper policy import` prints: refusals, differences from Kyverno, and the grants.

use crate::document::Refusal;
use crate::kind::Kind;
use crate::matching::Match;
use crate::pattern::{ANY, SOME_NAMESPACE};
use crate::rule::Rule;
use sakeeper_guest::log;
use sakeeper_guest::v2::{Binding, Kept, Role, SecretCopy, Subject};
use std::collections::BTreeSet;

/// One of the controller's `--allow-*` flags, with its value.
struct Grant {
    flag: Flag,
    value: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Role,
    Subject,
    Secret,
}

impl Flag {
    fn name(self) -> &'static str {
        match self {
            Self::Role => "--allow-role",
            Self::Subject => "--allow-subject",
            Self::Secret => "--allow-secret",
        }
    }
}

pub fn log(rules: &[Rule], refusals: &[Refusal]) {
    for refusal in refusals {
        log::warn(refusal.to_string());
    }
    if refusals.is_empty() {
        for line in lines(rules) {
            log::info(line);
        }
    }
}

pub fn lines(rules: &[Rule]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut arguments = BTreeSet::new();
    for rule in rules {
        let name = &rule.name;
        for difference in differences(rule) {
            lines.push(format!("rule {name} differs from Kyverno: {difference}"));
        }
        if has_namespace_selector_on_namespace(rule) {
            lines.push(format!(
                "rule {name}: as in Kyverno, a namespaceSelector never matches a Namespace; \
                 use selector"
            ));
        }
        for grant in grants(rule) {
            let flag = grant.flag.name();
            let value = grant.value.replace(SOME_NAMESPACE, ANY);
            // Only a subject is offered with a wildcard in it.
            if value.contains(ANY) && grant.flag != Flag::Subject {
                lines.push(format!(
                    "rule {name} needs an {flag} for each {value} that it comes to; \
                     `sakeeper plan` prints them"
                ));
            } else {
                arguments.insert(format!("{flag} {}", quote_for_shell(value)));
            }
        }
    }
    if arguments.is_empty() {
        lines.push("It needs no grant by name.".to_owned());
    } else {
        lines.push("It needs these grants:".to_owned());
    }
    for argument in arguments {
        lines.push(format!("  {argument}"));
    }
    lines
}

fn differences(rule: &Rule) -> Vec<&'static str> {
    let mut differences = Vec::new();
    if let Some(generate) = &rule.generate {
        if generate.generate_existing != Some(true) {
            differences.push("existing namespaces are served too");
        }
        if !generate.synchronize {
            differences.push("drift is repaired, and what is no longer wanted is withdrawn");
        }
    }
    if let Some(mutate) = &rule.mutate {
        differences.push(
            "existing accounts are changed too, drift is repaired, \
             and what is no longer wanted is withdrawn",
        );
        let pattern = mutate.pattern(rule.trigger(), SOME_NAMESPACE, ANY);
        if pattern.is_ok_and(|account| !account.image_pull_secrets.is_empty()) {
            differences.push("pull secrets are added to an account's own, and do not replace them");
        }
        if mutate.replaces_a_map {
            differences.push("an account's other labels and annotations stay");
        }
    }
    differences
}

fn has_namespace_selector_on_namespace(rule: &Rule) -> bool {
    let has_selector = rule.include.has_namespace_selector()
        || rule.exclude.as_ref().is_some_and(Match::has_namespace_selector);
    has_selector && rule.include.kind() == Ok(Kind::Namespace)
}

fn grants(rule: &Rule) -> Vec<Grant> {
    let Some(generate) = &rule.generate else { return Vec::new() };
    let mut grants = Vec::new();
    for object in generate.patterns_in_any_namespace(rule.trigger()).unwrap_or_default() {
        match object {
            Kept::Binding(binding) => grants.extend(binding_grants(binding)),
            Kept::Secret(copy) => grants.push(secret_grant(copy)),
            _ => {}
        }
    }
    grants
}

fn binding_grants(binding: Binding) -> Vec<Grant> {
    let mut grants = Vec::new();
    for subject in binding.subjects {
        let value = match subject {
            Subject::User(name) => format!("User/{name}"),
            Subject::Group(name) => format!("Group/{name}"),
            Subject::Account { namespace: Some(namespace), name }
                if namespace != SOME_NAMESPACE =>
            {
                format!("ServiceAccount/{namespace}/{name}")
            }
            // An account of the binding's own namespace needs no grant.
            _ => continue,
        };
        grants.push(Grant { flag: Flag::Subject, value });
    }
    let role = match binding.role {
        Role::ClusterRole(name) => format!("ClusterRole/{name}"),
        Role::Role(name) => format!("Role/{name}"),
    };
    grants.push(Grant { flag: Flag::Role, value: role });
    grants
}

fn secret_grant(copy: SecretCopy) -> Grant {
    let SecretCopy { name, source, .. } = copy;
    let keeps_its_name = source.ends_with(&format!("/{name}"));
    let value = if keeps_its_name { source } else { format!("{source}={name}") };
    Grant { flag: Flag::Secret, value }
}

fn quote_for_shell(word: String) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "/:@=._-".contains(character);
    if word.chars().all(is_plain) {
        return word;
    }
    let escaped = word.replace('\'', r"'\''");
    format!("'{escaped}'")
}
