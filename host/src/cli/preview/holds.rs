//! What a controller would hold, by the same count as its own.

use crate::engine::{Engine, Outcome};
use crate::kinds::{Change, Snapshot};
use crate::model::HoldKind;
use crate::modules::Modules;
use crate::rollout::{Admission, History, Holds, Impact, Statuses, earlier_version};

/// `outcomes` are the engine's, one for each snapshot. If a version would be held whole, this also
/// returns the set that would go on serving.
pub async fn foresee(
    engine: &Engine,
    statuses: &Statuses,
    snapshots: &[Snapshot],
    outcomes: &[Outcome],
    modules: &Modules,
) -> (Holds, Option<Engine>) {
    let (mut holds, mut serving) = (Holds::default(), None);
    for member in engine.members().iter().filter(|member| member.can_answer()) {
        let status = statuses.get(&member.name).cloned().unwrap_or_default();
        let history = History::of(&status);
        if history.has_admitted(member) {
            continue;
        }
        let earlier = earlier_version(member, &status, modules).await;
        let before = earlier.clone().map(|earlier| engine.clone().with(earlier));
        let mut impact = Impact::default();
        for (snapshot, Outcome { plan, .. }) in snapshots.iter().zip(outcomes) {
            match &before {
                Some(before) if plan.has_counted_changes() => {
                    impact.add_new(snapshot.name(), plan, &before.run(snapshot).plan)
                }
                Some(_) => {}
                None => impact.add_due(snapshot.name(), plan, member),
            }
        }
        let kind = if earlier.is_some() { HoldKind::Version } else { HoldKind::FirstVersion };
        match (history.judge(member, &impact, kind), earlier) {
            (Admission::Held(hold), Some(earlier)) => {
                holds.of(&member.name).candidate = Some(hold);
                serving = Some(serving.unwrap_or_else(|| engine.clone()).with(earlier));
            }
            (admission, _) => holds.of(&member.name).start(admission, impact),
        }
    }
    (holds, serving)
}

/// Leaves in the outcome what the `serving` set would do, and returns the rest.
pub fn withhold_whole(
    holds: &mut Holds,
    serving: &Engine,
    snapshot: &Snapshot,
    outcome: &mut Outcome,
) -> Vec<Change> {
    let mut due = serving.run(snapshot);
    let mut waiting = std::mem::take(&mut outcome.plan.changes);
    waiting.retain(|change| !due.plan.changes.iter().any(|other| other.is_like(change)));
    waiting.extend(holds.withhold(serving, snapshot, &mut due));
    outcome.plan.changes = due.plan.changes;
    waiting
}
