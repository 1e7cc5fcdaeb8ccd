//! What a guest says of itself, in the host's own types.

use super::bindings::wit;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sakeeper_engine::model::{AccountInput, Inputs, Keys, printable};

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// Selectors whose union covers the scope. `None`: any namespace may be in it.
    pub scope: Option<Vec<LabelSelector>>,
}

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
fn selector(given: wit::LabelSelector) -> LabelSelector {
    let mut selector = LabelSelector::default();
    if !given.match_labels.is_empty() {
        selector.match_labels = Some(given.match_labels.into_iter().collect());
    }
    if !given.match_expressions.is_empty() {
        let requirements = given.match_expressions.into_iter().map(requirement);
        selector.match_expressions = Some(requirements.collect());
    }
    selector
}

fn requirement(given: wit::Requirement) -> LabelSelectorRequirement {
    let operator = match given.operator {
        wit::Operator::In => "In",
        wit::Operator::NotIn => "NotIn",
        wit::Operator::Exists => "Exists",
        wit::Operator::DoesNotExist => "DoesNotExist",
    };
    let values = if given.values.is_empty() { None } else { Some(given.values) };
    LabelSelectorRequirement { key: given.key, operator: operator.to_owned(), values }
}
