//! The answers. None of them writes anything, so a dry run needs no special care, and
//! whatever cannot be judged is allowed and left to the controller.

use super::options::{Protection, WebhookOptions};
use super::probe;
use super::review::{self, Answer};
use crate::cluster::{Caches, Client, Kind};
use crate::engine::Outcome;
use crate::http::{Handler, Reply, text};
use crate::kinds::account::{AccountWire, fields};
use crate::kinds::{Action, Managed, ObjectId, ServiceAccount, Snapshot};
use crate::metrics::Metrics;
use crate::model::ownership::{ANNOTATION, Provenance};
use crate::model::wire::Trimmed;
use crate::model::{Grants, Namespace, Wanted, printable};
use crate::modules::Modules;
use crate::rollout::Request;
use crate::rollout::{Serving, configure};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

pub const MUTATE: &str = "mutate";
pub const PROTECT: &str = "protect";
pub const CHECK_POLICY: &str = "check-policy";
pub const PROBE: &str = "probe";

/// How long a module's source may take to say that it is the module we have.
const MODULE_LOOKUP: Duration = Duration::from_millis(700);
const LONGEST_WAIT_FOR_COPIES: Duration = Duration::from_secs(2);

pub struct Admission {
    pub client: Client,
    pub serving: Arc<Serving>,
    pub grants: Arc<Grants>,
    pub caches: Arc<Caches>,
    pub modules: Arc<Modules>,
    pub metrics: Arc<Metrics>,
    /// Who the API server says we are.
    pub user: String,
    /// Where the policies are resources: their names, or none for all.
    pub policy_names: Option<Vec<String>>,
    pub options: WebhookOptions,
}

impl Handler for Admission {
    async fn handle(&self, request: http::Request<hyper::body::Incoming>) -> Reply {
        let last_segment = request.uri().path().rsplit('/').next();
        let hook = [MUTATE, PROTECT, CHECK_POLICY, PROBE]
            .into_iter()
            .find(|hook| Some(*hook) == last_segment);
        let Some(hook) = hook.filter(|_| request.method() == Method::POST) else {
            let usage = "POST an AdmissionReview to /mutate, /protect or /check-policy";
            return text(StatusCode::NOT_FOUND, usage);
        };
        let count = |result| {
            self.metrics.admissions.get_or_create(&[("webhook", hook), ("result", result)]).inc()
        };
        let request = match review::read(request.into_body()).await {
            Ok(request) => request,
            Err(refusal) => {
                count("malformed");
                return *refusal;
            }
        };
        let (new, old) = (json!(request.object), json!(request.old_object));
        let namespace = request.namespace.as_deref().unwrap_or_default();
        let answer = match hook {
            PROBE => {
                Some(amend(&new, &json!({"metadata": {"labels": {probe::LABEL: probe::ANSWERED}}})))
            }
            _ if request.user_info.username.as_ref() == Some(&self.user) => None,
            CHECK_POLICY => self.check_policy(&old, &new).await,
            MUTATE if old.is_null() => self.mutate(namespace, &new, request.dry_run).await,
            MUTATE => self.refill(namespace, &old, &new).await,
            _ => self.protect(namespace, &old, &new).await,
        };
        let answer = answer.unwrap_or(Answer::Allow);
        count(answer.label());
        answer.into_reply(&request)
    }
}

impl Admission {
    /// Gives a new account the policy's fields and their record.
    async fn mutate(&self, namespace: &str, new: &Value, is_dry_run: bool) -> Option<Answer> {
        // The other half is for the answer to get back.
        let deadline = Instant::now() + LONGEST_WAIT_FOR_COPIES.min(self.options.timeout / 2);
        let account = account_in(new, namespace)?;
        let Outcome { decision, plan, .. } = self.run(namespace, &account).await?;
        if !is_dry_run {
            let _ =
                timeout_at(deadline, self.wait_for_copies(namespace, &account, &decision)).await;
        }
        let id = ObjectId::of(&account);
        let change = plan.changes.into_iter().find(|change| change.object == id)?;
        let Action::Update(_, merge) = change.action else { return None };
        Some(amend(new, &merge))
    }

    /// No pod is admitted before its account exists, so this keeps pods from being admitted with a
    /// pull secret that the controller has yet to copy.
    async fn wait_for_copies(&self, namespace: &str, account: &ServiceAccount, decision: &Wanted) {
        let added =
            decision.account(&account.meta.name).map_or(&[][..], |wanted| &wanted.pull_secrets);
        for copy in &decision.secrets {
            let is_named =
                added.contains(&copy.name) || account.fields.pull_secrets.contains(&copy.name);
            // The cache tells no listener of the leader's own writes.
            while is_named && self.caches.secrets.is_awaited(namespace, copy) {
                sleep(Duration::from_millis(5)).await;
            }
        }
    }

    /// Puts back what an update drops only because its author does not know of it: our entry in
    /// a list that is replaced whole, or anything of ours that a manifest leaves out.
    async fn refill(&self, namespace: &str, old: &Value, new: &Value) -> Option<Answer> {
        let (before, after) = (account_in(old, namespace)?, account_in(new, namespace)?);
        let is_ours = before.is_marked() && before.provenance == Provenance::Ours;
        let is_readable =
            matches!(after.provenance, Provenance::Ours | Provenance::Restored { .. });
        if !is_ours || !is_readable || before.fields == after.fields || before.meta.terminating {
            return None;
        }
        let decision = self.run(namespace, &before).await?.decision;
        let (mut refilled, wanted) = (after.clone(), decision.account(&before.meta.name)?);
        let fields = fields::refill(&before.fields, &after.fields, wanted);
        if before.is_applied() || after.is_applied() {
            refilled.fields = fields;
        } else if !after.fields.pull_secrets.is_empty() {
            refilled.fields.pull_secrets = fields.pull_secrets;
        }
        let mut patch = ServiceAccount::patch(Some(&after), &refilled, namespace);
        if let Some(record) = patch.pointer_mut("/metadata/annotations/sakeeper.dev~1managed") {
            record.clone_from(&old["metadata"]["annotations"][ANNOTATION]);
        }
        (refilled != after).then(|| amend(new, &patch))
    }

    /// Objects to the deletion of an account that we made, or a change to a field that we own.
    async fn protect(&self, namespace: &str, old: &Value, new: &Value) -> Option<Answer> {
        let before = account_in(old, namespace)?;
        let after = account_in(new, namespace);
        let is_ours = before.fields.created_by_us() || (after.is_some() && before.is_marked());
        // Only an object with an owner can be garbage, whoever the collector runs as.
        let may_be_garbage = after.is_none() && old["metadata"]["ownerReferences"].is_array();
        if !is_ours
            || before.provenance != Provenance::Ours
            || may_be_garbage
            || before.meta.terminating
        {
            return None;
        }
        let decision = self.run(namespace, &before).await?.decision;
        let wanted = decision.account(&before.meta.name)?;
        let what = match after {
            None => wanted.create.then(|| "wants".to_owned())?,
            Some(after) => {
                let mut changed = fields::overwritten(&before.fields, &after.fields, wanted);
                // The same record may read differently, as when Helm takes the account.
                let [was, is] = [old, new].map(|it| &it["metadata"]["annotations"][ANNOTATION]);
                changed.extend((was != is).then(|| format!("annotation {ANNOTATION}")));
                (!changed.is_empty()).then(|| format!("manages {} on", changed.join(", ")))?
            }
        };
        // The cache may not know yet that the namespace is being deleted.
        self.live_namespace(namespace).await?;
        let set = self.serving.get()?;
        // Of several, the reason names them.
        let policy = match set.engine.members() {
            [only] if self.policy_names.is_some() => format!(" {}", only.name),
            [only] => format!(" {}", only.guest.as_ref()?.description.name),
            _ => String::new(),
        };
        let reason =
            if wanted.reason.is_empty() { String::new() } else { format!(" ({})", wanted.reason) };
        let account = ObjectId::of(&before);
        let message = printable(&format!("sakeeper's policy{policy} {what} {account}{reason}"));
        Some(match self.options.protection {
            Protection::Warn => Answer::Warn(format!("{message}, and will put it back")),
            Protection::Deny => Answer::Deny(format!("{message}; change the policy instead")),
        })
    }

    /// Refuses a spec that is sure to be refused.
    async fn check_policy(&self, old: &Value, new: &Value) -> Option<Answer> {
        let names = self.policy_names.as_ref()?;
        let is_ours =
            names.is_empty() || names.iter().any(|name| new["metadata"]["name"] == **name);
        if !is_ours || new["spec"] == old["spec"] {
            return None;
        }
        let spec = match Request::of_resource(new).spec {
            Ok(spec) => spec,
            Err(problem) => return Some(Answer::Deny(printable(&problem))),
        };
        let lookup = self.modules.get_if_compiled(&spec.module);
        let Ok(Some(module)) = tokio::time::timeout(MODULE_LOOKUP, lookup).await else {
            let text = "is not loaded yet; the status will give the verdict";
            return Some(Answer::Warn(printable(&format!("{} {text}", spec.module))));
        };
        let error = configure(module, spec).await.err()?;
        error.is_guest_fault().then(|| Answer::Deny(error.to_string()))
    }

    /// Runs the engine on the namespace, with this account in it.
    async fn run(&self, name: &str, account: &ServiceAccount) -> Option<Outcome> {
        let policy = self.serving.get().filter(|_| self.grants.covers(name))?;
        let snapshot = match self.caches.snapshot(name) {
            Some(snapshot) => snapshot,
            None => Snapshot::new(self.live_namespace(name).await?),
        };
        let mut accounts = snapshot.all::<ServiceAccount>().to_vec();
        accounts.retain(|cached| cached.meta.name != account.meta.name);
        accounts.push(Arc::new(account.clone()));
        Some(policy.run_urgently(&snapshot.with(accounts)).await)
    }

    /// `None` if it is gone, going, or cannot be read.
    async fn live_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        let wire = self.client.get(&Kind::NAMESPACE.all().named(name)).await.ok()??;
        Namespace::trim(wire).filter(|namespace| !namespace.meta.terminating).map(Arc::new)
    }
}

/// `None` also for an account with only a `generateName`, because a policy needs its name.
fn account_in(object: &Value, namespace: &str) -> Option<ServiceAccount> {
    let mut wire = AccountWire::deserialize(object).ok()?;
    namespace.clone_into(&mut wire.metadata.namespace);
    ServiceAccount::trim(wire)
        .filter(|account| !account.meta.name.is_empty() && !namespace.is_empty())
}

fn amend(object: &Value, merge_patch: &Value) -> Answer {
    let mut amended = object.clone();
    json_patch::merge(&mut amended, merge_patch);
    Answer::Amend(json_patch::diff(object, &amended))
}
