//! Which namespaces the API server should call the webhook for.
//!
//! A webhook has one `namespaceSelector`, and a selector cannot say "or". So if one policy serves
//! `team=a` and another `env=dev`, there are two selectors, and each gets a webhook of its own.

use crate::policy_set::PolicySet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sakeeper_engine::model::NAME_LABEL;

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
    for guest in set.policies().iter().filter_map(|policy| policy.guest()) {
        let Some(scope) = &guest.description.scope else { return vec![every_namespace] };
        for selector in scope {
            if !selectors.contains(selector) {
                selectors.push(selector.clone());
            }
            if *selector == every_namespace || selectors.len() > MAX_SELECTORS {
                return vec![every_namespace];
            }
        }
    }
    selectors
}
