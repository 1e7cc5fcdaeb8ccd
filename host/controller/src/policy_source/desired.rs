//! What one document or resource asks for.

use crate::loader::{Author, Loader, Refusal};
use crate::policy_set::{Policy, configure};
use crate::resource::{Revision, ServiceAccountPolicy, Status};
use sakeeper_engine::document::{ModuleRef, OnDelete, Spec};
use sakeeper_engine::holds::{History, Hold, HoldKind};
use sakeeper_engine::model::{Boundary, PolicyName, printable};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct DesiredPolicy {
    pub name: PolicyName,
    /// Empty for a file.
    pub uid: String,
    pub generation: u64,
    pub spec: Result<Spec, String>,
    /// The latest spec's. If that is invalid and has no valid boundary, the last accepted one's.
    pub boundary: Option<Arc<Boundary>>,
    /// False if the spec is invalid and has no valid boundary. The one in force then stays, so that
    /// a misspelt `boundry` does not lift it.
    pub states_its_boundary: bool,
    pub file: Option<PathBuf>,
    /// It is deleted, and what it made is to go.
    pub is_withdrawn: bool,
    /// Nothing is left of it in the files or the cluster.
    pub is_gone: bool,
    /// Whether its things stay when it is deleted.
    pub orphans: bool,
    pub history: History,
    /// Tells one `sakeeper policy release` from the next.
    release_request: Option<String>,
    /// The spec that was last accepted, which stands in after a restart.
    pub accepted: Option<Revision>,
    /// The digest of that spec's module.
    active_digest: Option<String>,
    /// Whether it wants that very module, whatever its ConfigMap holds now.
    is_exact: bool,
    /// The module as it is written, if that is a tag.
    tag: Option<ModuleRef>,
}

/// What the status says of a version, beside its spec.
#[derive(Clone, Default)]
pub struct RequestedAs {
    pub generation: u64,
    pub tag: Option<ModuleRef>,
}

/// What a status remembers of earlier versions and of a hold.
pub fn history_of(status: &Status) -> History {
    let admitted = status.accepted.as_ref().and_then(|accepted| accepted.id.clone());
    let hold = status.removals.max_removals.map(|max_removals| Hold {
        kind: if admitted.is_some() { HoldKind::Version } else { HoldKind::FirstVersion },
        id: status.removals.hold_id.clone().unwrap_or_default(),
        objects: status.held_removals,
        max_removals,
    });
    let previous = status.previous.as_ref().and_then(|previous| previous.id.clone());
    History { admitted, previous, hold, releases: Vec::new() }
}

impl DesiredPolicy {
    /// From a file, or else from flags.
    pub fn of_spec(name: &str, spec: Result<Spec, String>, file: Option<&Path>) -> Self {
        Self {
            name: name.into(),
            uid: String::new(),
            generation: 0,
            orphans: spec.as_ref().is_ok_and(|spec| spec.on_delete == OnDelete::Orphan),
            tag: spec.as_ref().ok().map(|spec| spec.module.clone()).filter(ModuleRef::is_tag),
            boundary: spec.as_ref().ok().and_then(|spec| spec.boundary.clone()),
            states_its_boundary: spec.is_ok(),
            spec,
            file: file.map(Path::to_owned),
            is_withdrawn: false,
            is_gone: false,
            history: History::default(),
            release_request: None,
            accepted: None,
            active_digest: None,
            is_exact: false,
        }
    }

    /// The version that a status says is serving.
    pub fn of_accepted(name: &str, status: &Status) -> Option<Self> {
        let accepted = status.accepted.as_ref()?;
        let spec = Spec::clone(&accepted.spec);
        Some(Self {
            tag: accepted.tag.clone(),
            is_exact: matches!(spec.module, ModuleRef::ConfigMap { .. }),
            active_digest: status.active_digest.clone(),
            ..Self::of_spec(name, Ok(spec), None)
        })
    }

    pub fn of_resource(resource: &ServiceAccountPolicy) -> Self {
        let status = resource.status();
        let mut desired = Self::of_spec(resource.name(), resource.spec.parse(), None);
        desired.uid = resource.uid().to_owned();
        desired.generation = resource.generation();
        desired.orphans = resource.spec.orphans();
        desired.is_withdrawn = resource.is_deleted() && !desired.orphans;
        desired.history = history_of(&status);
        if let Some(release) = resource.release() {
            desired.history.releases.push(release.hold_id);
            desired.release_request = Some(release.request);
        }
        if let Some(accepted) = &status.accepted {
            desired.keep_digest_of(accepted);
            if !desired.states_its_boundary {
                desired.boundary.clone_from(&accepted.spec.boundary);
            }
        }
        desired.set_boundary(resource.spec.boundary());
        desired.accepted = status.accepted;
        desired.active_digest = status.active_digest;
        desired
    }

    /// For a boundary that was read apart from its spec.
    pub(super) fn set_boundary(&mut self, boundary: Option<Arc<Boundary>>) {
        if boundary.is_some() {
            self.boundary = boundary;
            self.states_its_boundary = true;
        }
    }

    /// For a preview of this policy under another boundary.
    pub fn replace_boundary(&mut self, boundary: Option<Arc<Boundary>>) {
        if let Ok(spec) = &mut self.spec {
            spec.boundary.clone_from(&boundary);
        }
        self.boundary = boundary;
    }

    /// It stands in the set until a version has loaded, and keeps what the last accepted one made.
    pub fn unloaded(&self) -> Policy {
        let mut policy = Policy::unloaded(&self.name, self.best_spec());
        policy.module = match &self.accepted {
            Some(accepted) => accepted.tag.clone().unwrap_or_else(|| accepted.spec.module.clone()),
            None => ModuleRef::Builtin,
        };
        policy
    }

    /// Nothing may be asked of a registry or read from a ConfigMap before this has passed.
    pub fn check_module(&self, spec: &Spec) -> Result<(), Refusal> {
        let module = self.tag.as_ref().unwrap_or(&spec.module);
        Refusal::check_module(module, self.boundary.as_deref())
    }

    /// Takes the digest that `earlier` got for the same tag, unless `refresh` has changed since.
    pub fn keep_digest_of(&mut self, earlier: &Revision) {
        let Ok(spec) = &mut self.spec else { return };
        let is_same_tag = earlier.tag == self.tag && earlier.spec.refresh == spec.refresh;
        // The oldest statuses do not record the tag, so there only the generation tells.
        let is_same_generation =
            earlier.tag.is_none() && self.file.is_none() && earlier.generation == self.generation;
        if (is_same_tag || is_same_generation) && spec.module.may_resolve_to(&earlier.spec.module) {
            spec.module = earlier.spec.module.clone();
        }
    }

    pub fn requested_as(&self) -> RequestedAs {
        RequestedAs { generation: self.generation, tag: self.tag.clone() }
    }

    /// Whether its spec has changed since one was last accepted.
    pub fn is_ahead(&self) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| accepted.generation != self.generation)
    }

    /// What was last accepted, if that may differ from what it asks for now.
    pub fn as_accepted(&self) -> Option<Self> {
        let Revision { generation, spec, tag, .. } = self.accepted.clone()?;
        let spec = Spec::clone(&spec);
        let is_exact = matches!(spec.module, ModuleRef::ConfigMap { .. });
        if !is_exact && !self.is_ahead() {
            return None;
        }
        // A deletion that was let in has no module.
        let is_withdrawn = self.is_withdrawn && self.active_digest.is_none();
        Some(Self { generation, spec: Ok(spec), tag, is_exact, is_withdrawn, ..self.clone() })
    }

    /// The spec, or if that is invalid the last one that was not.
    pub fn best_spec(&self) -> Spec {
        match (&self.spec, &self.accepted) {
            (Ok(spec), _) => spec.clone(),
            (Err(_), Some(accepted)) => Spec::clone(&accepted.spec),
            (Err(_), None) => Spec::default(),
        }
    }

    /// Writes of status or metadata leave it the same.
    pub fn is_same(&self, other: &Self) -> bool {
        self.uid == other.uid
            && self.generation == other.generation
            && self.spec == other.spec
            && self.boundary == other.boundary
            && self.is_withdrawn == other.is_withdrawn
            && self.has_the_releases_of(other)
    }

    pub fn has_the_releases_of(&self, other: &Self) -> bool {
        self.release_request == other.release_request
            && self.history.releases == other.history.releases
    }

    pub async fn load(&self, loader: &Loader) -> Result<Policy, Refusal> {
        let is_from_file = self.file.is_some();
        if self.is_withdrawn {
            // A spec that was refused or held must not be what deletes accounts.
            let was_pruning = self.accepted.as_ref().is_some_and(|accepted| accepted.spec.prune);
            let mut spec = self.best_spec();
            spec.prune &= is_from_file || was_pruning;
            let mut policy = Policy::withdrawn(&self.name, spec).with_origin(is_from_file);
            // It runs no module, so its boundary has none to object to.
            policy.module = ModuleRef::Builtin;
            return Ok(policy);
        }
        let mut spec = self.spec.clone().map_err(|why| Refusal::InvalidSpec(printable(&why)))?;
        self.check_module(&spec)?;
        let author = if self.boundary.is_some() { Author::Team } else { Author::Operator };
        let kept = match &self.active_digest {
            Some(digest) if self.is_exact => loader.get_kept(author, &spec.module, digest).await,
            _ => None,
        };
        let loaded = match kept {
            Some(kept) => kept,
            None => loader.get_for(author, &spec.module, self.file.as_deref()).await?,
        };
        spec.module = loaded.pinned;
        let guest = configure(loaded.module, &spec).await?;
        let mut policy = Policy::loaded(&self.name, spec, guest).with_origin(is_from_file);
        if let Some(tag) = &self.tag {
            policy.module = tag.clone();
        }
        Ok(policy)
    }

    /// The version that was serving before a restart, if that is not the one that it asks for.
    pub async fn load_accepted(&self, loader: &Loader) -> Option<Result<Policy, Refusal>> {
        let accepted = self.as_accepted().filter(|accepted| !accepted.is_withdrawn)?;
        match accepted.load(loader).await {
            // Nothing was kept of an edited ConfigMap, so this is the very module that it asks for.
            Ok(policy) if !self.is_ahead() && policy.digest() != self.active_digest.as_ref() => {
                None
            }
            loaded => Some(loaded),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sakeeper_engine::document::{API_VERSION, KIND};
    use serde_json::json;

    #[test]
    fn a_tag_keeps_its_digest_until_it_or_refresh_changes() {
        let pinned = format!("oci://r/p@sha256:{}", "0".repeat(64));
        for (generation, spec, recorded, is_kept) in [
            (1, json!({"module": "oci://r/p:v1"}), None, true),
            (2, json!({"module": "oci://r/p:v2"}), None, false),
            (2, json!({"module": "oci://r/p:v1", "maxRemovals": 1}), Some("oci://r/p:v1"), true),
            (2, json!({"module": "oci://r/p:v1", "refresh": "now"}), Some("oci://r/p:v1"), false),
            (2, json!({"module": "oci://r/p:v2"}), Some("oci://r/p:v1"), false),
            // A restore starts counting again.
            (1, json!({"module": "oci://r/p:v2"}), Some("oci://r/p:v1"), false),
        ] {
            let accepted = json!({"generation": 1, "spec": {"module": pinned}, "tag": recorded});
            let resource = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"generation": generation}, "spec": spec, "status": {"accepted": accepted}});
            let typed = serde_json::from_value(resource.clone()).unwrap();
            let module = DesiredPolicy::of_resource(&typed).best_spec().module;
            assert_eq!(module.to_string() == pinned, is_kept, "{resource}");
        }
    }
}
