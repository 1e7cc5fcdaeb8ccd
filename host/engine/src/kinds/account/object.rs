//! An account as it is cached and written.

use super::{Fields, fields};
use crate::model::managers::{Appliers, Manager};
use crate::model::ownership::{Ownership, Provenance};
use crate::model::{LAST_APPLIED, Meta, Metadata, StringMap, Trimmed};
use crate::objects::{Diff, Field, Kind, Managed};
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
    pub provenance: Provenance,
    pub appliers: Appliers,
    /// The size of the annotations that are not cached, such as `kubectl apply`'s.
    pub(super) uncached_annotations: usize,
    /// The keys of the annotations that were too long to cache.
    pub left_out: Vec<String>,
    pub(super) is_applied: bool,
}

#[derive(Clone, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountWire {
    pub metadata: Metadata,
    image_pull_secrets: Option<Vec<PullSecret>>,
    automount_service_account_token: Option<bool>,
}

#[derive(Clone, serde::Deserialize)]
struct PullSecret {
    #[serde(default)]
    name: Box<str>,
}

impl Trimmed for ServiceAccount {
    type Wire = AccountWire;

    fn metadata(wire: &AccountWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(wire: AccountWire) -> Option<Self> {
        let mut account = Self::whole(wire);
        let all_annotations = account.fields.annotations.bytes();
        account.fields.omit_long_lists();
        account.uncached_annotations += all_annotations - account.fields.annotations.bytes();
        Some(account)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl ServiceAccount {
    pub const KIND: Kind = Kind {
        name: "ServiceAccount",
        group: "",
        version: "v1",
        plural: "serviceaccounts",
        is_confidential: false,
    };
}

impl Managed for ServiceAccount {
    fn kind(&self) -> Kind {
        Self::KIND
    }

    fn patch(before: Option<&Self>, after: &Self, _: &str) -> Value {
        let blank = Fields::default();
        let old = before.map_or(&blank, |before| &before.fields);
        let restates_record = before.is_some_and(|before| before.provenance != after.provenance);
        fields::patch(old, &after.fields, restates_record)
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str) -> Diff {
        let blank = Fields::default();
        let old = before.map_or(&blank, |before| &before.fields);
        let new = &after.fields;
        let mut diff = Diff::default();
        diff.map(Field::Label, &old.labels, &new.labels);
        diff.map(Field::Annotation, &old.annotations, &new.annotations);
        diff.list(Field::PullSecrets, &old.pull_secrets, &new.pull_secrets);
        diff.value(Field::Automount, old.automount, new.automount);
        if before.is_some() && diff.edits.is_empty() {
            describe_record(old.ownership.as_deref(), new.ownership.as_deref(), &mut diff);
        }
        diff
    }

    fn hand_back(before: &Self, after: &Self) -> Option<Value> {
        if before.appliers.is_empty() {
            return None;
        }
        let rewrites_record = before.provenance != after.provenance
            || before.fields.ownership != after.fields.ownership;
        let record = if rewrites_record { Some(after.is_marked()) } else { None };
        Some(before.appliers.put_back(record))
    }

    fn is_marked(&self) -> bool {
        self.fields.ownership.is_some()
    }

    /// A policy could also overwrite what someone else has set.
    fn has_anything_to_lose(&self) -> bool {
        let Fields { labels, annotations, automount, .. } = &self.fields;
        let has_annotations = !annotations.is_empty() || !self.left_out.is_empty();
        self.is_marked() || !labels.is_empty() || has_annotations || automount.is_some()
    }

    fn intent(&self) -> u64 {
        self.fields.intent()
    }
}

/// For an update that changes nothing else.
fn describe_record(old: Option<&Ownership>, new: Option<&Ownership>, diff: &mut Diff) {
    let owners = |record: Option<&Ownership>| record.map(Ownership::all_owners).unwrap_or_default();
    diff.owners(&owners(old), &owners(new));
    if diff.edits.is_empty() {
        // A record that is only written again shows as added.
        let replaced = if old == new { None } else { old };
        diff.value(
            Field::Record,
            replaced.map(Ownership::to_annotation),
            new.map(Ownership::to_annotation),
        );
    }
}

impl ServiceAccount {
    /// With its lists however long they are, for one that is not cached.
    pub fn whole(wire: AccountWire) -> Self {
        let mut metadata = wire.metadata;
        let (mut ownership, provenance) = metadata.take_ownership();
        let last_applied = match metadata.annotations.set(LAST_APPLIED, None) {
            Some(manifest) => LAST_APPLIED.len() + manifest.len(),
            None => 0,
        };
        // An account that a deployment tool has taken is no longer ours to delete.
        if let Some(record) = &mut ownership
            && has_an_owner(&metadata, record)
        {
            record.created = false;
            record.restored = false;
            record.held = None;
        }
        let is_applied = last_applied > 0
            || metadata.managed_fields.iter().flatten().any(Manager::applies)
            || has_an_owners_mark(&metadata.labels, &metadata.annotations, &Ownership::default());
        let appliers = Appliers::new(metadata.managed_fields.take());
        let secrets = wire.image_pull_secrets.unwrap_or_default();
        let meta = metadata.take_meta();
        let fields = Fields {
            labels: metadata.labels,
            annotations: metadata.annotations,
            pull_secrets: secrets.into_iter().map(|secret| secret.name.into()).collect(),
            automount: wire.automount_service_account_token,
            ownership: ownership.map(Box::new),
            ..Fields::default()
        };
        Self {
            meta,
            fields,
            provenance,
            appliers,
            uncached_annotations: last_applied,
            left_out: Vec::new(),
            is_applied,
        }
    }

    /// One that is not in a cluster.
    pub fn named(name: &str, fields: Fields) -> Self {
        Self {
            meta: Meta::named(name),
            fields,
            provenance: Provenance::Ours,
            appliers: Appliers::default(),
            uncached_annotations: 0,
            left_out: Vec::new(),
            is_applied: false,
        }
    }

    /// Whether someone keeps a manifest of it, which they apply whole.
    pub fn is_applied(&self) -> bool {
        self.is_applied
    }
}

/// Whether a deployment tool has taken the account.
pub fn has_an_owner(metadata: &Metadata, record: &Ownership) -> bool {
    let mut managers = metadata.managed_fields.iter().flatten();
    managers.any(|entry| entry.manager == OWNER_MANAGER)
        || has_an_owners_mark(&metadata.labels, &metadata.annotations, record)
}

/// A mark that the policy itself has set does not count.
fn has_an_owners_mark(labels: &StringMap, annotations: &StringMap, record: &Ownership) -> bool {
    let has_annotation = OWNER_ANNOTATIONS
        .into_iter()
        .any(|key| annotations.get(key).is_some() && !record.annotations.contains_key(key));
    let has_label = labels.get(OWNER_LABEL).is_some() && !record.labels.contains_key(OWNER_LABEL);
    has_annotation || has_label
}
