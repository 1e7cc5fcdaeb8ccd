//! What a candidate makes of a Lease, by client-go's protocol.
//!
//! The Rust libraries for this compare `renewTime` with the local clock. Here, as in client-go, a
//! lease expires when it has not been seen to change for its duration, so skew does not matter.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use std::time::Duration;
use tokio::time::Instant;

pub struct Candidate {
    pub identity: String,
    duration: Duration,
    /// Its resourceVersion makes a write fail if anyone wrote since. Empty if there is none.
    lease: Lease,
    /// When its spec was last seen to change.
    changed: Instant,
}

impl Candidate {
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, lease: Lease::default(), changed: Instant::now() }
    }

    pub fn observe(&mut self, lease: Lease) {
        if lease.spec != self.lease.spec {
            self.changed = Instant::now();
        }
        self.lease = lease;
    }

    pub fn holder(&self) -> &str {
        self.lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or("")
    }

    /// Whether the Lease is free, expired or ours.
    pub fn may_claim(&self) -> bool {
        let seconds = self.lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let has_expired = self.changed.elapsed().as_secs_f64() >= seconds.unwrap_or(0).into();
        has_expired || self.holder().is_empty() || self.is_holder()
    }

    /// The Lease, taken or renewed.
    pub fn claim(&self) -> Lease {
        let now = MicroTime(jiff::Timestamp::now());
        let mut lease = self.lease.clone();
        let spec = lease.spec.get_or_insert_default();
        if !self.is_holder() {
            // Creating the Lease is no transition.
            let transitions = match &self.lease.spec {
                Some(before) => before.lease_transitions.unwrap_or(0).saturating_add(1),
                None => 0,
            };
            spec.lease_transitions = Some(transitions);
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        lease
    }

    /// The Lease given up, if it is ours.
    pub fn release(&self) -> Option<Lease> {
        if !self.is_holder() {
            return None;
        }
        let mut lease = self.lease.clone();
        let spec = lease.spec.as_mut()?;
        spec.holder_identity = Some(String::new());
        spec.lease_duration_seconds = Some(1);
        Some(lease)
    }

    fn is_holder(&self) -> bool {
        self.holder() == self.identity
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    const DURATION: Duration = Duration::from_millis(14_500);

    fn leader_and_standby() -> (Candidate, Candidate) {
        let mut leader = Candidate::new("a".into(), DURATION);
        let mut standby = Candidate::new("b".into(), DURATION);
        assert!(leader.may_claim());
        let lease = leader.claim();
        leader.observe(lease.clone());
        standby.observe(lease);
        (leader, standby)
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_expires_when_it_has_not_changed_for_its_duration_whatever_its_times_say() {
        let (leader, mut standby) = leader_and_standby();
        advance(Duration::from_secs(14)).await;
        let mut renewed = leader.claim();
        renewed.spec.as_mut().unwrap().renew_time = Some(MicroTime(jiff::Timestamp::UNIX_EPOCH));
        standby.observe(renewed.clone());
        advance(Duration::from_millis(14_999)).await;
        standby.observe(renewed);
        assert!(leader.may_claim() && !standby.may_claim());
        advance(Duration::from_millis(1)).await;
        assert!(standby.may_claim());
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_holder_releases_and_only_a_new_holder_is_a_transition() {
        let (leader, mut standby) = leader_and_standby();
        let transitions = |lease: Lease| lease.spec.unwrap().lease_transitions;
        assert_eq!(standby.release(), None);
        assert_eq!(transitions(leader.claim()), Some(0));
        standby.observe(leader.release().unwrap());
        assert!(standby.may_claim());
        assert_eq!(transitions(standby.claim()), Some(1));
    }
}
