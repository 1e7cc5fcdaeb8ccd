//! The trial, and held removals.

use super::objects::{ACCOUNT, BINDING, key};
use super::policy;
use super::process::{Fate, Process, converged};
use crate::cluster::Failure;
use crate::document::status::Release;
use crate::modules::Refusal;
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
    process.writer.objects.lock().label("n1", "ci: x");
    process.settle().await;
    process.offer(policy(&wanting(50, ""))).await.unwrap();
    assert!(process.turn().await.is_some() && process.turn().await.is_none());
    assert_eq!(process.settle().await, ["n1: create ServiceAccount a"]);
}

#[tokio::test(start_paused = true)]
async fn what_the_old_policy_writes_behind_a_trial_is_taken_back() {
    let (good, bad) = (wanting(50, "good"), wanting(50, "bad"));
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
    process.writer.objects.lock().label("n1", "ci: x");
    process.settle().await;
    offer("e").await.unwrap();

    swap(&process, "").await;
    let serving = process.rollout.serving.get().unwrap();
    let refusal = offer("f").await.unwrap_err();
    assert!(matches!(refusal, Refusal::Trial { namespace, .. } if namespace == "n1"));
    assert!(std::sync::Arc::ptr_eq(&serving, &process.rollout.serving.get().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn removals_over_the_limit_wait_while_additions_to_the_same_objects_arrive() {
    let process = converged(3, "ci: x", &wanting(2, "old")).await;
    let writes = swap(&process, &wanting(2, "new")).await;
    assert_eq!(writes.len(), 3);
    assert_eq!(writes[0], r#"n0: update ServiceAccount a: + imagePullSecrets: "new""#);
    assert_eq!(process.rollout.ledger.counts().held_removals, 3);

    let writes = swap(&process, &wanting(3, "new")).await;
    assert_eq!(writes[2], r#"n2: update ServiceAccount a: - imagePullSecrets: "old""#);
    assert_eq!(process.rollout.ledger.counts().held_removals, 0);
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_for_an_object_that_is_wanted_again_and_spares_later_removals() {
    let bound = |selector: &str| {
        let accounts = "[{name: a, roleBindings: [{clusterRole: edit}]}]";
        let rule = format!("{{match: {{selector: {selector}}}, accounts: {accounts}}}");
        format!("maxRemovals: 1, settings: {{rules: [{rule}]}}")
    };
    let process = converged(3, "ci: x", &bound("ci")).await;
    assert_eq!(swap(&process, &bound("cd")).await, [""; 0]);
    for labels in ["cd: x", "cd: null"] {
        process.writer.objects.lock().label("n0", labels);
        process.settle().await;
    }
    let objects = process.writer.objects.lock();
    assert_eq!(objects.count(BINDING, "sakeeper:a:clusterrole:edit"), 2);
    assert_eq!(
        (objects.count(ACCOUNT, "a"), process.rollout.ledger.counts().held_removals),
        (3, 2)
    );
}

const PRUNED: &str = "prune: true, maxRemovals: 2, settings: {rules: [{match: {selector: ci},
    accounts: [{name: a, annotations: {cloud: x}, roleBindings: [{clusterRole: edit}]}]}]}";

async fn unlabel(process: &Process, namespaces: std::ops::Range<usize>) -> (usize, usize) {
    namespaces.for_each(|n| process.writer.objects.lock().label(&format!("n{n}"), "ci: null"));
    process.settle().await;
    (
        process.writer.objects.lock().count(ACCOUNT, "a"),
        process.rollout.ledger.counts().held_removals,
    )
}

async fn restart(process: Process, spec: &str) -> Process {
    Process::start(&process.writer.objects, policy(spec), Some(&process.status())).await
}

fn hold_id(process: &Process) -> String {
    process.hold().unwrap().id
}

#[tokio::test(start_paused = true)]
async fn accounts_are_limited_for_ten_minutes_across_a_restart_and_time_releases_none() {
    let process = converged(6, "ci: x", PRUNED).await;
    assert_eq!(unlabel(&process, 0..2).await, (4, 0));
    tokio::time::advance(Duration::from_secs(599)).await;
    let process = restart(process, PRUNED).await;
    assert_eq!(unlabel(&process, 2..3).await, (4, 1));
    let objects = process.writer.objects.lock().clone();
    assert_eq!(objects.count(BINDING, "sakeeper:a:clusterrole:edit"), 3);
    assert!(objects.all[&key(ACCOUNT, "n2", "a")]["metadata"]["annotations"]["cloud"].is_null());

    tokio::time::advance(Duration::from_secs(20)).await;
    process.reconciler.resync();
    assert_eq!(unlabel(&process, 3..4).await, (3, 1));
}

#[tokio::test(start_paused = true)]
async fn an_id_releases_what_was_held_when_it_was_read_and_nothing_that_joined_since() {
    let process = converged(6, "ci: x", PRUNED).await;
    assert_eq!(unlabel(&process, 0..4).await, (4, 2));
    let hold_id = hold_id(&process);
    assert_eq!(unlabel(&process, 4..5).await, (4, 3));
    let release = Release { hold_id, ..Release::default() };
    assert_eq!([(); 2].map(|()| process.release(&release)), [2, 0]);
    assert_eq!(unlabel(&process, 0..0).await, (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_release_left_in_the_spec_does_not_release_the_same_removals_a_second_time() {
    let process = converged(3, "ci: x", &wanting(2, "old")).await;
    swap(&process, &wanting(2, "")).await;
    let id = hold_id(&process);
    let with_release = |secret| format!("releaseHold: {id}, {}", wanting(2, secret));
    for (secret, writes) in [("", 3), ("old", 3), ("", 0)] {
        assert_eq!(swap(&process, &with_release(secret)).await.len(), writes);
    }
    assert_eq!(hold_id(&process), id);
    assert_eq!(restart(process, &with_release("")).await.settle().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_small_edit_goes_ahead_while_a_large_one_stays_held() {
    let spec = |secret: &str, roles: &str| {
        let bound =
            format!("{{match: {{names: [n0]}}, accounts: [{{name: b, roleBindings: [{roles}]}}]}}");
        wanting(2, secret).replace("rules: [", &format!("rules: [{bound}, "))
    };
    let process = converged(3, "ci: x", &spec("old", "{clusterRole: edit}")).await;
    swap(&process, &spec("new", "{clusterRole: edit}")).await;
    let writes = swap(&process, &spec("new", "")).await;
    assert_eq!(writes, ["n0: delete RoleBinding sakeeper:b:clusterrole:edit"]);
    assert_eq!(process.rollout.ledger.counts().held_removals, 3);
}

#[tokio::test(start_paused = true)]
async fn deletions_that_fail_for_ten_minutes_do_not_go_on_top_of_the_next_ones() {
    let process = converged(4, "ci: x", PRUNED).await;
    *process.writer.rule.lock() =
        Box::new(|_, _, _| Fate::Refused(Failure::Forbidden(String::new())));
    assert_eq!(unlabel(&process, 0..2).await, (4, 0));
    tokio::time::advance(Duration::from_secs(700)).await;
    *process.writer.rule.lock() = Box::new(|_, _, _| Fate::Delivered);
    assert_eq!(unlabel(&process, 2..4).await, (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_is_still_to_be_made_counts_against_the_next_change() {
    let process = converged(2, "ci: x", PRUNED).await;
    *process.writer.rule.lock() =
        Box::new(|_, _, _| Fate::Refused(Failure::Forbidden(String::new())));
    assert_eq!(unlabel(&process, 0..1).await, (2, 0));
    *process.writer.rule.lock() = Box::new(|_, _, _| Fate::Delivered);
    assert_eq!(swap(&process, &PRUNED.replace("maxRemovals: 2", "maxRemovals: 0")).await, [""; 0]);
    assert_eq!(process.rollout.ledger.counts().held_removals, 2);
}
