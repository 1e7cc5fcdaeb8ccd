//! Counts what a version would remove, and holds it or puts it in the set.
//!
//! A version is counted against the last one that was let in whole. If it removes 60 bindings that
//! that version keeps, it is held and that version goes on serving. With no such version, all that is
//! due counts. It then serves even if it is held, because nothing else could, but it only adds.

use super::messages::Offer;
use super::state::State;
use super::{for_log, trial};
use crate::loader::Refusal;
use crate::policy_set::Policy;
use sakeeper_engine::holds::{Admission, History, HoldKind, Impact, Standing};

/// What is counted against a version's `maxRemovals`.
#[derive(Clone, Copy)]
enum Basis {
    /// Nothing, because the status says that it was let in.
    Settled,
    /// What it removes beyond the earlier version, which was let in whole.
    SinceEarlier,
    /// The same on a standby, which has yet to count the earlier version, and does when it leads.
    SinceUncounted,
    /// No earlier version was let in.
    AllThatIsDue,
    /// The same on a standby, which counts when it takes over.
    WhenLeading,
}

pub struct Counted {
    basis: Basis,
    impact: Impact,
}

/// It borrows nothing, so that the controller can handle messages while it runs.
pub fn count(state: &State, offer: &Offer) -> impl Future<Output = Counted> + use<> {
    let basis = state.basis_for(offer);
    let name = offer.policy.name.clone();
    let next = state.draft.with(offer.policy.clone());
    let before = match &offer.earlier {
        Some(earlier) => state.draft.with(earlier.clone()),
        None => state.draft.clone(),
    };
    let differing = offer.differing.clone();
    let caches = state.caches.clone();
    async move {
        let impact = match basis {
            Basis::Settled | Basis::WhenLeading => Impact::default(),
            Basis::SinceEarlier | Basis::SinceUncounted => {
                trial::impact_of_version(&next, &before, &name, &differing, &caches).await
            }
            Basis::AllThatIsDue => trial::all_that_is_due_for(&next, &name, &caches).await,
        };
        Counted { basis, impact }
    }
}

impl State {
    fn basis_for(&self, offer: &Offer) -> Basis {
        let Offer { policy, earlier, history, .. } = offer;
        let is_serving = self.draft.incumbent(&policy.name).is_some();
        // A leader that serves the policy knows better than the status, which it writes itself.
        if history.has_admitted(&policy.id) && !(is_serving && self.is_leading) {
            return Basis::Settled;
        }
        let was_let_in = match self.policies.get(&policy.name) {
            Some(entry) if is_serving => entry.holds.is_admitted(),
            _ => history.admitted.is_some(),
        };
        match earlier {
            Some(_) if was_let_in => Basis::SinceEarlier,
            _ if self.is_leading => Basis::AllThatIsDue,
            Some(_) if is_serving => Basis::SinceUncounted,
            _ => Basis::WhenLeading,
        }
    }

    /// `None` if a newer edit has taken its place meanwhile.
    pub fn admit(&mut self, offer: Offer, counted: Counted) -> Option<Result<(), Refusal>> {
        let name = offer.policy.name.clone();
        let entry = self.policies.get_mut(&name)?;
        let reconciled_in_trial = entry.reconciled_in_trial.take()?;
        let was_whole = entry.holds.is_admitted() && self.draft.incumbent(&name).is_some();
        if let Err(refusal) = self.judge(&offer, counted) {
            return Some(Err(refusal));
        }
        if was_whole {
            self.roll_out(&name, offer.differing.into_iter().chain(reconciled_in_trial));
        } else {
            self.roll_out(&name, self.caches.namespaces.buckets());
        }
        log_swap(&offer.policy);
        self.entry(&name).requested_as = offer.requested_as;
        self.draft.insert(offer.policy);
        Some(Ok(()))
    }

    /// Notes in the policy's holds how much of the version may serve, unless none of it may.
    fn judge(&mut self, offer: &Offer, counted: Counted) -> Result<(), Refusal> {
        let Counted { basis, impact } = counted;
        let Offer { policy, earlier, .. } = offer;
        let history = self.history_with_memory(offer);
        let holds = &mut self.entry(&policy.name).holds;
        let was_admitted = holds.is_admitted();
        match basis {
            Basis::Settled => holds.serving = Standing::Admitted,
            Basis::SinceEarlier | Basis::SinceUncounted => {
                match policy.judge(&history, &impact, HoldKind::Version) {
                    Admission::Held(hold) => return Err(Refusal::Held(hold)),
                    _ if matches!(basis, Basis::SinceUncounted) => {}
                    admission => holds.start(admission, impact),
                }
            }
            Basis::AllThatIsDue => {
                holds.start(policy.judge(&history, &impact, HoldKind::FirstVersion), impact)
            }
            Basis::WhenLeading => {}
        }
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.id != policy.id) {
            // Only a version that was let in whole can be returned to without a hold.
            let was_let_in = was_admitted || history.has_admitted(&earlier.id);
            holds.previous = if was_let_in { Some(earlier.id.clone()) } else { None };
        }
        Ok(())
    }

    /// A file has no status, and a resource's may lag, so what this process knows comes first.
    fn history_with_memory(&mut self, offer: &Offer) -> History {
        let holds = &self.entry(&offer.policy.name).holds;
        let mut history = offer.history.clone();
        if holds.previous.as_ref() == Some(&offer.policy.id) {
            history.previous.clone_from(&holds.previous);
        }
        history.hold = holds.hold().or(history.hold);
        history
    }
}

fn log_swap(policy: &Policy) {
    let name = &policy.name;
    let Some(guest) = policy.guest() else {
        return tracing::info!("policy {name} is deleted, and what it made is being withdrawn");
    };
    let about = &guest.description;
    tracing::info!(
        policy = for_log(name),
        digest = %guest.module.digest,
        "policy {} {} is active",
        about.name,
        about.version
    );
}
