//! What a new leader does before it writes: it counts each policy that has no earlier version.

use super::holds::Standing;
use super::{History, Impact, Rollout, Statuses, trial};
use crate::engine::Member;
use crate::model::{HoldKind, PolicyName};
use std::collections::BTreeMap;
use tokio::task::JoinSet;

impl Rollout {
    /// Waits for a set. Returns the counts of slow policies, which go on so that no other waits.
    pub async fn take_over(&self, statuses: &Statuses) -> JoinSet<()> {
        drop(self.serving.changes.subscribe().wait_for(Option::is_some).await);
        let _changing = self.serving.changing.lock().await;
        let set = self.serving.latest();
        let uncounted = self.begin_counts(set.engine.members(), statuses);
        let mut impacts = BTreeMap::new();
        if !uncounted.is_empty() {
            impacts = trial::all_that_is_due(&set, None, &self.caches).await;
        }
        let mut slow = JoinSet::new();
        for (member, history) in uncounted {
            match impacts.remove(&member.name) {
                Some(impact) => self.end_count(&member, &history, impact),
                None => _ = slow.spawn(self.clone().count_slowly(member, history)),
            }
        }
        slow
    }

    /// Forgets what only a leader knows.
    pub fn step_down(&self) {
        self.ledger.clear();
        self.serving.holds.lock().step_down();
    }

    fn begin_counts(&self, members: &[Member], statuses: &Statuses) -> Vec<(Member, History)> {
        let mut holds = self.serving.holds.lock();
        holds.is_leading = true;
        let mut uncounted = Vec::new();
        for member in members.iter().filter(|member| member.can_answer()) {
            let history = statuses.get(&member.name).map(History::of).unwrap_or_default();
            let standing = &mut holds.of(&member.name).serving;
            // Nothing says what the last leader made of a file.
            let was_admitted = matches!(standing, Standing::Admitted) && !member.is_from_file;
            if was_admitted || history.has_admitted(member) {
                *standing = Standing::Admitted;
            } else {
                *standing = Standing::Counting;
                uncounted.push((member.clone(), history));
            }
        }
        uncounted
    }

    async fn count_slowly(self, member: Member, history: History) {
        let name: &PolicyName = &member.name;
        let mut impacts =
            trial::all_that_is_due(&self.serving.latest(), Some(name), &self.caches).await;
        // A newer version has a count of its own.
        if let Some(impact) = impacts.remove(name)
            && self.incumbent(name).as_ref() == Some(&member)
        {
            self.end_count(&member, &history, impact);
            self.serving.roll_out(name, self.caches.namespaces.buckets());
        }
    }

    fn end_count(&self, member: &Member, history: &History, impact: Impact) {
        let admission = history.judge(member, &impact, HoldKind::FirstVersion);
        self.serving.holds.lock().of(&member.name).start(admission, impact);
    }
}
