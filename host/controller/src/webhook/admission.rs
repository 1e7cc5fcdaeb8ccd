//! Routes each review to its answer. No answer writes anything, so a dry run needs no special care,
//! and whatever cannot be judged is allowed and left to the controller.

use super::accounts::AccountAdmission;
use super::paths::{CHECK_POLICY, DISOWN, MUTATE, PROBE, PROTECT};
use super::review::{self, Answer};
use super::{probe, records};
use crate::http::{Handler, Reply, text};
use crate::loader::Loader;
use crate::policy_set::configure;
use crate::policy_source::DesiredPolicy;
use crate::resource::ServiceAccountPolicy;
use http::{Method, StatusCode};
use sakeeper_engine::model::printable;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// How long a module's source may take to say that it is the module we have.
const MODULE_LOOKUP: Duration = Duration::from_millis(700);

pub struct Admission {
    pub accounts: AccountAdmission,
    pub loader: Arc<Loader>,
    /// Who the API server says we are.
    pub user: String,
    /// Where the policies are resources: their names, or none for all.
    pub policy_names: Option<Vec<String>>,
}

impl Handler for Admission {
    async fn handle(&self, request: http::Request<hyper::body::Incoming>) -> Reply {
        let last_segment = request.uri().path().rsplit('/').next();
        let mut hooks = [MUTATE, DISOWN, PROTECT, CHECK_POLICY, PROBE].into_iter();
        let hook = match hooks.find(|hook| Some(*hook) == last_segment) {
            Some(hook) if request.method() == Method::POST => hook,
            _ => {
                let usage = "POST an AdmissionReview to /mutate, /protect or /check-policy";
                return text(StatusCode::NOT_FOUND, usage);
            }
        };
        let request = match review::read(request.into_body()).await {
            Ok(request) => request,
            Err(refusal) => {
                self.count(hook, "malformed");
                return *refusal;
            }
        };
        let new = json!(request.object);
        let old = json!(request.old_object);
        let namespace = request.namespace.as_deref().unwrap_or_default();
        let answer = match hook {
            PROBE => {
                let mark = json!({"metadata": {"labels": {probe::LABEL: probe::ANSWERED}}});
                Some(Answer::merging(&new, &mark))
            }
            _ if request.user_info.username.as_ref() == Some(&self.user) => None,
            CHECK_POLICY => self.check_policy(&old, &new).await,
            MUTATE => {
                let patch = self.accounts.amend(namespace, &old, &new, request.dry_run).await;
                patch.map(|patch| Answer::merging(&new, &patch))
            }
            DISOWN => {
                let mut account = records::disowned(&old, &new);
                let patch = self.accounts.amend(namespace, &old, &account, request.dry_run).await;
                if let Some(patch) = patch {
                    json_patch::merge(&mut account, &patch);
                }
                Some(Answer::Amend(json_patch::diff(&new, &account)))
            }
            _ => self.accounts.protect(namespace, &old, &new).await,
        };
        let answer = answer.unwrap_or(Answer::Allow);
        self.count(hook, answer.label());
        answer.into_reply(&request)
    }
}

impl Admission {
    fn count(&self, hook: &'static str, result: &'static str) {
        let admissions = &self.loader.cluster.metrics.admissions;
        admissions.get_or_create(&[("webhook", hook), ("result", result)]).inc();
    }

    /// Refuses a spec that is sure to be refused.
    async fn check_policy(&self, old: &Value, new: &Value) -> Option<Answer> {
        let names = self.policy_names.as_ref()?;
        let resource = ServiceAccountPolicy::deserialize(new).ok()?;
        let is_ours = names.is_empty() || names.iter().any(|name| name == resource.name());
        if !is_ours || new["spec"] == old["spec"] {
            return None;
        }
        // Whatever a team has made of the rest, the operator must be able to move its boundary.
        let moves_only_the_boundary =
            resource.spec.boundary().is_some() && beside_boundary(old) == beside_boundary(new);
        match self.check_spec(&resource, old, new).await? {
            Answer::Deny(why) if moves_only_the_boundary => Some(Answer::Warn(why)),
            answer => Some(answer),
        }
    }

    async fn check_spec(
        &self,
        resource: &ServiceAccountPolicy,
        old: &Value,
        new: &Value,
    ) -> Option<Answer> {
        let desired = DesiredPolicy::of_resource(resource);
        let spec = match &desired.spec {
            Ok(spec) => spec,
            Err(problem) => return Some(Answer::Deny(printable(problem))),
        };
        if let Err(refusal) = desired.check_module(spec) {
            // The operator may take a module off the list that the team still names.
            let text = refusal.to_string();
            let is_new_module = new["spec"]["module"] != old["spec"]["module"];
            return Some(if is_new_module { Answer::Deny(text) } else { Answer::Warn(text) });
        }
        let lookup = self.loader.get_if_compiled(&spec.module);
        let Ok(Some(module)) = tokio::time::timeout(MODULE_LOOKUP, lookup).await else {
            let text = "is not loaded yet; the status will give the verdict";
            return Some(Answer::Warn(printable(&format!("{} {text}", spec.module))));
        };
        match configure(module, spec).await {
            Err(error) if error.is_guest_fault() => Some(Answer::Deny(error.to_string())),
            _ => None,
        }
    }
}

/// The other fields of a policy's spec.
fn beside_boundary(policy: &Value) -> Option<BTreeMap<&String, &Value>> {
    let fields = policy["spec"].as_object()?.iter();
    Some(fields.filter(|(name, _)| *name != "boundary").collect())
}
