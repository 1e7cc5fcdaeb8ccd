//! Converts the host's request to this library's types.

use super::account_fields::{AUTOMOUNT, PULL_SECRETS};
use super::bindings::exports::sakeeper::policy::decide as wit;
use crate::v2::{Batch, ExistingAccount, Limits, Request};
use crate::{Namespace, StringMap};

pub fn from_wit(request: wit::Request) -> Request {
    Request {
        namespace: Namespace {
            name: request.namespace.name,
            labels: request.namespace.labels.into_iter().collect(),
            annotations: request.namespace.annotations.into_iter().collect(),
        },
        existing: request.existing.into_iter().map(account_from_wit).collect(),
        batch: request.batch.map(|batch| Batch { start: batch.start, end: batch.end }),
        limits: Limits {
            fuel: request.limits.fuel,
            memory: request.limits.memory,
            decision_size: request.limits.decision_size,
            accounts: request.limits.accounts,
        },
        explain: request.extensions.iter().any(|(key, _)| key == "explain"),
    }
}

fn account_from_wit(account: wit::ExistingAccount) -> ExistingAccount {
    let mut annotations: StringMap = account.annotations.into_iter().collect();
    let image_pull_secrets = match annotations.remove(PULL_SECRETS) {
        Some(names) => names.split(',').map(String::from).collect(),
        None => Vec::new(),
    };
    let automount_token = annotations.remove(AUTOMOUNT).map(|value| value == "true");
    ExistingAccount {
        name: account.name,
        labels: account.labels.into_iter().collect(),
        annotations,
        image_pull_secrets,
        automount_token,
    }
}
