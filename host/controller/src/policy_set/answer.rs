//! One evaluation of one policy in one namespace.

use jiff::Timestamp;
use sakeeper_engine::model::{
    Boundary, Existing, Grants, Namespace, PolicyName, RuleResult, Wanted,
};
use sakeeper_sandbox::{Guest, PolicyError, Usage};
use std::sync::Arc;

/// About a millisecond: what an evaluation may use on the async thread.
pub const INLINE_FUEL: u64 = 4_000_000;

/// All that an evaluation depends on. A policy is pure, so equal inputs give equal answers.
#[derive(Clone)]
pub struct Input {
    pub policy: PolicyName,
    pub guest: Arc<Guest>,
    pub grants: Arc<Grants>,
    pub boundary: Option<Arc<Boundary>>,
    pub namespace: Arc<Namespace>,
    pub existing: Arc<[Existing]>,
}

pub struct Answer {
    pub input: Input,
    /// What the policy wants and may have.
    pub decision: Result<Arc<Wanted>, PolicyError>,
    pub usage: Usage,
}

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.guest, &other.guest)
            && self.boundary == other.boundary
            && self.namespace == other.namespace
            && self.existing == other.existing
    }
}

impl Input {
    pub fn namespace_name(&self) -> &str {
        &self.namespace.meta.name
    }

    /// On this thread. `fuel` may lower the limit.
    pub(super) fn evaluate(self, fuel: Option<u64>) -> Answer {
        let (mut decision, usage) = self.guest.evaluate(fuel, &self.namespace, &self.existing);
        if let Ok(wanted) = &mut decision {
            if let Some(boundary) = &self.boundary {
                sakeeper_engine::confine(wanted, self.namespace_name(), boundary, &self.grants);
            }
            sakeeper_engine::authorize(wanted, self.namespace_name(), &self.grants);
        }
        Answer { input: self, decision: decision.map(Arc::new), usage }
    }
}

impl Answer {
    /// One that the host gives in the guest's place.
    pub(super) fn without_a_call(
        input: Input,
        decision: Result<Arc<Wanted>, PolicyError>,
    ) -> Arc<Self> {
        Arc::new(Self { input, decision, usage: Usage::default() })
    }

    pub(super) fn sets_annotation(&self, account: &str, key: &str) -> bool {
        let wanted = self.decision.as_ref().ok().and_then(|wanted| wanted.account(account));
        wanted.is_some_and(|account| account.annotations.get(key).is_some())
    }

    /// Without the bindings that have expired. A policy has no clock, so its own answer still has them.
    pub(super) fn at(self: &Arc<Self>, now: Timestamp) -> Arc<Self> {
        let Some(current) =
            self.decision.as_ref().ok().and_then(|wanted| wanted.without_expired(now))
        else {
            return self.clone();
        };
        let decision = Ok(Arc::new(current));
        Arc::new(Self { input: self.input.clone(), decision, usage: self.usage.clone() })
    }

    pub fn in_scope(&self) -> bool {
        self.decision.as_ref().is_ok_and(|wanted| wanted.in_scope())
    }

    /// Whether the host failed, and not the guest. That may pass.
    pub fn is_host_fault(&self) -> bool {
        self.decision.as_ref().is_err_and(|error| !error.is_guest_fault())
    }

    /// `None` where the namespace is out of scope, or the policy fails.
    pub fn rules(&self) -> Option<Vec<RuleResult>> {
        if !self.in_scope() {
            return None;
        }
        self.input.guest.rules(&self.input.namespace, &self.input.existing)
    }
}
