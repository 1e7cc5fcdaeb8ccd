//! ServiceAccounts, which sakeeper shares field by field with their other writers.

pub mod fields;
mod plan;

pub use fields::Fields;

use super::{Edits, Managed, Planner, Protected, Reference, distinct};
use crate::model::names::{is_key, is_label_value, is_object_name};
use crate::model::ownership::{ANNOTATION, Provenance};
use crate::model::{Decision, Grants, LAST_APPLIED, Meta, Metadata, StringMap, Trimmed};
use crate::model::{WantedAccount, hash};
use serde_json::{Map, Value, json};

/// Kubernetes' own limit on an object's annotations; we apply it to all of an account's fields.
const ACCOUNT_BYTES: usize = 256 << 10;
const PULL_SECRETS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceAccount {
    pub meta: Meta,
    pub fields: Fields,
    pub(crate) provenance: Provenance,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountWire {
    pub metadata: Metadata,
    image_pull_secrets: Option<Vec<Reference>>,
    automount_service_account_token: Option<bool>,
}

impl Trimmed for ServiceAccount {
    type Wire = AccountWire;

    fn metadata(wire: &AccountWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(wire: AccountWire) -> Option<Self> {
        let mut metadata = wire.metadata;
        let (ownership, provenance) = metadata.take_ownership();
        metadata.annotations.set(LAST_APPLIED, None);
        let secrets = wire.image_pull_secrets.unwrap_or_default();
        let meta = metadata.take_meta();
        let fields = Fields {
            labels: metadata.labels,
            annotations: metadata.annotations,
            pull_secrets: secrets.iter().map(|secret| secret.name.clone()).collect(),
            automount: wire.automount_service_account_token,
            ownership: ownership.map(Box::new),
        };
        Some(Self { meta, fields, provenance })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Managed for ServiceAccount {
    type Api = k8s_openapi::api::core::v1::ServiceAccount;

    fn is_granted(_: &Grants) -> bool {
        true
    }

    fn authorize(decision: &mut Decision, protected: &mut Protected, _: &Grants) {
        let Decision::InScope { accounts, problems } = decision else { return };
        accounts.sort_by(|a, b| a.name.cmp(&b.name));
        for mut account in std::mem::take(accounts) {
            let repeated = accounts.last().is_some_and(|last| last.name == account.name);
            distinct(&mut account.pull_secrets);
            match if repeated { Err("it is listed twice".to_owned()) } else { validate(&account) } {
                Ok(()) => accounts.push(account),
                Err(why) => {
                    problems.push(format!("account {:?} is refused: {why}", account.name));
                    plan::join(
                        protected.accounts.entry(account.name.clone()).or_default(),
                        &account,
                    );
                }
            }
        }
    }

    fn plan(planner: &mut Planner) {
        let (decision, snapshot) = (planner.decision, planner.snapshot);
        for wanted in decision.accounts() {
            if wanted.create && snapshot.get::<Self>(&wanted.name).is_none() {
                planner.plan.changes.push(Self::create(snapshot.name(), wanted));
            }
        }
        for account in snapshot.all::<Self>() {
            account.plan_existing(decision.account(&account.meta.name), planner);
        }
    }

    fn patch(before: Option<&Self>, after: &Self, _: &str) -> Value {
        let blank = Fields::default();
        let restates = before.is_some_and(|before| before.provenance != after.provenance);
        let (before, after) = (before.map_or(&blank, |before| &before.fields), &after.fields);
        let mut annotations = changed_keys(&before.annotations, &after.annotations);
        if restates || before.ownership != after.ownership {
            let record = after.ownership.as_ref().map(|record| record.to_annotation());
            annotations.insert(ANNOTATION.to_owned(), json!(record));
        }
        let labels = changed_keys(&before.labels, &after.labels);
        let mut patch = json!({});
        for (field, keys) in [("labels", labels), ("annotations", annotations)] {
            if !keys.is_empty() {
                patch["metadata"][field] = keys.into();
            }
        }
        if before.pull_secrets != after.pull_secrets {
            let entries = after.pull_secrets.iter().map(|name| json!({"name": name}));
            patch["imagePullSecrets"] = entries.collect();
        }
        if before.automount != after.automount {
            patch["automountServiceAccountToken"] = json!(after.automount);
        }
        patch
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str, edits: &mut Edits) {
        let blank = Fields::default();
        let (old, new) = (before.map_or(&blank, |before| &before.fields), &after.fields);
        edits.map("labels", &old.labels, &new.labels);
        edits.map("annotations", &old.annotations, &new.annotations);
        edits.list("imagePullSecrets", &old.pull_secrets, &new.pull_secrets);
        edits.value("automountServiceAccountToken", old.automount, new.automount);
        if before.is_some() && edits.0.is_empty() {
            let record = |fields: &Fields| Some(fields.ownership.as_ref()?.to_annotation());
            let from = record(old).filter(|_| old.ownership != new.ownership);
            edits.value(&format!("annotations[{ANNOTATION}]"), from, record(new));
        }
    }

    fn is_marked(&self) -> bool {
        self.fields.ownership.is_some()
    }

    fn intent(&self) -> u64 {
        let Some(record) = &self.fields.ownership else { return 0 };
        let keys = record.labels.iter().chain(&record.annotations);
        let values: Vec<(&String, &String)> = keys.map(|(key, claim)| (key, &claim.set)).collect();
        hash((values, &record.image_pull_secrets, record.automount.as_ref().map(|claim| claim.set)))
    }
}

fn changed_keys(before: &StringMap, after: &StringMap) -> Map<String, Value> {
    let keys = before.pairs().iter().chain(after.pairs()).map(|(key, _)| key);
    let changed = keys.filter(|key| before.get(key) != after.get(key));
    changed.map(|key| (key.clone(), json!(after.get(key)))).collect()
}

fn validate(account: &WantedAccount) -> Result<(), String> {
    let require = |valid: bool, text: &str, fault: &str| {
        if valid { Ok(()) } else { Err(format!("{text:?} is {fault}")) }
    };
    require(is_object_name(&account.name), &account.name, "not a valid name")?;
    for (key, value) in account.labels.pairs() {
        require(is_key(key), key, "not a valid label key")?;
        require(is_label_value(value), value, "not a valid label value")?;
    }
    for (key, _) in account.annotations.pairs() {
        require(is_key(&key.to_ascii_lowercase()), key, "not a valid annotation key")?;
    }
    let mut bytes = 0;
    for (key, value) in account.labels.pairs().iter().chain(account.annotations.pairs()) {
        require(!is_reserved(key), key, "a reserved key; choose another")?;
        bytes += key.len() + value.len();
    }
    for secret in &account.pull_secrets {
        require(is_object_name(secret), secret, "not a valid name for a pull secret")?;
    }
    if bytes > ACCOUNT_BYTES || account.pull_secrets.len() > PULL_SECRETS {
        return Err(format!("it has over 256 KiB of metadata or {PULL_SECRETS} pull secrets"));
    }
    Ok(())
}

fn is_reserved(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix == "sakeeper.dev"
        || prefix.ends_with(".sakeeper.dev")
        || key == LAST_APPLIED
        || key.starts_with("kubernetes.io/service-account.")
}
