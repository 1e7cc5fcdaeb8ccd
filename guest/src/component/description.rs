//! Converts a policy's scope and inputs to the types that `describe` returns.

use super::account_fields::{AUTOMOUNT, PULL_SECRETS};
use super::bindings::exports::sakeeper::policy::decide as wit;
use crate::selector::{Condition, Requirement, Selector};
use crate::v2::{AccountInput, Inputs};
use std::collections::BTreeSet;

pub fn inputs_to_wit(mut inputs: Inputs) -> wit::Inputs {
    if inputs.account_fields {
        // The fields have to be asked for by name, so "all annotations" is spelled out as `*`.
        let keys =
            inputs.account_annotations.get_or_insert_with(|| BTreeSet::from(["*".to_owned()]));
        keys.insert(AUTOMOUNT.to_owned());
        keys.insert(PULL_SECRETS.to_owned());
    }
    wit::Inputs {
        namespace_labels: inputs.namespace_labels.map(Vec::from_iter),
        namespace_annotations: inputs.namespace_annotations.map(Vec::from_iter),
        accounts: match inputs.accounts {
            AccountInput::Unread => wit::AccountInput::Unread,
            AccountInput::Together => wit::AccountInput::Together,
            AccountInput::Batched => wit::AccountInput::Batched,
        },
        account_labels: inputs.account_labels.map(Vec::from_iter),
        account_annotations: inputs.account_annotations.map(Vec::from_iter),
    }
}

pub fn scope_to_wit(selectors: Vec<Selector>) -> Vec<wit::LabelSelector> {
    selectors.into_iter().map(selector_to_wit).collect()
}

fn selector_to_wit(selector: Selector) -> wit::LabelSelector {
    let mut match_labels: Vec<(String, String)> = Vec::new();
    let mut match_expressions = Vec::new();
    for requirement in selector.requirements {
        // `matchLabels` is a map, so a second requirement on a key has to be an expression.
        if let Condition::In(values) = &requirement.condition
            && let [value] = values.as_slice()
            && !match_labels.iter().any(|(key, _)| *key == requirement.key)
        {
            match_labels.push((requirement.key, value.clone()));
        } else {
            match_expressions.push(requirement_to_wit(requirement));
        }
    }
    wit::LabelSelector { match_labels, match_expressions }
}

fn requirement_to_wit(requirement: Requirement) -> wit::Requirement {
    let operator = match requirement.condition {
        Condition::In(_) => wit::Operator::In,
        Condition::NotIn(_) => wit::Operator::NotIn,
        Condition::Exists => wit::Operator::Exists,
        Condition::DoesNotExist => wit::Operator::DoesNotExist,
        // The structured form has no comparisons, so they widen to "has the label".
        Condition::GreaterThan(_) | Condition::LessThan(_) => wit::Operator::Exists,
    };
    let values = match requirement.condition {
        Condition::In(values) | Condition::NotIn(values) => values,
        _ => Vec::new(),
    };
    wit::Requirement { key: requirement.key, operator, values }
}
