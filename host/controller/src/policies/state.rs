//! What the policy controller owns. It changes a draft of the set, and publishes that when it has
//! handled the messages that are waiting.
//!
//! A namespace is pending for one of three reasons. A new leader has yet to visit it, or one policy's
//! change has yet to reach it: those two keep a policy from being ready, or its deletion from ending.
//! Or it is only to be revisited, which nothing waits for.

use super::messages::RolloutResult;
use super::reports::Reports;
use super::{Overview, PolicyHandle, PolicyOverview, ServingVersion, Verdict};
use crate::caches::Caches;
use crate::loader::Refusal;
use crate::metrics::Metrics;
use crate::policy_set::{Policy, PolicySet};
use crate::policy_source::{DesiredPolicy, RequestedAs};
use crate::report::{Reader, Report};
use crate::resource::Revision;
use sakeeper_engine::document::Spec;
use sakeeper_engine::holds::{HoldKind, PolicyHolds, Standing};
use sakeeper_engine::model::{PolicyName, Reason};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub struct State {
    pub draft: PolicySet,
    /// Whether the draft differs from what was last published.
    pub is_dirty: bool,
    pub opening: Opening,
    /// Only the leader counts a first version, since only it sees such a hold shrink.
    pub is_leading: bool,
    pub policies: BTreeMap<PolicyName, Entry>,
    pub reports: Reports,
    pub unwatched_leftovers: usize,
    /// The namespaces to reconcile again for no one policy's sake.
    pub revisit: HashSet<String>,
    pub sets: watch::Sender<Arc<PolicySet>>,
    pub verdicts: watch::Sender<()>,
    /// For the tasks that it starts.
    pub handle: PolicyHandle,
    pub caches: Arc<Caches>,
    pub metrics: Arc<Metrics>,
}

/// A start waits a little for all its policies, so that accounts get them in one write.
pub enum Opening {
    NoPolicyYet,
    WaitingFor { names: Vec<PolicyName>, _timer: AbortOnDropHandle<()> },
    Open,
}

/// What is known of one policy, beside the version that is in the set.
#[derive(Default)]
pub struct Entry {
    pub desired: Option<DesiredPolicy>,
    /// A newer edit drops the rollout in progress, so the last one wins.
    pub rollout: Option<AbortOnDropHandle<()>>,
    pub slow_count: Option<AbortOnDropHandle<()>>,
    /// The namespaces that were reconciled since its trial began. `None` while there is no trial, so
    /// an offer that finds none belongs to a rollout that has been dropped.
    pub reconciled_in_trial: Option<HashSet<String>>,
    pub verdict: Option<Arc<Verdict>>,
    /// How the version in the set was asked for.
    pub requested_as: RequestedAs,
    pub holds: PolicyHolds,
    /// The namespaces that its latest change has yet to reach.
    pub unswept: HashSet<String>,
}

impl State {
    pub fn entry(&mut self, name: &PolicyName) -> &mut Entry {
        self.policies.entry(name.clone()).or_default()
    }

    /// From now on, a report that was made under an earlier set counts for nothing.
    pub fn next_serial(&mut self) {
        self.draft.serial += 1;
        self.is_dirty = true;
    }

    /// Has these namespaces reconciled for a change of one policy, which is not done until they are.
    pub fn roll_out(&mut self, name: &PolicyName, namespaces: impl IntoIterator<Item = String>) {
        self.next_serial();
        if self.is_leading {
            self.entry(name).unswept.extend(namespaces);
        }
    }

    pub fn revisit_all(&mut self) {
        self.next_serial();
        if self.is_leading {
            self.revisit.extend(self.caches.namespaces.buckets());
        }
    }

    pub fn publish(&mut self) {
        if !std::mem::take(&mut self.is_dirty) {
            return;
        }
        // A boundary has to be enforced even if its policy never loads.
        let can_serve = self.draft.policies().iter().any(Policy::can_answer)
            || !self.draft.boundaries().is_empty();
        self.draft.is_serving |= matches!(self.opening, Opening::Open) && can_serve;
        self.draft.withholdings = (self.policies.iter())
            .map(|(name, entry)| (name.clone(), entry.holds.withholding()))
            .collect();
        let unswept = self.policies.values().flat_map(|entry| &entry.unswept);
        let pending: BTreeSet<&String> =
            unswept.chain(&self.revisit).chain(self.reports.unswept()).collect();
        let mut set = self.draft.clone();
        set.pending = pending.into_iter().cloned().collect();
        self.sets.send_replace(Arc::new(set));
    }

    pub fn open(&mut self) {
        self.opening = Opening::Open;
        self.is_dirty = true;
    }

    pub fn enrol(&mut self, policy: Policy) {
        if self.draft.get(&policy.name).is_none() {
            self.entry(&policy.name);
            self.draft.insert(policy);
            self.next_serial();
        }
    }

    /// Takes a policy out of the set. What becomes of its things is then up to their records.
    pub fn remove(&mut self, name: &PolicyName) {
        self.policies.remove(name);
        self.draft.remove(name);
        self.revisit_all();
        self.verdicts.send_replace(());
        tracing::info!("policy {name} has left the set");
    }

    /// Releases a first version or deletions. A later version is released by offering it again.
    pub fn release(&mut self, name: &PolicyName, id: &str) {
        let namespaces = self.entry(name).holds.release(id);
        self.roll_out(name, namespaces);
    }

    pub fn record_verdict(&mut self, result: RolloutResult) {
        let RolloutResult { name, uid, requested_as, refusal } = result;
        let Some(entry) = self.policies.get_mut(&name) else { return };
        entry.reconciled_in_trial = None;
        entry.holds.candidate = match &refusal {
            Some(Refusal::Held(hold)) => Some(hold.clone()),
            _ => None,
        };
        let generation = requested_as.generation;
        if refusal.is_none() {
            entry.requested_as = requested_as;
        }
        let serving = self.serving_version(&name);
        self.entry(&name).verdict = Some(Arc::new(Verdict { uid, generation, refusal, serving }));
        self.verdicts.send_replace(());

        let is_judged =
            |name| self.policies.get(name).is_none_or(|entry: &Entry| entry.verdict.is_some());
        if matches!(&self.opening, Opening::WaitingFor { names, .. } if names.iter().all(is_judged))
        {
            self.open();
        }
    }

    pub fn serving_version(&self, name: &PolicyName) -> Option<ServingVersion> {
        let policy = self.draft.incumbent(name)?;
        let RequestedAs { generation, tag } = self.policies.get(name)?.requested_as.clone();
        let spec = Spec::clone(&policy.spec);
        let revision = Revision::new(generation, spec, tag, Some(policy.id.clone()));
        Some(ServingVersion { revision, digest: policy.digest().cloned() })
    }

    /// Only a report that was made under the current set ends a wait for its namespace.
    pub fn record_report(&mut self, report: Report) {
        if !self.is_leading {
            return;
        }
        let namespace = report.namespace.clone();
        for reconciled in
            self.policies.values_mut().flat_map(|entry| &mut entry.reconciled_in_trial)
        {
            reconciled.insert(namespace.clone());
        }
        let is_current = report.serial == self.draft.serial;
        let is_done = is_current && self.record_holds(&report);
        if is_done {
            self.mark_swept(&report);
        } else {
            self.revisit.insert(namespace.clone());
            self.is_dirty = true;
        }
        if let Some(summary) = report.summary {
            self.reports.record(&namespace, summary);
        }
    }

    /// False if the reconcile held something back that had left the hold a moment before.
    fn record_holds(&mut self, report: &Report) -> bool {
        let namespace = &report.namespace;
        let mut was_right = true;
        for (name, Entry { holds, .. }) in &mut self.policies {
            if report.is_gone {
                self.is_dirty |= holds.forget(namespace);
            } else if let Some(withheld) = &report.withheld {
                let has_waited = withheld.due.iter().any(|(held, due)| held == name && *due > 0);
                was_right &= !has_waited || holds.is_held_in(namespace);
                self.is_dirty |= holds.record(name, namespace, withheld);
            }
        }
        was_right
    }

    fn mark_swept(&mut self, report: &Report) {
        let namespace = &report.namespace;
        self.reports.mark_swept(namespace);
        take_off(&mut self.revisit, namespace);
        for (name, entry) in &mut self.policies {
            if report.late.contains(name) {
                entry.unswept.insert(namespace.clone());
            } else {
                take_off(&mut entry.unswept, namespace);
            }
        }
    }

    /// Forgets what only a leader knows.
    pub fn step_down(&mut self) {
        self.is_leading = false;
        self.reports = Reports::default();
        self.unwatched_leftovers = 0;
        self.revisit.clear();
        for entry in self.policies.values_mut() {
            entry.holds.step_down();
            entry.slow_count = None;
            entry.unswept.clear();
        }
        self.next_serial();
    }

    /// How many namespaces have yet to get the policy as it is. `None` until that is known.
    fn unswept(&self, entry: &Entry) -> Option<usize> {
        if matches!(entry.holds.serving, Standing::Counting) {
            return None;
        }
        let sweep = self.reports.sweep()?;
        Some(sweep.total - sweep.done + entry.unswept.len())
    }

    /// Whether a deleted policy has nothing left to remove.
    pub fn has_withdrawn(&self, name: &PolicyName, entry: &Entry) -> bool {
        self.is_withdrawal_swept(name, entry)
            && entry.holds.hold().is_none()
            && self.reports.counts_of(self.reader(name)).failing == 0
    }

    /// Whether a deleted resource may lose its finalizer. It does not wait for what one tenant can
    /// bring about, such as an account whose write is refused for good. That is left over.
    fn may_be_finalized(&self, name: &PolicyName, entry: &Entry) -> bool {
        if !self.is_withdrawal_swept(name, entry) {
            return false;
        }
        if entry.holds.hold().is_some_and(|hold| hold.kind != HoldKind::Deletions) {
            return false;
        }
        let mut unfinished: HashSet<&String> =
            entry.holds.namespaces_with_held_accounts().collect();
        for (namespace, summary) in &self.reports.summaries {
            if summary.counts_of(self.reader(name)).failing == 0 {
                continue;
            }
            if summary.has_write_to_wait_for {
                return false;
            }
            unfinished.insert(namespace);
        }
        unfinished.len() <= 1
    }

    fn is_withdrawal_swept(&self, name: &PolicyName, entry: &Entry) -> bool {
        self.draft.get(name).is_some_and(|policy| policy.is_withdrawn)
            && self.unswept(entry) == Some(0)
    }

    fn reader<'a>(&self, policy: &'a str) -> Reader<'a> {
        Reader { policy, has_boundary: self.draft.boundary_of(policy).is_some() }
    }

    pub fn overview(&self) -> Overview {
        let mut policies = BTreeMap::new();
        for (name, entry) in &self.policies {
            let reader = self.reader(name);
            let policy = PolicyOverview {
                boundary: self.draft.boundary_of(name).cloned(),
                missing_sources: self.reports.missing_sources(reader),
                verdict: entry.verdict.clone(),
                hold: entry.holds.hold(),
                is_admitted: entry.holds.is_admitted(),
                unswept: self.unswept(entry),
                may_be_finalized: self.may_be_finalized(name, entry),
                counts: self.reports.counts_of(reader),
                failures: self.reports.first_notes(reader, Reason::is_failure),
                leftovers: self.reports.first_notes(reader, |reason| reason == Reason::Leftover),
            };
            policies.insert(name.clone(), policy);
        }
        let mut counts = self.reports.counts();
        counts.leftovers += self.unwatched_leftovers;
        Overview {
            policies,
            counts,
            missing_sources: self.reports.count_missing_sources(),
            sweep: self.reports.sweep(),
            #[cfg(test)]
            summaries: self.reports.summaries.clone(),
        }
    }
}

/// Gives back the memory of a large sweep when it ends.
fn take_off(namespaces: &mut HashSet<String>, namespace: &str) {
    if namespaces.remove(namespace) && namespaces.is_empty() {
        namespaces.shrink_to_fit();
    }
}
