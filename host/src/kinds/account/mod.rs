//! ServiceAccounts, which sakeeper shares field by field with their other writers.

pub(super) mod checks;
pub mod fields;
mod owners;
mod plan;

pub use fields::Fields;

use super::{Edits, Managed, Planner, Reference, distinct};
use crate::model::WantedAccount;
use crate::model::managers::Appliers;
use crate::model::ownership::{ANNOTATION, Ownership, Provenance};
use crate::model::{
    DEFAULT_ACCOUNT, Grants, LAST_APPLIED, Meta, Metadata, StringMap, Trimmed, Wanted,
};
use serde_json::Value;

/// The marks of Helm, Argo CD and Flux on what they will delete themselves.
const OWNER_ANNOTATIONS: [&str; 2] =
    ["meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id"];
const OWNER_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
/// Argo CD may track by a label that charts set too, so there its name as a writer tells.
const OWNER_MANAGER: &str = "argocd-controller";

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
        if let Some(record) = &mut ownership
            && has_an_owner(&metadata, record)
        {
            (record.created, record.restored) = (false, false);
            record.held = None;
        }
        let appliers = Appliers::new(metadata.managed_fields.take());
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

    fn authorize(Wanted { accounts, problems, protected, .. }: &mut Wanted, _: &str, _: &Grants) {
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
                    protected.fields.entry(account.name.clone()).or_default().push(account.clone());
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
        let others = decision.accounts.iter().filter(|wanted| wanted.name != DEFAULT_ACCOUNT);
        for wanted in decision.account(DEFAULT_ACCOUNT).into_iter().chain(others) {
            if wanted.create && snapshot.get::<Self>(&wanted.name).is_none() {
                Self::plan_new(wanted, planner);
            }
        }
        for account in snapshot.all::<Self>() {
            account.plan_existing(decision.account(&account.meta.name), planner);
        }
    }

    fn patch(before: Option<&Self>, after: &Self, _: &str) -> Value {
        let blank = Fields::default();
        let restates = before.is_some_and(|before| before.provenance != after.provenance);
        fields::patch(before.map_or(&blank, |before| &before.fields), &after.fields, restates)
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str, edits: &mut Edits) {
        let blank = Fields::default();
        let (old, new) = (before.map_or(&blank, |before| &before.fields), &after.fields);
        edits.map("labels", &old.labels, &new.labels);
        edits.map("annotations", &old.annotations, &new.annotations);
        edits.list("imagePullSecrets", &old.pull_secrets, &new.pull_secrets);
        edits.value("automountServiceAccountToken", old.automount, new.automount);
        if before.is_some() && edits.0.is_empty() {
            let owners = |fields: &Fields| {
                fields.ownership.as_ref().map(|record| record.all_owners()).unwrap_or_default()
            };
            edits.owners(Some(&owners(old)), &owners(new));
        }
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
        self.fields.intent()
    }
}

impl ServiceAccount {
    /// Whether someone keeps a manifest of it, which they apply whole.
    pub fn is_applied(&self) -> bool {
        let Fields { labels, annotations, .. } = &self.fields;
        !self.appliers.is_empty()
            || self.last_applied > 0
            || has_an_owners_mark(labels, annotations, &Ownership::default())
    }
}

/// Whether a deployment tool has taken the account.
pub(crate) fn has_an_owner(metadata: &Metadata, record: &Ownership) -> bool {
    let mut managers = metadata.managed_fields.iter().flatten();
    managers.any(|entry| entry.manager == OWNER_MANAGER)
        || has_an_owners_mark(&metadata.labels, &metadata.annotations, record)
}

/// A mark that the policy itself has set does not count.
fn has_an_owners_mark(labels: &StringMap, annotations: &StringMap, record: &Ownership) -> bool {
    let is_annotated =
        |key: &&str| annotations.get(key).is_some() && !record.annotations.contains_key(*key);
    OWNER_ANNOTATIONS.iter().any(is_annotated)
        || (labels.get(OWNER_LABEL).is_some() && !record.labels.contains_key(OWNER_LABEL))
}
