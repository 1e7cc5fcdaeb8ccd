//! The trial, and held removals.

use super::objects::{ACCOUNT, BINDING};
use super::policy;
use super::process::{Process, converged};
use crate::modules::Refusal;

fn wanting(limit: u32, secret: &str) -> String {
    let accounts = format!("[{{name: a, imagePullSecrets: [{secret}]}}]");
    format!(
        "maxRemovals: {limit}, settings: {{rules: [{{match: {{selector: ci}}, accounts: {accounts}}}]}}"
    )
}

async fn swap(process: &Process, spec: &str) -> Vec<String> {
    process.rollout.offer(Ok(policy(spec)), None).await.unwrap();
    process.settle().await
}

#[tokio::test(start_paused = true)]
async fn a_trial_queues_only_the_namespaces_whose_result_changes() {
    let process = converged(3, "", "").await;
    process.writer.objects.lock().label("n1", "ci: x");
    process.settle().await;
    process.rollout.offer(Ok(policy(&wanting(50, ""))), None).await.unwrap();
    assert!(process.turn().await.is_some() && process.turn().await.is_none());
    assert_eq!(process.settle().await, ["n1: create ServiceAccount a"]);
}

#[tokio::test(start_paused = true)]
async fn a_candidate_is_refused_only_for_failing_where_the_incumbent_does_not() {
    let greedy = |last: &str| {
        let accounts = format!("[{{name: a}}, {{name: b}}, {{name: c}}, {{name: {last}}}]");
        policy(&format!("settings: {{rules: [{{match: {{selector: ci}}, accounts: {accounts}}}]}}"))
    };
    let process = converged(2, "", "").await;
    let offer = async |last| process.rollout.offer(Ok(greedy(last)), None).await;
    offer("d").await.unwrap();
    process.writer.objects.lock().label("n1", "ci: x");
    process.settle().await;
    offer("e").await.unwrap();

    swap(&process, "").await;
    let serving = process.rollout.active.get().unwrap();
    let refusal = offer("f").await.unwrap_err();
    assert!(matches!(refusal, Refusal::Trial { namespace, .. } if namespace == "n1"));
    assert!(std::sync::Arc::ptr_eq(&serving, &process.rollout.active.get().unwrap()));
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
