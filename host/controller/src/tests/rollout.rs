//! The trial, held versions and the speed limit.

use super::policies::policy;
use super::process::{Process, converged};
use super::server::Delivery;
use crate::cluster::Failure;
use crate::loader::Refusal;
use sakeeper_engine::holds::HoldKind;
use sakeeper_engine::testing::{ACCOUNT, BINDING, key};
use std::time::Duration;

fn wanting(limit: u32, secret: &str) -> String {
    let accounts = format!("[{{name: a, imagePullSecrets: [{secret}]}}]");
    format!(
        "maxRemovals: {limit}, settings: {{rules: [{{match: {{selector: ci}}, accounts: {accounts}}}]}}"
    )
}

async fn swap(process: &Process, spec: &str) -> Vec<String> {
    process.offer(policy(spec)).await.unwrap();
    process.settle().await
}

#[tokio::test(start_paused = true)]
async fn a_trial_queues_only_the_namespaces_whose_result_changes() {
    let process = converged(3, "", "").await;
    process.server.objects.lock().label("n1", "ci: x");
    process.settle().await;
    process.offer(policy(&wanting(50, ""))).await.unwrap();
    assert!(process.reconcile_next().await.is_some() && process.reconcile_next().await.is_none());
    assert_eq!(process.settle().await, ["n1: create ServiceAccount a"]);
}

#[tokio::test(start_paused = true)]
async fn what_the_old_policy_writes_behind_a_trial_is_taken_back() {
    let good = wanting(50, "good");
    let bad = wanting(50, "bad");
    let process = converged(2, "ci: x", &good).await;
    process.offer(policy(&bad)).await.unwrap();
    let mut trial = Box::pin(tokio::task::unconstrained(process.offer(policy(&good))));
    // It yields before each namespace, so it has now found nothing to do in the first.
    for _ in 0..2 {
        assert!(futures::poll!(&mut trial).is_pending());
    }
    assert_eq!(process.settle().await.len(), 2, "the bad policy reaches both");
    trial.await.unwrap();
    let mut writes = process.settle().await;
    writes.sort();
    let undone = |n| {
        format!(
            r#"n{n}: update ServiceAccount a: - imagePullSecrets: "bad", + imagePullSecrets: "good""#
        )
    };
    assert_eq!(writes, [undone(0), undone(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_candidate_is_refused_only_for_failing_where_the_incumbent_does_not() {
    let greedy = |last: &str| {
        let accounts = format!("[{{name: a}}, {{name: b}}, {{name: c}}, {{name: {last}}}]");
        policy(&format!("settings: {{rules: [{{match: {{selector: ci}}, accounts: {accounts}}}]}}"))
    };
    let process = converged(2, "", "").await;
    let offer = async |last| process.offer(greedy(last)).await;
    offer("d").await.unwrap();
    process.server.objects.lock().label("n1", "ci: x");
    process.settle().await;
    offer("e").await.unwrap();

    swap(&process, "").await;
    let serving = process.policies.current();
    let refusal = offer("f").await.unwrap_err();
    assert!(matches!(refusal, Refusal::Trial { namespace, .. } if namespace == "n1"));
    assert!(std::sync::Arc::ptr_eq(&serving, &process.policies.current()));
}

/// The ID under which the version is held.
async fn held(process: &Process, spec: &str) -> String {
    let Err(Refusal::Held(hold)) = process.offer(policy(spec)).await else { panic!("not held") };
    assert_eq!(process.settle().await, [""; 0]);
    hold.id
}

#[tokio::test(start_paused = true)]
async fn a_version_over_the_limit_waits_whole_for_its_id_or_a_higher_limit() {
    for by_id in [true, false] {
        let process = converged(3, "ci: x", &wanting(2, "old")).await;
        let id = held(&process, &wanting(2, "new")).await;
        assert_eq!(process.held_objects(), 3);

        let with_id = format!("releaseHold: {id}, {}", wanting(2, "new"));
        let writes = swap(&process, &if by_id { with_id } else { wanting(3, "new") }).await;
        let swapped =
            r#"update ServiceAccount a: - imagePullSecrets: "old", + imagePullSecrets: "new""#;
        assert_eq!(writes, [0, 1, 2].map(|n| format!("n{n}: {swapped}")));
        assert_eq!(process.hold(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_held_version_labels_grant_and_revoke_and_it_stays_held_as_it_shrinks() {
    let process = converged(3, "ci: x", &wanting(2, "old")).await;
    let id = held(&process, &wanting(2, "new")).await;
    for (namespace, labels) in [("n0", "ci: null"), ("n1", "ci: null"), ("n3", "ci: x")] {
        process.server.objects.lock().label(namespace, labels);
    }
    let writes = process.settle().await.join("\n");
    assert_eq!(writes.matches(r#"a: - imagePullSecrets: "old""#).count(), 2, "{writes}");
    assert!(writes.contains(r#"n3: create ServiceAccount a: + imagePullSecrets: "old""#));

    let process = restart(process, &wanting(2, "old")).await;
    assert_eq!(process.settle().await, [""; 0]);
    process.server.objects.lock().label("n0", "ci: x");
    process.settle().await;
    assert_eq!(held(&process, &wanting(2, "new")).await, id);
    process.server.objects.lock().label("n0", "ci: null");
    process.settle().await;
    assert_eq!((held(&process, &wanting(2, "new")).await, process.held_objects()), (id, 2));
}

#[tokio::test(start_paused = true)]
async fn a_return_to_the_previous_version_is_never_held_and_an_old_id_releases_no_other() {
    let process = converged(3, "ci: x", &wanting(2, "")).await;
    assert_eq!(swap(&process, &wanting(2, "mistake")).await.len(), 3);
    assert_eq!(swap(&process, &wanting(2, "")).await.len(), 3);

    swap(&process, &wanting(2, "first")).await;
    let id = held(&process, &wanting(2, "second")).await;
    let with_id = |secret| format!("releaseHold: {id}, {}", wanting(2, secret));
    assert_eq!(swap(&process, &with_id("second")).await.len(), 3);
    assert_ne!(held(&process, &with_id("third")).await, id);
}

#[tokio::test(start_paused = true)]
async fn with_no_earlier_version_a_held_policy_adds_and_revokes_only_where_nothing_was_counted() {
    let objects = converged(3, "ci: x", &wanting(2, "old")).await.server.objects;
    let process = Process::start(&objects, policy(&wanting(2, "new")), None).await;
    let added = r#"update ServiceAccount a: + imagePullSecrets: "new""#;
    assert_eq!(process.settle().await, [0, 1, 2].map(|n| format!("n{n}: {added}")));
    let hold = process.hold().unwrap();
    assert_eq!((hold.kind, hold.objects), (HoldKind::FirstVersion, 3));

    let process = restart(process, &wanting(2, "new")).await;
    assert_eq!((process.settle().await.len(), process.hold().as_ref()), (0, Some(&hold)));
    objects.lock().label("n3", "ci: x");
    process.settle().await;
    objects.lock().label("n3", "ci: null");
    assert_eq!(
        process.settle().await,
        [r#"n3: update ServiceAccount a: - imagePullSecrets: "new""#]
    );

    process.release(&hold.id);
    assert_eq!((process.settle().await.len(), process.hold()), (3, None));
}

#[tokio::test(start_paused = true)]
async fn a_return_to_a_first_version_that_was_never_let_in_is_held() {
    let objects = converged(3, "ci: x", &wanting(2, "old")).await.server.objects;
    let process = Process::start(&objects, policy(&wanting(2, "")), None).await;
    assert_eq!((process.settle().await.len(), process.held_objects()), (0, 3));
    assert_eq!(swap(&process, &wanting(2, "old")).await, [""; 0]);
    held(&process, &wanting(2, "")).await;
}

const PRUNED: &str = "prune: true, maxRemovals: 2, settings: {rules: [{match: {selector: ci},
    accounts: [{name: a, annotations: {cloud: x}, roleBindings: [{clusterRole: edit}]}]}]}";

/// Returns how many of the accounts are left, and how many of those are held.
async fn unlabel(process: &Process, namespaces: std::ops::Range<usize>) -> (usize, usize) {
    namespaces.for_each(|n| process.server.objects.lock().label(&format!("n{n}"), "ci: null"));
    process.settle().await;
    (process.server.objects.lock().count(ACCOUNT, "a"), process.held_objects())
}

async fn restart(process: Process, spec: &str) -> Process {
    Process::start(&process.server.objects, policy(spec), Some(&process.status())).await
}

#[tokio::test(start_paused = true)]
async fn a_deletion_over_the_speed_limit_loses_its_access_and_neither_time_nor_a_restart_frees_it()
{
    let process = converged(6, "ci: x", PRUNED).await;
    assert_eq!(unlabel(&process, 0..2).await, (4, 0));
    tokio::time::advance(Duration::from_secs(599)).await;
    assert_eq!(unlabel(&process, 2..3).await, (4, 1));
    let objects = process.server.objects.lock().clone();
    assert_eq!(objects.count(BINDING, "sakeeper:a:clusterrole:edit"), 3);
    assert!(objects.all[&key(ACCOUNT, "n2", "a")]["metadata"]["annotations"]["cloud"].is_null());

    tokio::time::advance(Duration::from_secs(20)).await;
    process.namespaces.resync();
    assert_eq!(unlabel(&process, 3..4).await, (3, 1));
    // Not even one with no status.
    let process = Process::start(&process.server.objects, policy(PRUNED), None).await;
    assert_eq!(unlabel(&process, 0..0).await, (3, 1));

    process.server.objects.lock().label("n2", "ci: x");
    assert_eq!(unlabel(&process, 0..0).await, (3, 0));
    assert_eq!(unlabel(&process, 2..3).await, (2, 0), "it was wanted again, so its mark went");
}

#[tokio::test(start_paused = true)]
async fn a_release_left_in_the_spec_does_not_release_later_deletions() {
    let process = converged(6, "ci: x", PRUNED).await;
    assert_eq!(unlabel(&process, 0..4).await, (4, 2));
    let id = process.hold().unwrap().id;
    let released = format!("releaseHold: {id}, {PRUNED}");
    assert_eq!(swap(&process, &released).await.len(), 2);
    assert_eq!(unlabel(&process, 4..6).await, (2, 2));

    let process = restart(process, &released).await;
    assert_eq!(unlabel(&process, 0..0).await, (2, 2));
    process.release(&id);
    assert_eq!(unlabel(&process, 0..0).await, (2, 2));
    process.release(&process.hold().unwrap().id);
    assert_eq!(unlabel(&process, 0..0).await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn one_namespace_cannot_use_the_speed_limit_up() {
    let process = converged(2, "ci: x", PRUNED).await;
    for _ in 0..4 {
        unlabel(&process, 0..1).await;
        process.server.objects.lock().label("n0", "ci: x");
        process.settle().await;
    }
    assert_eq!(unlabel(&process, 1..2).await, (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_deletions_of_a_released_version_have_no_speed_limit() {
    let process = converged(6, "ci: x", PRUNED).await;
    let nothing = PRUNED.replace("selector: ci", "selector: cd");
    let id = held(&process, &nothing).await;
    assert_eq!(process.held_objects(), 12);
    swap(&process, &format!("releaseHold: {id}, {nothing}")).await;
    assert_eq!(unlabel(&process, 0..0).await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn deletions_that_fail_for_ten_minutes_do_not_go_on_top_of_the_next_ones() {
    let process = converged(4, "ci: x", PRUNED).await;
    *process.server.rule.lock() =
        Box::new(|_, _, _| Delivery::Refused(Failure::Forbidden("no".into())));
    assert_eq!(unlabel(&process, 0..2).await, (4, 0));
    tokio::time::advance(Duration::from_secs(700)).await;
    *process.server.rule.lock() = Box::new(|_, _, _| Delivery::Delivered);
    assert_eq!(unlabel(&process, 2..4).await, (2, 2));
}
