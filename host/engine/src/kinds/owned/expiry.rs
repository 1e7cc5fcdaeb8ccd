//! Whether an object of ours has expired. Its record or its policy may say so, and either is enough.
//!
//! The record counts so that a binding goes while its policy cannot answer. The policy counts so that
//! editing the record gains no time, and a time that is moved into the past is not held.

use super::{Content, Owned};
use crate::planning::{Planner, PolicyResult};
use jiff::Timestamp;

impl<C: Content> Owned<C> {
    /// `None` if it has not expired.
    pub(crate) fn expired_at(&self, planner: &Planner) -> Option<Timestamp> {
        if let Some(time) = self.content.expires_at()
            && time <= planner.snapshot.now
        {
            return Some(time);
        }
        let results = planner.results;
        let according_to =
            |policy: &PolicyResult| self.content.expired_in(policy.answer?, &self.meta.name);
        let time = results.all.iter().find_map(according_to)?;

        // One policy cannot end what is another's too.
        let responsible = results.counts_for(&self.owners);
        let mut policies = results.all.iter().filter(|policy| responsible.contains(policy.name()));
        let is_agreed = if results.owns(&self.owners) {
            policies.all(|policy| according_to(policy).is_some())
        } else {
            policies.any(|policy| according_to(policy).is_some())
        };
        is_agreed.then_some(time)
    }
}
