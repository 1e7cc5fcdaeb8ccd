use super::{History, configure, load};
use crate::document::status::{Release, Revision, Status, generation};
use crate::document::{ModuleRef, OnDelete, Spec};
use crate::engine::Member;
use crate::model::{PolicyName, printable};
use crate::modules::{Modules, Refusal};
use futures::future::OptionFuture;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// What a document or a resource asks for.
#[derive(Clone)]
pub struct Request {
    pub name: PolicyName,
    /// Empty for a file.
    pub uid: String,
    pub generation: u64,
    pub spec: Result<Spec, String>,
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

impl Request {
    /// From a file, or else from flags.
    pub fn of_spec(name: &str, spec: Result<Spec, String>, file: Option<&Path>) -> Self {
        Self {
            name: name.into(),
            uid: String::new(),
            generation: 0,
            orphans: spec.as_ref().is_ok_and(|spec| spec.on_delete == OnDelete::Orphan),
            tag: spec.as_ref().ok().map(|spec| spec.module.clone()).filter(ModuleRef::is_tag),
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
        let spec = status.accepted.clone()?.spec;
        let is_exact = matches!(spec.module, ModuleRef::ConfigMap { .. });
        Some(Self {
            is_exact,
            active_digest: status.active_digest.clone(),
            ..Self::of_spec(name, Ok(spec), None)
        })
    }

    pub fn of_resource(resource: &Value) -> Self {
        let (metadata, status) = (&resource["metadata"], Status::of_resource(resource));
        let [name, uid] = ["name", "uid"].map(|key| metadata[key].as_str().unwrap_or_default());
        let (release, mut history) = (Release::of_resource(resource), History::of(&status));
        history.releases.extend(release.as_ref().map(|release| release.hold_id.clone()));
        let Status { accepted, active_digest, .. } = status;
        let mut request = Self {
            uid: uid.into(),
            generation: generation(resource),
            history,
            release_request: release.map(|release| release.request),
            accepted: accepted.clone(),
            active_digest,
            ..Self::of_spec(name, Spec::of_resource(resource), None)
        };
        accepted.iter().for_each(|accepted| request.keep_to(accepted));
        // By its own word, since the rest of its spec may be invalid.
        request.orphans = resource["spec"]["onDelete"] == "Orphan";
        request.is_withdrawn = metadata["deletionTimestamp"].is_string() && !request.orphans;
        request
    }

    /// Takes the digest that `earlier` got for the same tag, unless `refresh` has changed since.
    pub fn keep_to(&mut self, earlier: &Revision) {
        let Ok(spec) = &mut self.spec else { return };
        // The oldest statuses do not record the tag, so there only the generation tells.
        let is_same = (earlier.tag == self.tag && earlier.spec.refresh == spec.refresh)
            || (earlier.tag.is_none()
                && self.file.is_none()
                && earlier.generation == self.generation);
        if is_same && spec.module.may_resolve_to(&earlier.spec.module) {
            spec.module = earlier.spec.module.clone();
        }
    }

    pub(super) fn revision(&self) -> Revision {
        Revision {
            generation: self.generation,
            spec: self.best_spec(),
            tag: self.tag.clone(),
            id: None,
        }
    }

    /// Whether its spec has changed since one was last accepted.
    pub fn is_ahead(&self) -> bool {
        self.accepted.as_ref().is_some_and(|it| it.generation != self.generation)
    }

    /// What was last accepted, if that may differ from what it asks for now.
    pub fn as_accepted(&self) -> Option<Self> {
        let Revision { generation, spec, tag, .. } = self.accepted.clone()?;
        let is_exact = matches!(spec.module, ModuleRef::ConfigMap { .. });
        (is_exact || self.is_ahead()).then(|| Self {
            generation,
            spec: Ok(spec),
            tag,
            is_exact,
            // A deletion that was let in has no module.
            is_withdrawn: self.is_withdrawn && self.active_digest.is_none(),
            ..self.clone()
        })
    }

    /// The spec, or if that is invalid the last one that was not.
    pub fn best_spec(&self) -> Spec {
        self.spec
            .as_ref()
            .ok()
            .or(self.accepted.as_ref().map(|it| &it.spec))
            .cloned()
            .unwrap_or_default()
    }

    /// Writes of status or metadata leave it the same.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.uid, self.generation, &self.spec, self.is_withdrawn)
            == (&other.uid, other.generation, &other.spec, other.is_withdrawn)
            && self.has_the_releases_of(other)
    }

    pub(super) fn has_the_releases_of(&self, other: &Self) -> bool {
        (&self.release_request, &self.history.releases)
            == (&other.release_request, &other.history.releases)
    }

    pub async fn load(&self, modules: &Modules) -> Result<Member, Refusal> {
        let is_from_file = self.file.is_some();
        if self.is_withdrawn {
            // A spec that was refused or held must not be what deletes accounts.
            let mut spec = self.best_spec();
            spec.prune &=
                is_from_file || self.accepted.as_ref().is_some_and(|accepted| accepted.spec.prune);
            return Ok(Member { is_from_file, ..Member::withdrawn(&self.name, spec) });
        }
        let spec =
            self.spec.as_ref().map_err(|problem| Refusal::InvalidSpec(printable(problem)))?;
        let digest = self.active_digest.as_ref().filter(|_| self.is_exact);
        let policy = match OptionFuture::from(digest.map(|it| modules.get_kept(&spec.module, it)))
            .await
            .flatten()
        {
            Some(kept) => configure(kept.module, spec.clone()).await?,
            None => load(modules, spec, self.file.as_deref()).await?,
        };
        Ok(Member { is_from_file, ..Member::serving(&self.name, policy) })
    }

    pub async fn load_accepted(&self, modules: &Modules) -> Option<Result<Member, Refusal>> {
        let loaded =
            self.as_accepted().filter(|accepted| !accepted.is_withdrawn)?.load(modules).await;
        // Where nothing was kept of an edited ConfigMap, this is the very module that it asks for.
        let is_other = |it: &Member| it.digest() != self.active_digest.as_ref();
        Some(loaded).filter(|it| self.is_ahead() || !it.as_ref().is_ok_and(is_other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
            let resource = json!({"metadata": {"generation": generation}, "spec": spec, "status": {"accepted": accepted}});
            let module = Request::of_resource(&resource).best_spec().module;
            assert_eq!(module.to_string() == pinned, is_kept, "{resource}");
        }
    }
}
