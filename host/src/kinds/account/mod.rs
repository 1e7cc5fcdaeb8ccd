//! ServiceAccounts, which sakeeper shares field by field with their other writers.

mod checks;
pub mod fields;
mod plan;

pub use fields::Fields;

use super::{Edits, Managed, Planner, Protected, Reference, distinct};
use crate::model::managers::Appliers;
use crate::model::ownership::{ANNOTATION, Ownership, Provenance};
use crate::model::{
    DEFAULT_ACCOUNT, Decision, Grants, LAST_APPLIED, Meta, Metadata, StringMap, Trimmed,
};
use crate::model::{WantedAccount, hash};
use serde_json::{Map, Value, json};

/// The marks of Helm, Argo CD and Flux on what they will delete themselves.
const OWNER_ANNOTATIONS: [&str; 2] =
    ["meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id"];
const OWNER_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceAccount {
    pub meta: Meta,
    pub fields: Fields,
    pub(crate) provenance: Provenance,
    pub(crate) appliers: Appliers,
    /// The size of `kubectl apply`'s annotation, which is not kept.
    last_applied: usize,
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
        let (mut ownership, provenance) = metadata.take_ownership();
        let last_applied = metadata.annotations.set(LAST_APPLIED, None);
        let last_applied = last_applied.map_or(0, |text| LAST_APPLIED.len() + text.len());
        let appliers = Appliers::new(metadata.managed_fields.take());
        if let Some(record) = &mut ownership
            && has_an_owner(&metadata.labels, &metadata.annotations, record)
        {
            (record.created, record.restored) = (false, false);
        }
        let secrets = wire.image_pull_secrets.unwrap_or_default();
        let meta = metadata.take_meta();
        let fields = Fields {
            labels: metadata.labels,
            annotations: metadata.annotations,
            pull_secrets: secrets.iter().map(|secret| secret.name.clone()).collect(),
            automount: wire.automount_service_account_token,
            ownership: ownership.map(Box::new),
        };
        Some(Self { meta, fields, provenance, appliers, last_applied })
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
            match if repeated {
                Err("it is listed twice".to_owned())
            } else {
                checks::validate(&account)
            } {
                Ok(()) => accounts.push(account),
                Err(why) => {
                    problems.push(format!("account {:?} is refused: {why}", account.name));
                    let named = protected.accounts.entry(account.name.clone()).or_default();
                    plan::join(named, &account);
                    // Pods need it, whatever else was wanted of it.
                    if account.name == DEFAULT_ACCOUNT && account.create && !repeated {
                        let WantedAccount { name, create, reason, .. } = account;
                        accounts.push(WantedAccount { name, create, reason, ..Default::default() });
                    }
                }
            }
        }
    }

    fn plan(planner: &mut Planner) {
        let (decision, snapshot) = (planner.decision, planner.snapshot);
        let others = decision.accounts().iter().filter(|wanted| wanted.name != DEFAULT_ACCOUNT);
        for wanted in decision.account(DEFAULT_ACCOUNT).into_iter().chain(others) {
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

    fn hand_back(before: &Self, after: &Self) -> Option<Value> {
        let is_rewritten = before.provenance != after.provenance
            || before.fields.ownership != after.fields.ownership;
        let record = is_rewritten.then_some(after.fields.ownership.is_some());
        (!before.appliers.is_empty()).then(|| before.appliers.put_back(record))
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

impl ServiceAccount {
    /// Whether someone keeps a manifest of it, which they apply whole.
    pub fn is_applied(&self) -> bool {
        let Fields { labels, annotations, .. } = &self.fields;
        !self.appliers.is_empty()
            || self.last_applied > 0
            || has_an_owner(labels, annotations, &Ownership::default())
    }
}

fn changed_keys(before: &StringMap, after: &StringMap) -> Map<String, Value> {
    let keys = before.pairs().iter().chain(after.pairs()).map(|(key, _)| key);
    let changed = keys.filter(|key| before.get(key) != after.get(key));
    changed.map(|key| (key.clone(), json!(after.get(key)))).collect()
}

/// Whether a deployment tool has taken the account, by a mark that is not the policy's own.
fn has_an_owner(labels: &StringMap, annotations: &StringMap, record: &Ownership) -> bool {
    let is_annotated =
        |key: &&str| annotations.get(key).is_some() && !record.annotations.contains_key(*key);
    OWNER_ANNOTATIONS.iter().any(is_annotated)
        || (labels.get(OWNER_LABEL).is_some() && !record.labels.contains_key(OWNER_LABEL))
}
