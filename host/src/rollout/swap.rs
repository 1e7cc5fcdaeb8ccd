//! Puts a new version of a policy in the set: first its trial, then its count, then the swap.

use super::{Active, Admission, History, Rollout, Standing, shown, trial};
use crate::engine::Member;
use crate::listeners::Subscription;
use crate::model::{HoldKind, PolicyName};
use crate::modules::Refusal;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What is counted against a candidate's `maxRemovals`.
#[derive(Clone, Copy)]
enum Count<'a> {
    /// Nothing, because the status says that it was let in.
    Settled,
    /// What it removes beyond this version, which was let in whole.
    Since(&'a Member),
    /// The same on a standby, which has yet to count the earlier version, and does when it leads.
    SinceUncounted(&'a Member),
    /// No earlier version was let in.
    AllThatIsDue,
    /// The same on a standby, which leaves it to [`Rollout::take_over`].
    WhenLeading,
}

impl Rollout {
    /// Swaps to a candidate if it loaded and passes its trial, and reports either way. Where no
    /// version of it is serving yet, the trial compares it with `stand_in`.
    pub async fn offer(
        &self,
        name: &PolicyName,
        candidate: Result<Member, Refusal>,
        stand_in: Option<Member>,
        history: &History,
    ) -> Result<(), Refusal> {
        let (incumbent, policy) = (self.incumbent(name), shown(name));
        let result = match candidate {
            Ok(candidate) if incumbent.as_ref() == Some(&candidate) => {
                tracing::info!(policy, "the policy is unchanged");
                self.set_refusal(name, None);
                return Ok(());
            }
            Ok(candidate) => self.activate(candidate, incumbent.or(stand_in), history).await,
            Err(refusal) => Err(refusal),
        };
        match &result {
            // The leader announces a hold, with how to release it.
            Ok(()) | Err(Refusal::Held(_)) => {}
            Err(refusal) => {
                let retry = if refusal.is_transient() { "; retrying" } else { "" };
                tracing::warn!(
                    policy,
                    reason = refusal.reason(),
                    "refused the new policy: {refusal}{retry}"
                );
            }
        }
        let outcome = if result.is_ok() { "accepted" } else { "refused" };
        self.metrics.swaps.get_or_create(&[("result", outcome)]).inc();
        self.set_refusal(name, result.as_ref().err());
        result
    }

    pub(super) fn set_refusal(&self, name: &PolicyName, refusal: Option<&Refusal>) {
        self.serving.holds.lock().of(name).candidate = match refusal {
            Some(Refusal::Held(hold)) => Some(hold.clone()),
            _ => None,
        };
        self.set_refused(name, refusal.is_some());
    }

    pub(super) fn set_refused(&self, name: &PolicyName, is_refused: bool) {
        let mut refused = self.serving.refused.lock();
        if is_refused {
            refused.insert(name.clone())
        } else {
            refused.remove(name)
        };
        self.metrics.policy_refused.set((!refused.is_empty()).into());
    }

    /// Tries the candidate, and puts it in the set unless it fails where the `earlier` version does
    /// not, or is held. Nothing has changed if the future is dropped.
    pub async fn activate(
        &self,
        candidate: Member,
        earlier: Option<Member>,
        history: &History,
    ) -> Result<(), Refusal> {
        // The others go on working, so what the trial saw of a namespace may not last.
        let (turns, _subscription) = self.note_turns();
        let (name, serving) = (&candidate.name, &self.serving);
        let lane = Arc::default();
        let next = || serving.latest().with(candidate.clone(), Arc::clone(&lane));
        let mut differing = BTreeSet::new();
        if serving.get().is_some() || earlier.is_some() {
            let is_slow;
            (differing, is_slow) =
                trial::compare(&next(), &candidate, earlier.as_ref(), &self.caches).await?;
            // Its answers are then remembered, so the other policies' swaps do not wait for them.
            if is_slow {
                trial::impact_of_version(
                    &next(),
                    &serving.latest(),
                    name,
                    &differing,
                    &self.caches,
                )
                .await;
            }
        }

        let _changing = serving.changing.lock().await;
        let next = next();
        let was_whole = self.incumbent(name).is_some() && self.is_admitted(name);
        self.admit(&next, &candidate, earlier.as_ref(), &differing, history).await?;
        let mut affected = if was_whole {
            differing
        } else {
            self.caches.namespaces.buckets().into_iter().collect()
        };
        affected.append(&mut turns.lock());
        serving.publish(next);
        serving.roll_out(name, affected.into_iter().collect());
        match &candidate.guest {
            Some(guest) => {
                let (digest, about) = (&guest.module.digest, &guest.description);
                tracing::info!(policy = shown(name), %digest, "policy {} {} is active", about.name, about.version);
            }
            None => tracing::info!("policy {name} is deleted, and what it made is being withdrawn"),
        }
        Ok(())
    }

    /// Counts what the candidate would remove, and notes in the holds how much of it may serve.
    async fn admit(
        &self,
        next: &Active,
        candidate: &Member,
        earlier: Option<&Member>,
        differing: &BTreeSet<String>,
        history: &History,
    ) -> Result<(), Refusal> {
        let (name, holds) = (&candidate.name, &self.serving.holds);
        let history = self.with_memory(candidate, history);
        // Only a version that was let in whole can be returned to without a hold.
        let was_let_in =
            |earlier: &&Member| self.is_admitted(name) || history.has_admitted(earlier);
        let previous = earlier.filter(was_let_in).map(|earlier| earlier.id.clone());
        let count = self.count_for(candidate, earlier, &history);
        match count {
            Count::Settled => holds.lock().of(name).serving = Standing::Admitted,
            Count::Since(earlier) | Count::SinceUncounted(earlier) => {
                let mut before = Active::clone(&self.serving.latest());
                if self.incumbent(name).is_none() {
                    before = before.with(earlier.clone(), Arc::default());
                }
                let impact =
                    trial::impact_of_version(next, &before, name, differing, &self.caches).await;
                let admission = history.judge(candidate, &impact, HoldKind::Version);
                if let Admission::Held(hold) = admission {
                    return Err(Refusal::Held(hold));
                }
                if matches!(count, Count::Since(_)) {
                    holds.lock().of(name).start(admission, impact);
                }
            }
            Count::AllThatIsDue => {
                let mut impacts = trial::all_that_is_due(next, Some(name), &self.caches).await;
                let impact = impacts.remove(name).unwrap_or_default();
                let admission = history.judge(candidate, &impact, HoldKind::FirstVersion);
                holds.lock().of(name).start(admission, impact);
            }
            Count::WhenLeading => {}
        }
        if earlier.is_some_and(|earlier| earlier.id != candidate.id) {
            holds.lock().of(name).previous = previous;
        }
        Ok(())
    }

    fn count_for<'a>(
        &self,
        candidate: &Member,
        earlier: Option<&'a Member>,
        history: &History,
    ) -> Count<'a> {
        let is_serving = self.incumbent(&candidate.name).is_some();
        let is_leading = self.serving.holds.lock().is_leading;
        // A leader that serves the policy knows better than the status, which it writes itself.
        if history.has_admitted(candidate) && !(is_serving && is_leading) {
            return Count::Settled;
        }
        let was_let_in =
            if is_serving { self.is_admitted(&candidate.name) } else { history.admitted.is_some() };
        match earlier {
            Some(earlier) if was_let_in => Count::Since(earlier),
            _ if is_leading => Count::AllThatIsDue,
            Some(earlier) if is_serving => Count::SinceUncounted(earlier),
            _ => Count::WhenLeading,
        }
    }

    /// A file has no status, and a resource's may lag, so what this process knows comes first.
    fn with_memory(&self, candidate: &Member, history: &History) -> History {
        let mut history = history.clone();
        let mut all = self.serving.holds.lock();
        let holds = all.of(&candidate.name);
        if holds.previous.as_ref() == Some(&candidate.id) {
            history.previous.clone_from(&holds.previous);
        }
        history.hold = holds.hold().or(history.hold);
        history
    }

    /// Each namespace that has a turn from now on.
    fn note_turns(&self) -> (Arc<Mutex<BTreeSet<String>>>, Subscription) {
        let turns: Arc<Mutex<BTreeSet<String>>> = Arc::default();
        let noted = turns.clone();
        let note = move |name: &str| _ = noted.lock().insert(name.into());
        (turns, self.serving.on_turn.add(Arc::new(note)))
    }
}
