//! Turns one change into one API call.

use crate::cluster::{ApiError, Caches, Client, Failure, Kind, Store, Write};
use crate::model::ownership::{ANNOTATION, Ownership};
use crate::model::wire::Trimmed;
use crate::model::{Account, Fields, Meta, Subject};
use crate::plan::{Change, ObjectId, patch};
use crate::telemetry::metrics::METRICS;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub enum Applied {
    Written,
    /// The cache was behind and has been refreshed; plan again.
    Outdated,
    /// Someone else did it, or the namespace is going away.
    Needless,
}

enum Call<'a> {
    Create(Value),
    Patch(&'a Meta, Value),
    Delete(&'a Meta),
}

pub async fn apply(
    client: &Client,
    caches: &Caches,
    namespace: &str,
    change: &Change,
) -> Result<Applied, ApiError> {
    let (call, object) = (call_for(namespace, change), change.object());
    let applied = match (&object, &caches.bindings) {
        (ObjectId::Account(_), _) => {
            send::<Account>(client, Kind::ACCOUNT, &caches.accounts, namespace, change, call).await
        }
        (ObjectId::Binding(_), Some(store)) => {
            send(client, Kind::BINDING, store, namespace, change, call).await
        }
        (ObjectId::Binding(_), None) => Ok(Applied::Needless),
    };
    if matches!(applied, Ok(Applied::Written)) {
        METRICS
            .changes
            .get_or_create(&[("kind", object.kind()), ("action", change.action())])
            .inc();
        log_change(namespace, change, "");
    }
    applied
}

pub fn log_change(namespace: &str, change: &Change, mood: &str) {
    let edits: Vec<String> = change.edits(namespace).iter().map(ToString::to_string).collect();
    let (colon, edits) = (if edits.is_empty() { "" } else { ": " }, edits.join(", "));
    tracing::info!(%namespace, "{mood}{} {}{colon}{edits}", change.action(), change.object());
}

fn call_for<'a>(namespace: &str, change: &'a Change) -> Call<'a> {
    match change {
        Change::CreateAccount { name, fields } => {
            let mut body = patch::merge_patch(&Fields::default(), fields);
            body["metadata"]["name"] = json!(name);
            Call::Create(body)
        }
        Change::UpdateAccount { before, after, .. } => {
            Call::Patch(&before.meta, patch::merge_patch(&before.fields, after))
        }
        Change::DeleteAccount(account) => Call::Delete(&account.meta),
        Change::CreateBinding { account, role } => {
            let object = change.object();
            let record = Ownership::new(namespace, object.name(), true).to_annotation();
            Call::Create(json!({
                "metadata": {"name": object.name(), "annotations": {ANNOTATION: record}},
                "roleRef": {
                    "apiGroup": "rbac.authorization.k8s.io",
                    "kind": role.kind(),
                    "name": role.name(),
                },
                "subjects": [Subject::account(namespace, account)],
            }))
        }
        Change::UpdateBinding { before, subject } => {
            Call::Patch(&before.meta, json!({"subjects": [subject]}))
        }
        Change::DeleteBinding(binding) => Call::Delete(&binding.meta),
    }
}

async fn send<T: Trimmed>(
    client: &Client,
    kind: Kind,
    store: &Store<T>,
    namespace: &str,
    change: &Change,
    call: Call<'_>,
) -> Result<Applied, ApiError> {
    let target = kind.within(namespace).named(change.object().name());
    let forget = |meta: &Meta| store.forget(namespace, &meta.name, &meta.uid);
    let (known, result) = match call {
        Call::Create(body) => {
            (None, client.write(&target, Write::Create(&body)).await.map(|wire| store.learn(wire)))
        }
        Call::Patch(meta, mut body) => {
            // A list is replaced whole, so the write must fail if anyone else got in first.
            body["metadata"]["resourceVersion"] = json!(meta.version.to_string());
            let result = client.write(&target, Write::MergePatch(&body)).await;
            (Some(meta), result.map(|wire| store.learn(wire)))
        }
        Call::Delete(meta) => {
            let result = client.write(&target, Write::Delete { uid: &meta.uid }).await;
            (Some(meta), result.map(|IgnoredAny| forget(meta)))
        }
    };
    let Err(error) = result else { return Ok(Applied::Written) };
    match error.failure {
        Failure::NamespaceTerminating | Failure::NoNamespace => Ok(Applied::Needless),
        Failure::AlreadyExists if change.creates_bare_account() => Ok(Applied::Needless),
        _ if error.is_lost_race() || (error.is_not_found() && known.is_some()) => {
            match client.get(&target).await? {
                Some(wire) => store.learn(wire),
                None => known.into_iter().for_each(forget),
            }
            Ok(Applied::Outdated)
        }
        _ => Err(error),
    }
}
