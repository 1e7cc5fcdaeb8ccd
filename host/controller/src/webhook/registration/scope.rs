//! Which namespaces the API server should call the webhook for.
//!
//! A webhook has one `namespaceSelector`, and a selector cannot say "or". So if one policy serves
//! `team=a` and another `env=dev`, there are two selectors, and each gets a webhook of its own.

use crate::policy_set::PolicySet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sakeeper_engine::model::names::{is_namespace_name, is_pattern};
use sakeeper_engine::model::{BoundaryNamespaces, NAME_LABEL};

/// Each selector costs the API server a webhook of its own, so more than this become "all".
const MAX_SELECTORS: usize = 16;

/// The scopes that the policies' modules describe, narrowed to `--namespaces` if that lists any.
pub fn namespace_selectors(set: &PolicySet, namespaces: &[String]) -> Vec<LabelSelector> {
    let selectors = described_selectors(set).into_iter();
    selectors.map(|selector| narrowed(selector, namespaces)).collect()
}

pub fn watched_namespaces(namespaces: &[String]) -> LabelSelector {
    narrowed(LabelSelector::default(), namespaces)
}

fn narrowed(mut selector: LabelSelector, namespaces: &[String]) -> LabelSelector {
    if !namespaces.is_empty() {
        selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: NAME_LABEL.to_owned(),
            operator: "In".to_owned(),
            values: Some(namespaces.to_vec()),
        });
    }
    selector
}

fn described_selectors(set: &PolicySet) -> Vec<LabelSelector> {
    let every_namespace = LabelSelector::default();
    let mut selectors = Vec::new();
    for policy in set.policies() {
        let Some(guest) = policy.guest() else { continue };
        let scope = match (set.boundary_of(&policy.name), &guest.description.scope) {
            (Some(boundary), _) => Vec::from_iter(selector_for(&boundary.namespaces)),
            (None, Some(scope)) => scope.clone(),
            (None, None) => return vec![every_namespace],
        };
        for selector in scope {
            if selector == every_namespace {
                return vec![every_namespace];
            }
            if !selectors.contains(&selector) {
                selectors.push(selector);
            }
            if selectors.len() > MAX_SELECTORS {
                return vec![every_namespace];
            }
        }
    }
    selectors
}

/// A team's module has no say in the selectors, or it could widen them or crowd the others out.
/// `None` if the boundary has no namespace.
fn selector_for(boundary: &BoundaryNamespaces) -> Option<LabelSelector> {
    let mut selector = LabelSelector::default();
    if !boundary.match_labels.is_empty() {
        selector.match_labels = Some(boundary.match_labels.pairs().iter().cloned().collect());
    }
    let Some(mut names) = boundary.names.clone() else { return Some(selector) };
    // A selector has no wildcards. The webhook itself still tests such names.
    if names.iter().any(|name| is_pattern(name)) {
        return Some(selector);
    }
    names.retain(|name| is_namespace_name(name));
    if names.is_empty() { None } else { Some(narrowed(selector, &names)) }
}
