use super::{configure, load};
use crate::document::status::{Revision, Status, generation};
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
    pub is_withdrawn: bool,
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
        let (name, uid, file) = (name.into(), String::new(), file.map(Path::to_owned));
        let tag = spec.as_ref().ok().map(|it| it.module.clone()).filter(ModuleRef::is_tag);
        let (accepted, active_digest, is_withdrawn, is_exact) = Default::default();
        Self {
            name,
            uid,
            generation: 0,
            spec,
            file,
            is_withdrawn,
            accepted,
            active_digest,
            is_exact,
            tag,
        }
    }

    pub fn of_resource(resource: &Value) -> Self {
        let (metadata, Status { accepted, active_digest, .. }) =
            (&resource["metadata"], Status::of_resource(resource));
        let [name, uid] = ["name", "uid"].map(|key| metadata[key].as_str().unwrap_or_default());
        let mut request = Self {
            uid: uid.into(),
            generation: generation(resource),
            accepted: accepted.clone(),
            active_digest,
            ..Self::of_spec(name, Spec::of_resource(resource), None)
        };
        accepted.iter().for_each(|accepted| request.keep_to(accepted));
        request.is_withdrawn = metadata["deletionTimestamp"].is_string() && request.withdraws();
        request
    }

    /// Takes the digest that `earlier` got for the same tag, unless `refresh` has changed since.
    pub fn keep_to(&mut self, earlier: &Revision) {
        let Ok(spec) = &mut self.spec else { return };
        // Release 1 did not record the tag, so there only the generation tells.
        let is_same = (earlier.tag == self.tag && earlier.spec.refresh == spec.refresh)
            || (earlier.tag.is_none()
                && self.file.is_none()
                && earlier.generation == self.generation);
        if is_same && spec.module.may_resolve_to(&earlier.spec.module) {
            spec.module = earlier.spec.module.clone();
        }
    }

    pub(super) fn revision(&self) -> Revision {
        Revision { generation: self.generation, spec: self.best_spec(), tag: self.tag.clone() }
    }

    /// Whether its spec has changed since one was last accepted.
    pub fn is_ahead(&self) -> bool {
        self.accepted.as_ref().is_some_and(|it| it.generation != self.generation)
    }

    /// What was last accepted, if that may differ from what it asks for now.
    pub fn as_accepted(&self) -> Option<Self> {
        let Revision { generation, spec, tag } = self.accepted.clone()?;
        let is_exact = matches!(spec.module, ModuleRef::ConfigMap { .. });
        (is_exact || self.is_ahead()).then(|| Self {
            generation,
            spec: Ok(spec),
            tag,
            is_exact,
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

    pub fn withdraws(&self) -> bool {
        self.best_spec().on_delete == OnDelete::Withdraw
    }

    /// Writes of status or metadata leave it the same.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.uid, self.generation, &self.spec, self.is_withdrawn)
            == (&other.uid, other.generation, &other.spec, other.is_withdrawn)
    }

    pub async fn load(&self, modules: &Modules) -> Result<Member, Refusal> {
        if self.is_withdrawn {
            return Ok(Member::withdrawn(&self.name, self.best_spec()));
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
        Ok(Member::serving(&self.name, policy))
    }

    pub async fn load_accepted(&self, modules: &Modules) -> Option<Result<Member, Refusal>> {
        let loaded = self.as_accepted().filter(|_| !self.is_withdrawn)?.load(modules).await;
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
