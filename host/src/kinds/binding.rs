//! RoleBindings, each of one role to one account.

use super::{
    Change, Edits, Managed, ObjectId, Planner, Protected, Reference, ServiceAccount, distinct,
};
use crate::model::ownership::{ANNOTATION, Ownership, Provenance};
use crate::model::{Decision, Grants, Meta, Metadata, Note, Reason, Role, Trimmed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Why bindings stay when no role is granted, and what removes them.
pub const UNWATCHED: &str = "with no --allow-role sakeeper does not watch RoleBindings; start it \
    with --revoke-bindings (the chart's revokeBindings=true) to delete those that it created";

#[derive(Clone, Debug, PartialEq)]
pub struct RoleBinding {
    pub meta: Meta,
    pub role: Role,
    pub subjects: Vec<Subject>,
    /// Also after a restore, because a binding is only ever taken back, and can be made again.
    pub created_by_us: bool,
    /// It looks like ours, but its record is gone, unreadable or about another object.
    pub has_lost_its_record: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

impl Subject {
    pub fn account(namespace: &str, name: &str) -> Self {
        Self { kind: "ServiceAccount".into(), name: name.into(), namespace: namespace.into() }
    }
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

    fn trim(BindingWire { mut metadata, role_ref, subjects }: BindingWire) -> Option<Self> {
        if !metadata.name.starts_with(Self::NAME_PREFIX) {
            return None;
        }
        let mut subjects = subjects.unwrap_or_default();
        for subject in &mut subjects {
            if subject.kind == "ServiceAccount" && subject.namespace.is_empty() {
                subject.namespace.clone_from(&metadata.namespace);
            }
        }
        let role = if role_ref.kind == "Role" { Role::Role } else { Role::ClusterRole };
        let (record, provenance) = metadata.take_ownership();
        let created_by_us = record.is_some_and(|record| record.created || record.restored);
        let looks_ours = provenance != Provenance::Ours || metadata.was_written_by_us();
        Some(Self {
            created_by_us,
            has_lost_its_record: looks_ours && !created_by_us,
            meta: metadata.take_meta(),
            role: role(role_ref.name),
            subjects,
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

    /// A refused role costs only its binding: without the account, pods could not start at all.
    fn authorize(decision: &mut Decision, _: &mut Protected, grants: &Grants) {
        let Decision::InScope { accounts, problems } = decision else { return };
        for account in accounts {
            let (name, roles) = (&account.name, &mut account.roles);
            distinct(roles);
            for role in roles.extract_if(.., |role| !role.has_valid_name() || !grants.allows(role))
            {
                let why = match role.has_valid_name() {
                    true => format!("start sakeeper with --allow-role {role} to permit it"),
                    false => "it is not a valid role name".to_owned(),
                };
                problems.push(format!("binding {role} to account {name} is refused: {why}"));
            }
        }
    }

    fn plan(planner: &mut Planner) {
        let (snapshot, namespace) = (planner.snapshot, planner.snapshot.name());
        let mut wanted: BTreeMap<String, Self> = BTreeMap::new();
        for account in planner.decision.accounts() {
            let exists = account.create || snapshot.get::<ServiceAccount>(&account.name).is_some();
            for role in account.roles.iter().filter(|_| exists).cloned() {
                let meta = Meta::named(Self::name_for(&account.name, &role));
                let subjects = vec![Subject::account(namespace, &account.name)];
                let (created_by_us, has_lost_its_record) = (true, false);
                let binding = Self { meta, role, subjects, created_by_us, has_lost_its_record };
                wanted.insert(binding.meta.name.clone(), binding);
            }
        }
        for binding in snapshot.all::<Self>() {
            match wanted.remove(&binding.meta.name) {
                Some(_) if binding.meta.terminating => {}
                Some(wanted) => binding.plan_wanted(&wanted, planner),
                None => binding.plan_unwanted(planner),
            }
        }
        for new in wanted.values() {
            let needs = ObjectId { kind: "ServiceAccount", name: new.subjects[0].name.clone() };
            planner
                .plan
                .changes
                .push(Change { needs: Some(needs), ..Change::write(None, new, namespace) });
        }
    }

    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value {
        let mut body = json!({"subjects": after.subjects});
        if before.is_none() {
            let record = Ownership::new(namespace, &after.meta.name, true).to_annotation();
            let (group, role) = ("rbac.authorization.k8s.io", &after.role);
            body["metadata"] = json!({"annotations": {ANNOTATION: record}});
            body["roleRef"] = json!({"apiGroup": group, "kind": role.kind(), "name": role.name()});
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, namespace: &str, edits: &mut Edits) {
        let show = |Subject { kind, name, namespace: home }: &Subject| match home.as_str() {
            home if home.is_empty() || home == namespace => format!("{kind}/{name}"),
            home => format!("{kind}/{home}/{name}"),
        };
        let subjects = |binding: &Self| binding.subjects.iter().map(show).collect::<Vec<_>>();
        let role = |binding: &Self| binding.role.to_string();
        edits.value("roleRef", before.map(role), Some(role(after)));
        edits.list("subjects", &before.map(subjects).unwrap_or_default(), &subjects(after));
    }

    fn is_marked(&self) -> bool {
        self.created_by_us
    }
}

impl RoleBinding {
    /// Only bindings named like this are ever ours, so no others are cached.
    pub const NAME_PREFIX: &str = "sakeeper:";

    /// Unambiguous, because an account's name has no colon.
    pub fn name_for(account: &str, role: &Role) -> String {
        let kind = role.kind().to_ascii_lowercase();
        format!("{}{account}:{kind}:{}", Self::NAME_PREFIX, role.name())
    }

    fn plan_unwanted(&self, planner: &mut Planner) {
        let account = self.meta.name.split(':').nth(1).unwrap_or_default();
        let refused = planner.protected.accounts.get(account);
        if self.has_lost_its_record {
            planner.leftover(
                self,
                "its record is gone, unreadable or another object's; delete it by hand",
            );
        } else if !self.created_by_us {
            // Someone else's.
        } else if self.meta.terminating {
            planner.held_by_finalizer(self);
        } else if !Self::is_granted(planner.grants) && !planner.grants.lenient {
            planner.leftover(self, UNWATCHED);
        } else if !planner.grants.allows(&self.role) {
            // The grant is the operator's word, and nothing that a policy or a tenant does outlasts it.
            planner.plan.changes.push(Change::delete(self));
        } else if refused.is_some_and(|refused| refused.roles.contains(&self.role)) {
            planner.plan.deferred.push(ObjectId::of(self));
        } else if planner.may_remove_from(self) {
            planner.plan.changes.push(Change::delete(self));
        }
    }

    fn plan_wanted(&self, wanted: &Self, planner: &mut Planner) {
        let (right_role, subject) = (self.role == wanted.role, &wanted.subjects[0]);
        if self.created_by_us && right_role {
            if self.subjects != wanted.subjects {
                planner.plan.changes.push(Change::write(
                    Some(self),
                    wanted,
                    planner.snapshot.name(),
                ));
            }
        } else if !(right_role && self.subjects.contains(subject)) {
            let text = format!(
                "RoleBinding {} was not created by sakeeper and does not grant {} to {}; delete \
                 it to let sakeeper create its own",
                self.meta.name, wanted.role, subject.name
            );
            planner.plan.notes.push(Note::new(Reason::BindingConflict, text));
        }
    }
}
