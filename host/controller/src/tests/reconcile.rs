//! What one reconcile of a namespace decides.

use super::process::{Process, converged};
use super::server::Delivery;
use crate::cluster::Failure;
use crate::workers::ReconcileResult;
use sakeeper_engine::model::Reason;
use sakeeper_engine::testing::{ACCOUNT, NAMESPACE, key};
use serde_json::json;
use std::time::Duration;

const CI: &str = "settings: {ensureDefault: false, rules: [{match: {selector: ci}, accounts: [
    {name: a, labels: {l: x}, roleBindings: [{clusterRole: edit}]}, {name: b}]}]}";

/// A process with a reconcile waiting, in which `n0` needs everything.
async fn about_to_write() -> Process {
    let process = converged(1, "", CI).await;
    process.server.objects.lock().label("n0", "ci: x");
    process.server.deliver(NAMESPACE);
    process
}

fn reasons(process: &Process) -> Vec<Reason> {
    process.notes("n0").iter().map(|note| note.reason).collect()
}

#[tokio::test(start_paused = true)]
async fn accounts_go_before_bindings_and_a_lost_race_is_one_more_round_not_a_retry() {
    let process = about_to_write().await;
    process.server.objects.lock().put(&key(ACCOUNT, "n0", "a"), &json!({}), "rival");
    assert_eq!(process.reconcile_next().await, Some(ReconcileResult::Done));
    let writes = process.settle().await;
    assert_eq!((writes.len(), writes[0].as_str()), (3, "n0: create ServiceAccount b"));
    assert!(writes.contains(&r#"n0: update ServiceAccount a: + labels[l]: "x""#.to_owned()));
    assert_eq!(reasons(&process), []);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_tried_once_in_a_reconcile_and_stops_no_other() {
    for (failure, end) in [
        (Failure::Forbidden("no".into()), ReconcileResult::Failed),
        (Failure::Status { code: 500, message: String::new() }, ReconcileResult::FailedForNow),
    ] {
        let process = about_to_write().await;
        *process.server.rule.lock() = Box::new(move |_, _, change| match &*change.object.name {
            "b" => Delivery::Refused(failure.clone()),
            _ => Delivery::Delivered,
        });
        assert_eq!(process.reconcile_next().await, Some(end));
        assert_eq!(
            (process.server.log.lock().len(), reasons(&process)),
            (2, vec![Reason::WriteFailed])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_changes_under_every_write_gives_up_its_worker() {
    let process = about_to_write().await;
    *process.server.rule.lock() = Box::new(|objects, namespace, _| {
        objects.put(&key(ACCOUNT, namespace, "a"), &json!({}), "rival");
        Delivery::Delivered
    });
    assert_eq!(process.reconcile_next().await, Some(ReconcileResult::FailedForNow));
}

#[tokio::test(start_paused = true)]
async fn a_fight_is_slowed_from_the_seventh_write_and_ends_with_a_truce() {
    let process = converged(1, "ci: x", CI).await;
    let undo = async || {
        let patch = json!({"metadata": {"labels": null}});
        process.server.objects.lock().put(&key(ACCOUNT, "n0", "a"), &patch, "rival");
        process.settle().await.len()
    };
    let mut repairs = Vec::new();
    for _ in 0..7 {
        repairs.push(undo().await);
    }
    assert_eq!((repairs, reasons(&process)), (vec![1, 1, 1, 1, 1, 0, 0], vec![Reason::Fight]));
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!((process.settle().await.len(), reasons(&process)), (1, vec![]));
    tokio::time::advance(Duration::from_secs(13)).await;
    assert_eq!((undo().await, undo().await), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn default_is_answered_before_another_account_is_sent_and_a_missing_account_gets_no_binding()
{
    let process = converged(0, "", &CI.replace("ensureDefault: false, ", "")).await;
    *process.server.rule.lock() = Box::new(|objects, _, change| {
        let is_full =
            objects.all.keys().any(|key| key.0 == ACCOUNT) && change.object.kind == ACCOUNT;
        if is_full {
            Delivery::Refused(Failure::Forbidden("quota".into()))
        } else {
            Delivery::Delivered
        }
    });
    process.server.objects.lock().label("n0", "ci: x");
    assert_eq!(process.settle().await, ["n0: create ServiceAccount default"]);
}
