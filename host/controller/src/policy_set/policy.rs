//! One version of one policy.

use super::evaluator::Evaluator;
use sakeeper_engine::document::{ModuleRef, OnDelete, Spec};
use sakeeper_engine::holds::{Admission, History, HoldKind, Impact};
use sakeeper_engine::model::{AccountInput, Origin, Owner, PolicyName, short_hash};
use sakeeper_sandbox::{Guest, Module, PolicyError, Urgency};
use std::sync::Arc;

#[derive(Clone)]
pub struct Policy {
    pub name: PolicyName,
    /// With a registry's tag replaced by the digest that it stood for.
    pub spec: Arc<Spec>,
    /// The module as it was written, which is what a boundary lists.
    pub module: ModuleRef,
    /// Stands for this version, the same in every process. It is what `releaseHold` takes.
    pub id: String,
    /// It is deleted, and wants nothing.
    pub is_withdrawn: bool,
    pub is_from_file: bool,
    /// `None` while no version of it has loaded, and once it is withdrawn.
    pub(super) evaluator: Option<Arc<Evaluator>>,
}

/// Has the module check the spec's settings, on another thread.
pub async fn configure(module: Arc<Module>, spec: &Spec) -> Result<Arc<Guest>, PolicyError> {
    let runtime = module.runtime.clone();
    let settings = spec.settings.clone();
    let guest =
        runtime.offload(Urgency::Routine, move || module.with_settings(&settings)).await??;
    Ok(Arc::new(guest))
}

impl Policy {
    pub fn loaded(name: &PolicyName, spec: Spec, guest: Arc<Guest>) -> Self {
        // An embedded module is rebuilt with each release, and that is no new version of a policy.
        let module = match spec.module.is_embedded() {
            true => spec.module.to_string(),
            false => guest.module.digest.clone(),
        };
        Self { evaluator: Some(Arc::new(Evaluator::new(guest))), ..Self::new(name, spec, &module) }
    }

    /// It cannot answer, so what it made before stays as it is.
    pub fn unloaded(name: &PolicyName, spec: Spec) -> Self {
        Self::new(name, spec, "unloaded")
    }

    pub fn withdrawn(name: &PolicyName, spec: Spec) -> Self {
        Self { is_withdrawn: true, ..Self::new(name, spec, "withdrawn") }
    }

    fn new(name: &PolicyName, spec: Spec, module: &str) -> Self {
        // The fields that release a hold are left out, so that setting them keeps its ID.
        let content = (name, module, spec.prune, spec.priority, &spec.settings);
        let content = serde_json::to_vec(&content).unwrap_or_default();
        Self {
            name: name.clone(),
            module: spec.module.clone(),
            spec: Arc::new(spec),
            // It starts with a letter, so that YAML never reads it as a number.
            id: format!("h{}", short_hash(&content, 12)),
            is_withdrawn: false,
            is_from_file: false,
            evaluator: None,
        }
    }

    pub fn with_origin(self, is_from_file: bool) -> Self {
        Self { is_from_file, ..self }
    }

    /// How records name it.
    pub fn owner(&self) -> Owner {
        let origin = match (self.is_from_file, self.spec.on_delete) {
            (false, _) => Origin::Resource,
            (true, OnDelete::Withdraw) => Origin::File,
            (true, OnDelete::Orphan) => Origin::OrphaningFile,
        };
        Owner { name: self.name.clone(), origin }
    }

    pub fn guest(&self) -> Option<&Arc<Guest>> {
        self.evaluator.as_ref().map(|evaluator| &evaluator.guest)
    }

    pub fn digest(&self) -> Option<&String> {
        self.guest().map(|guest| &guest.module.digest)
    }

    /// Whether this version is let in or held.
    pub fn judge(&self, history: &History, impact: &Impact, kind: HoldKind) -> Admission {
        let admission = history.judge(&self.id, &self.spec, impact, kind);
        let is_deleted_resource = self.is_withdrawn && !self.is_from_file;
        // One tenant must not keep a resource from being deleted. The speed limit still applies.
        if matches!(admission, Admission::Held(_))
            && is_deleted_resource
            && impact.may_be_one_tenants_doing(self.spec.max_removals, kind)
        {
            return Admission::Allowed;
        }
        admission
    }

    pub fn can_answer(&self) -> bool {
        self.evaluator.is_some() || self.is_withdrawn
    }

    pub(super) fn reads_accounts(&self) -> bool {
        self.guest().is_some_and(|guest| guest.inputs.accounts != AccountInput::Unread)
    }

    /// Whether the two would give the same plan for the same answer.
    pub fn plans_like(&self, other: &Self) -> bool {
        self.spec.prune == other.spec.prune
            && self.spec.priority == other.spec.priority
            && self.spec.max_removals == other.spec.max_removals
            && self.spec.release_hold == other.spec.release_hold
            && self.owner() == other.owner()
            && self.evaluator.is_some() == other.evaluator.is_some()
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.spec == other.spec
            && self.module == other.module
            && self.id == other.id
    }
}
