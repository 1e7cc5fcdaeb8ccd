//! The three answers. None of them writes anything, so a dry run needs no special care, and
//! whatever cannot be judged is allowed and left to the controller.

use super::options::Protection;
use super::review::{self, Answer, Request};
use crate::cluster::{Client, Kind};
use crate::document::Spec;
use crate::http::{Handler, Reply, text};
use crate::model::text::printable;
use crate::model::wire::{AccountWire, Trimmed};
use crate::model::{Account, Decision, Namespace, Observed};
use crate::plan::{fields, patch};
use crate::source::Loader;
use crate::swap::Serving;
use crate::telemetry::metrics::METRICS;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

pub const MUTATE: &str = "mutate";
pub const PROTECT: &str = "protect";
pub const CHECK_POLICY: &str = "check-policy";

/// How long a module's source may take to say that it is the module we have.
const MODULE_LOOKUP: Duration = Duration::from_millis(700);

pub struct Admission {
    pub client: Client,
    pub serving: Arc<Serving>,
    pub loader: Arc<Loader>,
    /// Who the API server says we are.
    pub user: String,
    pub policy_name: Option<String>,
    pub protection: Protection,
}

impl Handler for Admission {
    async fn handle(&self, request: http::Request<hyper::body::Incoming>) -> Reply {
        let last_segment = request.uri().path().rsplit('/').next();
        let hook =
            [MUTATE, PROTECT, CHECK_POLICY].into_iter().find(|hook| Some(*hook) == last_segment);
        let Some(hook) = hook.filter(|_| request.method() == Method::POST) else {
            return text(
                StatusCode::NOT_FOUND,
                "POST an AdmissionReview to /mutate, /protect or /check-policy",
            );
        };
        let count = |result| {
            METRICS.admissions.get_or_create(&[("webhook", hook), ("result", result)]).inc()
        };
        let request = match review::read(request.into_body()).await {
            Ok(request) => request,
            Err(refusal) => {
                count("malformed");
                return *refusal;
            }
        };
        let answer = match hook {
            CHECK_POLICY => self.check_policy(&request).await,
            _ if request.user_info.username == self.user => None,
            MUTATE => self.mutate(&request).await,
            _ => self.protect(&request).await,
        };
        let answer = answer.unwrap_or(Answer::Allow);
        count(answer.label());
        answer.into_reply(&request.uid)
    }
}

impl Admission {
    /// Gives a new account the policy's fields and their record.
    async fn mutate(&self, request: &Request) -> Option<Answer> {
        let mut account = account_in(&request.object, &request.namespace)?;
        // A new object has no past with us, whatever was copied into it.
        account.fields.ownership = None;
        let decision = self.decide(&request.namespace, &account).await?;
        let granted = fields::grant(
            &request.namespace,
            &account.fields,
            decision.account(&account.meta.name)?,
        );
        let merge = patch::merge_patch(&account.fields, &granted);
        let operations = additions(&request.object, &merge, "");
        (!operations.is_empty()).then_some(Answer::Amend(operations))
    }

    /// Objects to the deletion of an account that we made, or a change to a field that we own.
    async fn protect(&self, request: &Request) -> Option<Answer> {
        let before = account_in(&request.old_object, &request.namespace)?;
        let after = account_in(&request.object, &request.namespace);
        let is_ours = if after.is_some() {
            before.fields.ownership.is_some()
        } else {
            before.created_by_us()
        };
        // Only an object with an owner can be garbage, whoever the collector runs as.
        let may_be_garbage =
            after.is_none() && request.old_object["metadata"]["ownerReferences"].is_array();
        if !is_ours || may_be_garbage || before.meta.terminating {
            return None;
        }
        let decision = self.decide(&request.namespace, &before).await?;
        let wanted = decision.account(&before.meta.name)?;
        let what = match after {
            None => wanted.create.then(|| "wants".to_owned())?,
            Some(after) => {
                let changed = fields::overwritten(&before.fields, &after.fields, wanted);
                (!changed.is_empty()).then(|| format!("manages {} on", changed.join(", ")))?
            }
        };
        // The cache may not know yet that the namespace is being deleted.
        self.live_namespace(&request.namespace).await?;
        let module = self.serving.active()?.evaluator().description.name.clone();
        let policy = self.policy_name.as_ref().unwrap_or(&module);
        let reason =
            if wanted.reason.is_empty() { String::new() } else { format!(" ({})", wanted.reason) };
        let message = printable(&format!(
            "sakeeper's policy {policy} {what} ServiceAccount {}{reason}",
            wanted.name
        ));
        Some(match self.protection {
            Protection::Warn => Answer::Warn(format!("{message}, and will put it back")),
            Protection::Deny => Answer::Deny(format!("{message}; change the policy instead")),
        })
    }

    /// Refuses a spec that is sure to be refused.
    async fn check_policy(&self, request: &Request) -> Option<Answer> {
        let is_ours =
            request.object["metadata"]["name"].as_str() == Some(self.policy_name.as_ref()?);
        if !is_ours || request.object["spec"] == request.old_object["spec"] {
            return None;
        }
        let spec = match Spec::of_resource(&request.object) {
            Ok(spec) => spec,
            Err(problem) => return Some(Answer::Deny(printable(&problem))),
        };
        let Ok(Some(module)) =
            tokio::time::timeout(MODULE_LOOKUP, self.loader.loaded(&spec.module)).await
        else {
            let module = printable(&spec.module.to_string());
            return Some(Answer::Warn(format!(
                "{module} is not loaded yet; the status will give the verdict"
            )));
        };
        let error = self.loader.configure(module, spec.settings.into()).await.err()?;
        error.is_guest_fault().then(|| Answer::Deny(error.to_string()))
    }

    /// The policy's decision for the namespace, with this account in it.
    async fn decide(&self, name: &str, account: &Account) -> Option<Decision> {
        let (policy, caches) = (self.serving.active()?, &self.serving.caches);
        if !caches.listed.is_empty() && !caches.listed.contains(name) {
            return None;
        }
        let mut observed = match caches.observe(name) {
            Some(observed) => observed,
            None => Observed {
                namespace: self.live_namespace(name).await?,
                accounts: Vec::new(),
                bindings: Vec::new(),
            },
        };
        observed.accounts.retain(|cached| cached.meta.name != account.meta.name);
        observed.accounts.push(Arc::new(account.clone()));
        policy.evaluator().decide(&observed.namespace, &observed.existing()).await.ok()
    }

    /// `None` if it is gone, going, or cannot be read.
    async fn live_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        let wire = self.client.get(&Kind::NAMESPACE.all().named(name)).await.ok()??;
        Namespace::trim(wire).filter(|namespace| !namespace.meta.terminating).map(Arc::new)
    }
}

/// `None` also for an account with only a `generateName`, because a policy needs its name.
fn account_in(object: &Value, namespace: &str) -> Option<Account> {
    let mut wire = AccountWire::deserialize(object).ok()?;
    namespace.clone_into(&mut wire.metadata.namespace);
    Account::trim(wire).filter(|account| !account.meta.name.is_empty() && !namespace.is_empty())
}

/// A merge patch that only adds, as the JSON patch that admission requires.
fn additions(object: &Value, merge: &Value, path: &str) -> Vec<Value> {
    let changes = merge.as_object().into_iter().flatten();
    let operations = changes.flat_map(|(key, value)| {
        let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        if value.is_object() && object[key].is_object() {
            additions(&object[key], value, &path)
        } else {
            vec![json!({"op": "add", "path": path, "value": value})]
        }
    });
    operations.collect()
}
