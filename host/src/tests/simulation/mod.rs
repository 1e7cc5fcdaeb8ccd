//! Seeded runs of the engine, the rollout and the queue together, among random policy edits, label
//! changes, foreign writes, restores, lost replies, releases and restarts. Each step is one of
//! those, one event's delivery, or one poll of a worker or a trial, so a seed is one interleaving.
//!
//! `SIMULATION_SEEDS=FROM..TO` runs other seeds, and a single one prints its steps.

mod judge;
mod variant;

use super::objects::{ACCOUNT, BINDING, Key, NAMESPACE, Objects, key};
use super::process::{Fate, Process};
use crate::cluster::Failure;
use crate::document::status::{Release, Status};
use fastrand::Rng;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use judge::Judge;
use parking_lot::Mutex;
use serde_json::json;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use variant::Variant;

const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];
const WORKERS: usize = 2;
const DISTURBANCES: usize = 16;

struct Run {
    rng: Rng,
    objects: Arc<Mutex<Objects>>,
    process: Rc<Process>,
    workers: [Option<LocalBoxFuture<'static, ()>>; WORKERS],
    /// The candidate, and its trial, which says whether it was accepted.
    trial: Option<(Variant, LocalBoxFuture<'static, bool>)>,
    status: Status,
    judge: Arc<Mutex<Judge>>,
}

#[test]
fn every_run_ends_as_a_fresh_plan_wants_with_nothing_lost_and_no_bound_passed() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..300".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds: std::ops::Range<u64> = from.parse().unwrap()..to.parse().unwrap();
    let (count, mut tally) = (seeds.end - seeds.start, judge::Tally::default());
    for seed in seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        tally.add(runtime.block_on(tokio::task::unconstrained(Run::whole(seed, count == 1))));
    }
    println!("{count} seeds: {tally:?}");
    assert!(count < 100 || tally.has_seen_everything(), "the runs are too tame: {tally:?}");
}

impl Run {
    async fn whole(seed: u64, is_verbose: bool) -> judge::Tally {
        let (mut rng, objects) = (Rng::with_seed(seed), Arc::new(Mutex::new(Objects::default())));
        NAMESPACES.iter().for_each(|name| objects.lock().label(name, "in: x, ci: x"));
        let variant = Variant::first(&mut rng);
        let process = Rc::new(Process::start(&objects, variant.policy(), None).await);
        let (judge, status) =
            (Arc::new(Mutex::new(Judge::new(seed, variant, is_verbose))), process.status());
        let mut run =
            Self { rng, objects, process, workers: Default::default(), trial: None, status, judge };
        run.wire_up();
        for _ in 0..DISTURBANCES {
            let steps = [0, 3, 10, 30, 200][run.rng.usize(..5)];
            (0..steps).take_while(|_| run.step()).count();
            run.disturb().await;
        }
        run.judge.lock().is_calm = true;
        // Long enough for every retry and every pause in a fight.
        for _ in 0..3 {
            run.step_while(|_| true);
            run.pass(61).await;
        }
        run.step_while(|_| true);
        let objects = run.objects.lock().clone();
        run.judge.lock().finish(&objects, &run.process)
    }

    /// Has the judge see every write, and gives some of them a bad fate.
    fn wire_up(&mut self) {
        let (judge, mut rng) = (self.judge.clone(), self.rng.fork());
        *self.process.writer.rule.lock() = Box::new(move |objects, namespace, change| {
            let mut judge = judge.lock();
            let fate = match rng.u8(..16) {
                0 if !judge.is_calm => Fate::ReplyLost,
                1 if !judge.is_calm => {
                    return Fate::Refused(Failure::Status { code: 500, message: String::new() });
                }
                _ => Fate::Delivered,
            };
            if objects.is_as_expected(namespace, change) {
                judge.written(namespace, change, matches!(fate, Fate::ReplyLost));
            }
            fate
        });
        self.process.rollout.serving.saved_revision.send_replace(Some(0));
    }

    /// One thing that the controller does. False if there is nothing left.
    fn step(&mut self) -> bool {
        let mut choices = [0, 1, 2, 3, 4, 5];
        self.rng.shuffle(&mut choices);
        if self.rng.u8(..4) == 0 {
            self.save();
        }
        choices.into_iter().any(|choice| match choice {
            0..WORKERS => self.step_worker(choice),
            2 => self.step_trial(),
            kind => self.process.writer.deliver([NAMESPACE, ACCOUNT, BINDING][kind - 3]),
        })
    }

    fn step_while(&mut self, condition: fn(&Self) -> bool) {
        let has_ended = (0..10_000).any(|_| !condition(self) || !self.step());
        assert!(has_ended, "seed {}: it never comes to rest", self.judge.lock().seed);
    }

    fn step_worker(&mut self, index: usize) -> bool {
        let process = self.process.clone();
        match &mut self.workers[index] {
            Some(turn) => {
                if turn.now_or_never().is_some() {
                    self.workers[index] = None;
                }
            }
            None => {
                let Some((namespace, _)) = process.reconciler.queue.take().now_or_never() else {
                    return false;
                };
                self.judge.lock().turn_begins(&namespace);
                let mut turn = async move { _ = process.turn_at(namespace).await }.boxed_local();
                self.workers[index] = (&mut turn).now_or_never().is_none().then_some(turn);
            }
        }
        true
    }

    fn step_trial(&mut self) -> bool {
        let Some((variant, trial)) = &mut self.trial else { return false };
        if let Some(accepted) = trial.now_or_never() {
            self.judge.lock().judged(variant.clone(), accepted, &self.objects.lock());
            self.trial = None;
        }
        true
    }

    fn save(&mut self) {
        let active = &self.process.rollout.serving;
        self.status = self.process.status();
        active.saved_revision.send_replace(Some(active.budgets.lock().revision()));
        self.judge.lock().saved();
    }

    /// The status is never more than a moment behind.
    async fn pass(&mut self, seconds: u64) {
        self.step_while(|run| run.workers.iter().any(Option::is_some));
        self.save();
        tokio::time::advance(Duration::from_secs(seconds)).await;
    }

    async fn disturb(&mut self) {
        let namespace = NAMESPACES[self.rng.usize(..NAMESPACES.len())];
        let hold = self.process.hold();
        let choice = self.rng.u8(..20);
        self.judge.lock().log(format_args!("disturbance {choice} in {namespace}, {hold:?}"));
        match choice {
            0..6 => {
                let variant =
                    self.judge.lock().serving.edited(&mut self.rng, hold.map(|hold| hold.id));
                let (process, policy) = (self.process.clone(), variant.policy());
                let trial = async move { process.offer(policy).await.is_ok() };
                // As in the followers, a newer edit drops the trial in progress.
                self.trial = Some((variant, trial.boxed_local()));
            }
            6..12 => {
                let label = ["in", "in", "ci", "ci", "puzzling", "greedy"][self.rng.usize(..6)];
                let is_set = self.rng.bool();
                let everywhere = if self.rng.u8(..3) == 0 { &NAMESPACES[..] } else { &[namespace] };
                for namespace in everywhere {
                    self.objects.lock().label(
                        namespace,
                        &format!("{label}: {}", if is_set { "x" } else { "null" }),
                    );
                    self.judge.lock().labelled(namespace, label, is_set);
                }
            }
            12..15 => self.write_as_someone_else(namespace),
            15 => {
                let mut objects = self.objects.lock();
                let all = objects.all.keys().filter(|key| key.0 != NAMESPACE && key.1 == namespace);
                for key in all.cloned().collect::<Vec<Key>>() {
                    objects.restore(&key);
                    self.judge.lock().restored(&key);
                }
            }
            16 => {
                let seconds = [1, 70, 620][self.rng.usize(..3)];
                self.pass(seconds).await;
            }
            17 => {
                let Some(hold) = hold else { return };
                let kind =
                    self.rng.bool().then(|| [ACCOUNT, BINDING][self.rng.usize(..2)].to_owned());
                let namespace = self.rng.bool().then(|| namespace.to_owned());
                let release = Release { hold_id: hold.id, kind, namespace, ..Release::default() };
                self.process.release(&release);
                self.judge.lock().released(&release);
            }
            _ => self.restart().await,
        }
    }

    fn write_as_someone_else(&mut self, namespace: &str) {
        let (mut objects, mut judge) = (self.objects.lock(), self.judge.lock());
        let account = key(ACCOUNT, namespace, ["ci", "app", "default"][self.rng.usize(..3)]);
        let found = objects.all.get(&account).cloned();
        match (self.rng.u8(..4), found) {
            (0, _) => {
                let binding = key(BINDING, namespace, variant::BINDING_NAME);
                let doomed = if self.rng.bool() { account } else { binding };
                objects.delete(&doomed);
                judge.deleted_by_hand(&doomed);
            }
            (_, None) => {
                let theirs = json!({"metadata": {"annotations": {"cloud": "theirs"}}});
                objects.put(&account, &theirs, "tenant");
                judge.created_by_hand(&account);
            }
            (_, Some(found)) => {
                let mut secrets = found["imagePullSecrets"].as_array().cloned().unwrap_or_default();
                secrets.push(json!({"name": "own"}));
                let patch =
                    json!({"metadata": {"labels": {"own": "x"}}, "imagePullSecrets": secrets});
                objects.put(&account, &patch, "tenant");
                judge.amended_by_hand(&account);
            }
        }
    }

    /// A crash, which loses what the status does not have yet, or an orderly stop.
    async fn restart(&mut self) {
        (self.workers, self.trial) = Default::default();
        if self.rng.bool() || self.judge.lock().has_unsaved_policy {
            self.save();
        }
        let policy = self.judge.lock().restarted().policy();
        self.process = Rc::new(Process::start(&self.objects, policy, Some(&self.status)).await);
        self.wire_up();
    }
}
