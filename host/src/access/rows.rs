//! What the cluster's bindings show by themselves: one row for each subject of each binding of ours.

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1 as rbac;
use kube::api::ListParams;
use sakeeper_controller::cluster::{Client, list_readable};
use sakeeper_engine::kinds::RoleBinding;
use sakeeper_engine::kinds::binding::BindingWire;
use sakeeper_engine::kinds::owned::{Claim, Content};
use sakeeper_engine::model::names::matches;
use sakeeper_engine::model::{Owner, Role, Subject, Trimmed};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    #[serde(serialize_with = "as_text")]
    pub subject: Subject,
    #[serde(serialize_with = "as_text")]
    pub role: Role,
    pub binding: String,
    /// The names of the owners, joined by commas.
    pub policy: String,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Mark>,
    #[serde(skip)]
    pub owners: Vec<Owner>,
}

/// What is amiss with a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    KeptByProblem,
    RemovalHeld,
    RemovalDue,
    Expired,
    AddedByOthers,
    RecordLost,
}

impl Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::KeptByProblem => "kept by a problem",
            Self::RemovalHeld => "removal is held",
            Self::RemovalDue => "removal is due",
            Self::Expired => "expired",
            Self::AddedByOthers => "added by someone else",
            Self::RecordLost => "record is lost",
        })
    }
}

impl Serialize for Mark {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

impl Row {
    /// The pattern may leave out the subject's kind.
    pub fn has_subject(&self, pattern: &str) -> bool {
        matches(pattern, &self.subject.to_string())
            || matches(pattern, &self.subject.name)
            || pattern.parse::<Subject>().is_ok_and(|parsed| parsed.matches(&self.subject))
    }
}

/// Sorted by namespace. With no `namespaces`, it reads all.
pub async fn list(client: &Client, namespaces: &[String]) -> anyhow::Result<Vec<Row>> {
    let mut apis = Vec::new();
    for namespace in BTreeSet::from_iter(namespaces) {
        apis.push(client.api_in::<rbac::RoleBinding>(namespace));
    }
    if apis.is_empty() {
        apis.push(client.api());
    }
    let mut rows = Vec::new();
    for api in apis {
        for binding in list_readable(api, &ListParams::default()).await? {
            rows.extend(rows_of(binding)?);
        }
    }
    rows.sort_by(|a, b| {
        (&a.namespace, &a.subject, &a.binding).cmp(&(&b.namespace, &b.subject, &b.binding))
    });
    Ok(rows)
}

/// The record is read as a controller reads it. The subjects are not, because a cache may omit some.
fn rows_of(live: rbac::RoleBinding) -> anyhow::Result<Vec<Row>> {
    let json = serde_json::to_value(&live)?;
    let Some(binding) = RoleBinding::trim(BindingWire::deserialize(&json)?) else {
        return Ok(Vec::new());
    };
    if binding.claim == Claim::Theirs {
        return Ok(Vec::new());
    }
    let namespace = live.metadata.namespace.unwrap_or_default();
    let name = &binding.meta.name;
    let created_at = Timestamp::deserialize(&json["metadata"]["creationTimestamp"]).ok();
    let expires_at = binding.content.expires_at();
    let role = match live.role_ref.kind.as_str() {
        "Role" => Role::Role(live.role_ref.name),
        _ => Role::ClusterRole(live.role_ref.name),
    };
    let policies: Vec<&str> = binding.owners.iter().map(|owner| &*owner.name).collect();
    let mut subjects = BTreeSet::new();
    for listed in live.subjects.into_iter().flatten() {
        subjects.insert(Subject::new(&listed.kind, listed.name, listed.namespace, &namespace));
    }

    let mut rows = Vec::new();
    for subject in subjects {
        let is_recorded = binding.content.has_recorded(&subject, &namespace, name);
        let note = if binding.claim == Claim::RecordLost {
            Some(Mark::RecordLost)
        } else if !is_recorded {
            Some(Mark::AddedByOthers)
        } else if expires_at.is_some_and(|time| time <= Timestamp::now()) {
            Some(Mark::Expired)
        } else {
            None
        };
        // Nothing shows when someone else added a subject.
        let since = if is_recorded { binding.content.since(&subject).or(created_at) } else { None };
        rows.push(Row {
            namespace: namespace.clone(),
            subject,
            role: role.clone(),
            binding: name.clone(),
            policy: policies.join(","),
            reason: None,
            since,
            expires_at,
            note,
            owners: binding.owners.clone(),
        });
    }
    Ok(rows)
}
