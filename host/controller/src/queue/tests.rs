use super::{Concurrency, Next, Priority, Queue, Queues};
use crate::metrics::Metrics;
use futures::FutureExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

fn empty_queue() -> Arc<Queue> {
    let concurrency = Concurrency { workers: 16, is_rate_limited: false };
    Queues::new(Metrics::new()).create("test", concurrency)
}

/// Adds the keys `0`, `1` and so on.
fn add_keys(queue: &Queue, count: usize, priority: Priority) {
    for key in 0..count {
        queue.add(&key.to_string(), priority);
    }
}

fn queue_with(count: usize, priority: Priority) -> Arc<Queue> {
    let queue = empty_queue();
    add_keys(&queue, count, priority);
    queue
}

fn take_all(queue: &Queue) -> Vec<String> {
    let mut keys = Vec::new();
    while let Some((key, _)) = queue.take().now_or_never() {
        keys.push(key.to_string());
    }
    keys
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_once_and_never_runs_twice_at_a_time() {
    let queue = empty_queue();
    queue.add("a", Priority::Background);
    queue.add("a", Priority::Live);
    queue.add("a", Priority::Live);
    assert_eq!(take_all(&queue), ["a"]);
    queue.add("a", Priority::Background);
    assert!(take_all(&queue).is_empty());
    queue.finish("a".into(), Next::Done);
    assert_eq!(take_all(&queue), ["a"]);
    assert!(queue.drained().now_or_never().is_none());
    queue.finish("a".into(), Next::Done);
    assert!(queue.drained().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn live_keys_go_first_without_starving_the_rest() {
    let queue = empty_queue();
    queue.add("x", Priority::Background);
    queue.add("y", Priority::Background);
    add_keys(&queue, 9, Priority::Live);
    assert_eq!(take_all(&queue).concat(), "0123456x78y");
}

#[tokio::test(start_paused = true)]
async fn retries_double_up_to_a_minute_and_an_event_cuts_the_wait_short() {
    let queue = empty_queue();
    queue.add("a", Priority::Live);
    let mut waits = Vec::new();
    for _ in 0..15 {
        let asked = Instant::now();
        let (key, _) = queue.take().await;
        waits.push(asked.elapsed().as_millis());
        queue.finish(key, Next::Retry);
    }
    assert_eq!(waits[..4], [0, 20, 40, 80]);
    assert_eq!(waits[12..], [40_960, 60_000, 60_000]);
    queue.add("a", Priority::Live);
    assert_eq!(take_all(&queue), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn mass_failure_is_retried_slowly_and_recovery_is_quick() {
    let queue = queue_with(1000, Priority::Background);
    let started = Instant::now();
    for _ in 0..1200 {
        let (key, _) = queue.take().await;
        queue.finish(key, Next::Retry);
    }
    assert!(started.elapsed() >= Duration::from_secs(10));
    let recovering = Instant::now();
    for _ in 0..1000 {
        let (key, _) = queue.take().await;
        queue.finish(key, Next::Done);
    }
    assert!(recovering.elapsed() < Duration::from_secs(1));
}

struct Measured {
    /// From when the key `healthy` was added until it was done.
    time_to_serve: Duration,
    most_at_once: usize,
}

/// Runs the queue, and adds the key `healthy` after `delay`. Given a key and its failures,
/// `reconcile` says how long that reconcile takes and how it ends.
async fn measure(
    queue: Arc<Queue>,
    delay: Duration,
    priority: Priority,
    reconcile: fn(&str, u32) -> (Duration, Next),
) -> Measured {
    let added = Instant::now() + delay;
    let mut time_to_add = std::pin::pin!(sleep_until(added).fuse());
    let mut running = JoinSet::new();
    let mut most_at_once = 0;
    loop {
        tokio::select! {
            () = &mut time_to_add => queue.add("healthy", priority),
            (key, failures) = queue.take() => {
                let (time, next) = reconcile(&key, failures);
                running.spawn(sleep(time).map(move |()| (key, next)));
                most_at_once = most_at_once.max(running.len());
            }
            Some(Ok((key, next))) = running.join_next() => {
                if &*key == "healthy" && next == Next::Done {
                    return Measured { time_to_serve: added.elapsed(), most_at_once };
                }
                queue.finish(key, next);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_failure_costs_a_healthy_key_under_a_second_among_hundreds_that_fail_for_good() {
    fn reconcile(key: &str, failures: u32) -> (Duration, Next) {
        let next = match key {
            "healthy" if failures == 0 => Next::Retry,
            "healthy" => Next::Done,
            _ if key.ends_with('0') => Next::Retry,
            _ => Next::RetryRefused,
        };
        (Duration::ZERO, next)
    }
    for (seconds, priority) in
        [(0, Priority::New), (5, Priority::New), (5, Priority::Background), (300, Priority::Live)]
    {
        let queue = queue_with(200, Priority::New);
        let measured = measure(queue, Duration::from_secs(seconds), priority, reconcile).await;
        let took = measured.time_to_serve;
        assert!(took < Duration::from_secs(1), "{took:?} after {seconds} s at {priority:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_served_within_a_second_among_hundreds_whose_reconciles_hang() {
    fn reconcile(key: &str, _failures: u32) -> (Duration, Next) {
        match key {
            "healthy" => (Duration::from_millis(10), Next::Done),
            _ => (Duration::from_secs(30), Next::Retry),
        }
    }
    for (keys, priority, allowed_at_once) in
        [(5000, Priority::Background, 81), (5000, Priority::Live, 273), (400, Priority::New, 401)]
    {
        for milliseconds in [1, 900, 20_000, 200_000] {
            let delay = Duration::from_millis(milliseconds);
            let Measured { time_to_serve, most_at_once } =
                measure(queue_with(keys, priority), delay, Priority::New, reconcile).await;
            assert!(
                time_to_serve < Duration::from_secs(1),
                "{time_to_serve:?} after {milliseconds} ms among {priority:?}"
            );
            assert!(most_at_once <= allowed_at_once, "{most_at_once} at once among {priority:?}");
        }
    }
    // Once they are known to be slow, they delay not even a resync.
    let queue = queue_with(200, Priority::Live);
    let measured = measure(queue, Duration::from_secs(200), Priority::Background, reconcile).await;
    assert!(measured.time_to_serve < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn prompt_reconciles_and_those_under_a_rate_limit_are_never_more_than_the_workers() {
    let queue = queue_with(100, Priority::Live);
    let prompt = |_: &str, _| (Duration::from_millis(200), Next::Done);
    let measured = measure(queue, Duration::ZERO, Priority::Background, prompt).await;
    assert_eq!(measured.most_at_once, 16);

    let rate_limited = Queues::new(Metrics::new()).create("test", Concurrency::ONE);
    add_keys(&rate_limited, 5, Priority::New);
    let slow = |_: &str, _| (Duration::from_secs(9), Next::Done);
    let measured = measure(rate_limited, Duration::ZERO, Priority::Background, slow).await;
    assert_eq!(measured.most_at_once, 1);
}
