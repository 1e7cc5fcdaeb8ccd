//! RoleBindings: those that a policy names, and one for each of an account's own roles.

mod checks;
mod plan;
mod wish;

use super::account::{Fields, fields};
use super::{Edits, Managed, Planner, Reference};
use crate::model::ownership::{Item, Ownership, Provenance};
use crate::model::{Grants, Meta, Metadata, Owner, Role, Subject, Trimmed, Wanted, hash};
use serde::Deserialize;
use serde_json::{Value, json};

/// Why bindings stay when no role is granted, and what removes them.
pub const UNWATCHED: &str = "sakeeper may not list RoleBindings; give it the rights to get, list, \
    watch and delete them (the chart's revokeBindings=true) to delete those that it created";

#[derive(Clone, Debug, PartialEq)]
pub struct RoleBinding {
    pub meta: Meta,
    /// Like the subjects, it is left blank for most of other people's bindings.
    pub role: Role,
    /// Sorted, and each once.
    pub subjects: Vec<Subject>,
    /// Also after a restore, because a binding is only ever taken back, and can be made again.
    pub created_by_us: bool,
    /// It looks like ours, but its record is gone, unreadable or about another object.
    pub has_lost_its_record: bool,
    /// The labels, annotations and record of one that a policy named.
    pub(crate) named: Option<Box<Fields>>,
    pub(crate) owners: Vec<Owner>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingWire {
    metadata: Metadata,
    #[serde(default)]
    role_ref: Reference,
    subjects: Option<Vec<Subject>>,
}

impl Trimmed for RoleBinding {
    type Wire = BindingWire;

    fn metadata(wire: &BindingWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(BindingWire { mut metadata, mut role_ref, mut subjects }: BindingWire) -> Option<Self> {
        let (mut record, provenance) = metadata.take_ownership();
        let owners = record.as_ref().map(|it| it.owners(Item::Created)).unwrap_or_default();
        record.iter_mut().for_each(|record| record.set_owners(|_, _| Vec::new()));
        let created_by_us = record.as_ref().is_some_and(|record| record.created || record.restored);
        let looks_ours = provenance != Provenance::Ours || metadata.was_written_by_us();
        let is_named = !metadata.name.starts_with(Self::NAME_PREFIX);
        if is_named && !created_by_us {
            (role_ref, subjects) = Default::default();
        }
        let as_authorized =
            |it: Subject| Subject::new(&it.kind, it.name, Some(it.namespace), &metadata.namespace);
        let subjects = sorted(subjects.into_iter().flatten().map(as_authorized));
        let role = if role_ref.kind == "Role" { Role::Role } else { Role::ClusterRole };
        let (meta, Metadata { labels, annotations, .. }) = (metadata.take_meta(), metadata);
        let fields =
            || Fields { labels, annotations, ownership: record.map(Box::new), ..Fields::default() };
        Some(Self {
            meta,
            role: role(role_ref.name),
            subjects,
            owners,
            created_by_us,
            has_lost_its_record: looks_ours && !created_by_us,
            named: (is_named && created_by_us).then(fields).map(Box::new),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Managed for RoleBinding {
    type Api = k8s_openapi::api::rbac::v1::RoleBinding;

    fn is_granted(grants: &Grants) -> bool {
        !grants.roles.is_empty() || grants.revoke_bindings
    }

    fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants) {
        checks::authorize_roles(decision, grants);
        checks::authorize_named(decision, namespace, grants);
    }

    fn plan(planner: &mut Planner) {
        plan::plan(planner);
    }

    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value {
        let [old, new] = [before, Some(after)].map(|it| it.map(|it| it.fields(namespace)));
        let mut body = fields::patch(&old.unwrap_or_default(), &new.unwrap_or_default(), false);
        if before.is_none_or(|before| before.subjects != after.subjects) {
            body["subjects"] = json!(after.subjects);
        }
        if before.is_none() {
            let (group, role) = ("rbac.authorization.k8s.io", &after.role);
            body["roleRef"] = json!({"apiGroup": group, "kind": role.kind(), "name": role.name()});
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, namespace: &str, edits: &mut Edits) {
        let subjects =
            |binding: &Self| Vec::from_iter(binding.subjects.iter().map(|it| shown(it, namespace)));
        let role = |binding: &Self| binding.role.to_string();
        edits.value("roleRef", before.map(role), Some(role(after)));
        edits.list("subjects", &before.map(subjects).unwrap_or_default(), &subjects(after));
        if let Some(new) = &after.named {
            let old = before.map(|before| before.fields(namespace)).unwrap_or_default();
            edits.map("labels", &old.labels, &new.labels);
            edits.map("annotations", &old.annotations, &new.annotations);
        }
        edits.owners(before.map(|before| &before.owners[..]), &after.owners);
    }

    fn is_marked(&self) -> bool {
        self.created_by_us
    }

    fn intent(&self) -> u64 {
        self.named.as_ref().map_or(0, |fields| hash((&self.role, &self.subjects, fields.intent())))
    }
}

impl RoleBinding {
    /// The bindings of an account's own roles are named like this, and no others of ours.
    pub const NAME_PREFIX: &str = "sakeeper:";

    /// Unambiguous, because an account's name has no colon.
    pub fn name_for(account: &str, role: &Role) -> String {
        let kind = role.kind().to_ascii_lowercase();
        format!("{}{account}:{kind}:{}", Self::NAME_PREFIX, role.name())
    }

    /// The account, for the binding of one of its own roles.
    fn account(&self) -> Option<&str> {
        self.meta.name.strip_prefix(Self::NAME_PREFIX)?.split(':').next()
    }

    fn fields(&self, namespace: &str) -> Fields {
        let mut fields = self
            .named
            .as_deref()
            .cloned()
            .unwrap_or_else(|| new_fields(namespace, &self.meta.name));
        let owners = |_: &Ownership, item: Item| {
            if item == Item::Created { self.owners.clone() } else { Vec::new() }
        };
        fields.ownership.iter_mut().for_each(|record| record.set_owners(owners));
        fields
    }
}

fn new_fields(namespace: &str, name: &str) -> Fields {
    Fields { ownership: Some(Ownership::new(namespace, name, true).into()), ..Fields::default() }
}

fn sorted(subjects: impl IntoIterator<Item = Subject>) -> Vec<Subject> {
    let mut subjects = Vec::from_iter(subjects);
    subjects.sort();
    subjects.dedup();
    subjects.shrink_to_fit();
    subjects
}

/// Without the binding's own namespace, so that equal changes in many can be grouped.
fn shown(subject: &Subject, namespace: &str) -> String {
    match subject.is_account_of(namespace) {
        true => format!("{}/{}", subject.kind, subject.name),
        false => subject.to_string(),
    }
}
