use super::*;
use futures::FutureExt;

fn queue(workers: usize) -> Arc<Queue> {
    Queues::new(Metrics::new()).create("test", Concurrency { workers, is_rate_limited: false })
}

fn take_all(queue: &Queue) -> Vec<String> {
    std::iter::from_fn(|| queue.take().now_or_never()).map(|(key, _)| key.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_once_and_never_runs_twice_at_a_time() {
    let queue = queue(16);
    queue.add("a", Lane::Background);
    queue.add("a", Lane::Live);
    queue.add("a", Lane::Live);
    assert_eq!(take_all(&queue), ["a"]);
    queue.add("a", Lane::Background);
    assert!(take_all(&queue).is_empty());
    queue.finish("a".into(), Next::Done);
    assert_eq!(take_all(&queue), ["a"]);
    assert!(queue.drained().now_or_never().is_none());
    queue.finish("a".into(), Next::Done);
    assert!(queue.drained().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn live_keys_go_first_without_starving_the_rest() {
    let queue = queue(16);
    ["x", "y"].iter().for_each(|key| queue.add(key, Lane::Background));
    (0..9).for_each(|key| queue.add(&key.to_string(), Lane::Live));
    assert_eq!(take_all(&queue).concat(), "0123456x78y");
}

#[tokio::test(start_paused = true)]
async fn retries_double_up_to_a_minute_and_an_event_cuts_the_wait_short() {
    let queue = queue(16);
    queue.add("a", Lane::Live);
    let mut waits = Vec::new();
    for _ in 0..15 {
        let asked = Instant::now();
        let (key, _) = queue.take().await;
        waits.push(asked.elapsed().as_millis());
        queue.finish(key, Next::Retry);
    }
    assert_eq!(waits[..4], [0, 20, 40, 80]);
    assert_eq!(waits[12..], [40_960, 60_000, 60_000]);
    queue.add("a", Lane::Live);
    assert_eq!(take_all(&queue), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn mass_failure_is_retried_slowly_and_recovery_is_quick() {
    let queue = queue(16);
    (0..1000).for_each(|key| queue.add(&key.to_string(), Lane::Background));
    let started = Instant::now();
    for _ in 0..1200 {
        queue.finish(queue.take().await.0, Next::Retry);
    }
    assert!(started.elapsed() >= Duration::from_secs(10));
    let recovering = Instant::now();
    for _ in 0..1000 {
        queue.finish(queue.take().await.0, Next::Done);
    }
    assert!(recovering.elapsed() < Duration::from_secs(1));
}

/// Runs the queue with turns that take as long and end as `turn` says, and returns how long the
/// key `healthy`, which comes after `wait`, takes to be done. Also the most turns at one time.
async fn time_to_serve(
    queue: Arc<Queue>,
    (wait, lane): (Duration, Lane),
    turn: fn(&str, u32) -> (Duration, Next),
) -> (Duration, usize) {
    let (added, mut turns, mut most) = (Instant::now() + wait, tokio::task::JoinSet::new(), 0);
    let mut adding = std::pin::pin!(tokio::time::sleep_until(added).fuse());
    loop {
        tokio::select! {
            () = &mut adding => queue.add("healthy", lane),
            (key, failures) = queue.take() => {
                let (time, next) = turn(&key, failures);
                turns.spawn(tokio::time::sleep(time).map(move |()| (key, next)));
                most = most.max(turns.len());
            }
            Some(Ok((key, next))) = turns.join_next() => {
                if (&*key, next) == ("healthy", Next::Done) {
                    return (added.elapsed(), most);
                }
                queue.finish(key, next);
            }
        }
    }
}

fn crowd(keys: usize, lane: Lane) -> Arc<Queue> {
    let queue = queue(16);
    (0..keys).for_each(|key| queue.add(&key.to_string(), lane));
    queue
}

#[tokio::test(start_paused = true)]
async fn one_failure_costs_a_healthy_key_under_a_second_among_hundreds_that_fail_for_good() {
    let turn = |key: &str, failures| match (key, failures) {
        ("healthy", 0) => (Duration::ZERO, Next::Retry),
        ("healthy", _) => (Duration::ZERO, Next::Done),
        (_, _) => {
            (Duration::ZERO, if key.ends_with('0') { Next::Retry } else { Next::RetryRefused })
        }
    };
    for (seconds, lane) in
        [(0, Lane::New), (5, Lane::New), (5, Lane::Background), (300, Lane::Live)]
    {
        let (took, _) =
            time_to_serve(crowd(200, Lane::New), (Duration::from_secs(seconds), lane), turn).await;
        assert!(took < Duration::from_secs(1), "{took:?} after {seconds} s in {lane:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_served_within_a_second_among_hundreds_whose_turns_hang() {
    let turn = |key: &str, _| match key {
        "healthy" => (Duration::from_millis(10), Next::Done),
        _ => (Duration::from_secs(30), Next::Retry),
    };
    for (keys, lane, most) in
        [(5000, Lane::Background, 81), (5000, Lane::Live, 273), (400, Lane::New, 401)]
    {
        for milliseconds in [1, 900, 20_000, 200_000] {
            let arrival = (Duration::from_millis(milliseconds), Lane::New);
            let (took, at_once) = time_to_serve(crowd(keys, lane), arrival, turn).await;
            assert!(
                took < Duration::from_secs(1),
                "{took:?} after {milliseconds} ms among {lane:?}"
            );
            assert!(at_once <= most, "{at_once} turns at once among {lane:?}");
        }
    }
    // Once they are known to be slow, they delay not even a sweep.
    let late = (Duration::from_secs(200), Lane::Background);
    assert!(time_to_serve(crowd(200, Lane::Live), late, turn).await.0 < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn prompt_turns_and_those_under_a_rate_limit_are_never_more_than_the_workers() {
    let prompt = |_: &str, _| (Duration::from_millis(200), Next::Done);
    let last = (Duration::ZERO, Lane::Background);
    assert_eq!(time_to_serve(crowd(100, Lane::Live), last, prompt).await.1, 16);
    let limited = Queues::new(Metrics::new()).create("test", Concurrency::ONE);
    (0..5).for_each(|key| limited.add(&key.to_string(), Lane::New));
    assert_eq!(
        time_to_serve(limited, last, |_, _| (Duration::from_secs(9), Next::Done)).await.1,
        1
    );
}
