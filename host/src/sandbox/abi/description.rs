//! What a guest says of itself, in the host's own types.

use super::wit;
use crate::model::{AccountInput, Inputs, Keys, printable};
use crate::sandbox::Description;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

pub fn described(given: wit::Description) -> (Description, Inputs) {
    let description = Description {
        name: printable(&given.name),
        version: printable(&given.version),
        scope: given.scope.map(|all| all.into_iter().map(selector).collect()),
    };
    (description, given.inputs.map(inputs).unwrap_or_default())
}

fn inputs(given: wit::Inputs) -> Inputs {
    Inputs {
        namespace_labels: Keys::new(given.namespace_labels),
        namespace_annotations: Keys::new(given.namespace_annotations),
        accounts: match given.accounts {
            wit::AccountInput::Unread => AccountInput::Unread,
            wit::AccountInput::Together => AccountInput::Together,
            wit::AccountInput::Batched => AccountInput::Batched,
        },
        account_labels: Keys::new(given.account_labels),
        account_annotations: Keys::new(given.account_annotations),
    }
}

/// Empty parts are left out, as the API server leaves them out, so that the two compare equal.
fn selector(selector: wit::LabelSelector) -> LabelSelector {
    let wit::LabelSelector { match_labels, match_expressions } = selector;
    let requirement = |wit::Requirement { key, operator, values }| {
        let operator = ["In", "NotIn", "Exists", "DoesNotExist"][operator as usize].to_owned();
        LabelSelectorRequirement { key, operator, values: Some(values).filter(|v| !v.is_empty()) }
    };
    let expressions: Vec<_> = match_expressions.into_iter().map(requirement).collect();
    LabelSelector {
        match_labels: (!match_labels.is_empty()).then(|| match_labels.into_iter().collect()),
        match_expressions: (!expressions.is_empty()).then_some(expressions),
    }
}
