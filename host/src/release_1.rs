//! The public types of release 1 that the host no longer uses, as adapters over those it does.

use crate::engine::{Engine, Member, Outcome, Policy};
use crate::kinds::{RoleBinding, ServiceAccount, Snapshot};
use crate::model::ownership::Provenance;
use crate::model::wire::{AccountWire, BindingWire, Metadata, Trimmed};
use crate::model::{
    Existing, Fields, Grants, Inputs, Meta, Namespace, Role, StringMap, Subject, Wanted,
    WantedAccount,
};
use crate::sandbox::{Description, Module, PolicyError, Urgency, Usage};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

/// A policy's answer for one namespace, after the host's checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    OutOfScope {
        reason: String,
    },
    InScope {
        /// Sorted by name, each name once.
        accounts: Vec<WantedAccount>,
        problems: Vec<String>,
    },
}

impl Decision {
    pub fn in_scope(&self) -> bool {
        matches!(self, Self::InScope { .. })
    }

    pub fn accounts(&self) -> &[WantedAccount] {
        match self {
            Self::OutOfScope { .. } => &[],
            Self::InScope { accounts, .. } => accounts,
        }
    }

    pub fn problems(&self) -> &[String] {
        match self {
            Self::OutOfScope { .. } => &[],
            Self::InScope { problems, .. } => problems,
        }
    }

    pub fn account(&self, name: &str) -> Option<&WantedAccount> {
        WantedAccount::find(self.accounts(), name)
    }
}

impl Decision {
    fn of(wanted: Arc<Wanted>) -> Self {
        let Wanted { out_of_scope, accounts, problems, .. } = Arc::unwrap_or_clone(wanted);
        out_of_scope
            .map_or(Self::InScope { accounts, problems }, |reason| Self::OutOfScope { reason })
    }
}

/// An account that someone else created, as it would be without our changes.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExistingAccount {
    pub name: String,
    #[serde(default)]
    pub labels: StringMap,
}

fn snapshot(namespace: Arc<Namespace>, existing: &[ExistingAccount]) -> Snapshot {
    let account = |ExistingAccount { name, labels }| Existing {
        name,
        labels,
        annotations: StringMap::default(),
    };
    Snapshot::of_existing(namespace, existing.iter().cloned().map(account))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub meta: Meta,
    pub fields: Fields,
}

impl Account {
    pub fn created_by_us(&self) -> bool {
        self.fields.created_by_us()
    }

    /// The account as a policy sees it.
    pub fn as_existing(&self) -> Option<ExistingAccount> {
        let existing =
            self.fields.as_existing(&self.meta.name, &Inputs::without_account_annotations());
        existing.map(|Existing { name, labels, .. }| ExistingAccount { name, labels })
    }
}

impl Trimmed for Account {
    type Wire = AccountWire;

    fn metadata(wire: &AccountWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(wire: AccountWire) -> Option<Self> {
        let ServiceAccount { meta, mut fields, provenance, .. } = ServiceAccount::trim(wire)?;
        fields.ownership.take_if(|_| provenance != Provenance::Ours);
        Some(Self { meta, fields })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub meta: Meta,
    pub role: Role,
    pub subjects: Vec<Subject>,
    pub created_by_us: bool,
}

impl Binding {
    pub const NAME_PREFIX: &str = RoleBinding::NAME_PREFIX;

    pub fn name_for(account: &str, role: &Role) -> String {
        RoleBinding::name_for(account, role)
    }
}

impl Trimmed for Binding {
    type Wire = BindingWire;

    fn metadata(wire: &BindingWire) -> &Metadata {
        RoleBinding::metadata(wire)
    }

    fn trim(wire: BindingWire) -> Option<Self> {
        let RoleBinding { meta, role, subjects, created_by_us, .. } = RoleBinding::trim(wire)?;
        meta.name.starts_with(Self::NAME_PREFIX).then_some(Self {
            meta,
            role,
            subjects,
            created_by_us,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// One namespace and what is in it, each list sorted by name.
#[derive(Clone, Debug)]
pub struct Observed {
    pub namespace: Arc<Namespace>,
    pub accounts: Vec<Arc<Account>>,
    pub bindings: Vec<Arc<Binding>>,
}

impl Observed {
    pub fn name(&self) -> &str {
        &self.namespace.meta.name
    }

    pub fn existing(&self) -> Vec<ExistingAccount> {
        self.accounts.iter().filter_map(|account| account.as_existing()).collect()
    }

    pub fn account(&self, name: &str) -> Option<&Arc<Account>> {
        let index = self.accounts.binary_search_by(|account| account.meta.name.as_str().cmp(name));
        self.accounts.get(index.ok()?)
    }

    /// Whether there is anything here that a policy could remove.
    pub fn has_anything_of_ours(&self) -> bool {
        self.accounts.iter().any(|account| account.fields.ownership.is_some())
            || self.bindings.iter().any(|binding| binding.created_by_us)
    }
}

/// The roles that a policy may bind.
#[derive(Clone, Debug)]
pub enum AllowedRoles {
    Any,
    Only(Vec<Role>),
}

/// A module with settings that it accepted.
pub struct Evaluator {
    pub module: Arc<Module>,
    pub description: Description,
    engine: Engine,
}

pub struct Evaluation {
    pub result: Result<Decision, PolicyError>,
    pub usage: Usage,
}

impl Module {
    /// Gives the module its settings.
    pub fn configure(
        self: &Arc<Self>,
        settings: &serde_json::Value,
        allowed: AllowedRoles,
    ) -> Result<Evaluator, PolicyError> {
        let grants = Arc::new(match allowed {
            AllowedRoles::Any => Grants { lenient: true, ..Grants::default() },
            AllowedRoles::Only(roles) => Grants { roles, ..Grants::default() },
        });
        let guest = Arc::new(self.with_settings(settings)?);
        let description = guest.description.clone();
        let engine = Engine::new(
            vec![Member::serving(&"".into(), Policy { spec: Arc::default(), guest })],
            false,
            grants,
        );
        Ok(Evaluator { module: self.clone(), description, engine })
    }
}

impl Evaluator {
    /// Evaluates on this thread, which a guest may keep for as long as its fuel lasts.
    pub fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Evaluation {
        let Outcome { decision, answers, .. } =
            self.engine.run(&snapshot(Arc::new(namespace.clone()), existing));
        let usage = answers.into_iter().flatten().next().map(|answer| answer.usage.clone());
        Evaluation { result: decision.map(Decision::of), usage: usage.unwrap_or_default() }
    }

    /// Evaluates without stalling other tasks.
    pub async fn decide(
        self: &Arc<Self>,
        namespace: &Arc<Namespace>,
        existing: &[ExistingAccount],
    ) -> Result<Decision, PolicyError> {
        let snapshot = snapshot(namespace.clone(), existing);
        self.engine.run_async(&snapshot, Urgency::Routine).await.decision.map(Decision::of)
    }
}
