//! Seeded runs of two installs on the same namespaces, among random policy edits, label changes, a
//! tenant's writes, edits of a source, restores, lost replies, releases and restarts. Each step is one
//! of those, one event's delivery, or one poll of a worker or a trial, so a seed is one interleaving.
//!
//! `SIMULATION_SEEDS=FROM..TO` runs other seeds, and a single one prints its steps.

mod install;
mod judge;
mod objects;
mod tenant;
mod variant;

use super::process::Process;
use crate::loader::Refusal;
use crate::policy_set::Policy;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use install::Install;
use judge::{Judge, Tally};
use parking_lot::Mutex;
use sakeeper_engine::holds::{Hold, HoldKind};
use sakeeper_engine::testing::{Key, NAMESPACE, Objects, source_key};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use variant::Variant;

const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];
const DISTURBANCES: usize = 16;

struct Run {
    rng: Rng,
    objects: Arc<Mutex<Objects>>,
    /// The install whose policy is edited, and one beside it whose policy stays the same.
    ours: Install,
    neighbour: Install,
    trial: Option<(Variant, LocalBoxFuture<'static, Result<(), Refusal>>)>,
    serving_before_trial: Policy,
    judge: Arc<Mutex<Judge>>,
}

#[test]
fn every_run_ends_with_just_the_wanted_access_and_nothing_lost_and_no_bound_passed() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..200".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds: std::ops::Range<u64> = from.parse().unwrap()..to.parse().unwrap();
    let (count, mut tally) = (seeds.end - seeds.start, Tally::default());
    for seed in seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        tally.add(runtime.block_on(tokio::task::unconstrained(Run::whole(seed, count == 1))));
    }
    println!("{count} seeds: {tally:?}");
    assert!(count < 200 || tally.has_seen_everything(), "the runs are too tame: {tally:?}");
}

impl Run {
    async fn whole(seed: u64, is_verbose: bool) -> Tally {
        let (mut rng, objects) = (Rng::with_seed(seed), Arc::new(Mutex::new(Objects::default())));
        NAMESPACES.iter().for_each(|name| objects.lock().label(name, "in: x, ci: x"));
        objects.lock().put(&source_key(), &json!({"data": {"a": "0"}}), "admin");
        let variant = Variant::first(&mut rng);
        if !variant.account {
            // A version that adds the account then fails there, and is refused.
            objects.lock().label("d", "greedy: x");
        }
        let ours = Process::start(&objects, variant.policy(), None).await;
        let neighbour = Process::start(&objects, variant::neighbour(), None).await;
        let judge = Arc::new(Mutex::new(Judge::new(seed, variant, is_verbose)));
        let ours = Install::new(ours, true, &judge, rng.fork());
        let neighbour = Install::new(neighbour, false, &judge, rng.fork());
        let serving_before_trial = ours.process.serving();
        let mut run =
            Self { rng, objects, ours, neighbour, trial: None, serving_before_trial, judge };
        for _ in 0..DISTURBANCES {
            let steps = [0, 5, 20, 60, 400][run.rng.usize(..5)];
            (0..steps).take_while(|_| run.step()).count();
            run.disturb().await;
        }
        run.come_to_rest().await;
        std::mem::take(&mut run.judge.lock().tally)
    }

    /// One thing that a controller does. False if there is nothing left.
    fn step(&mut self) -> bool {
        let mut choices = [0, 1, 2, 3];
        self.rng.shuffle(&mut choices);
        let has_stepped = choices.into_iter().any(|choice| match choice {
            0 => self.step_trial(),
            1 => self.neighbour.step(),
            _ => self.ours.step(),
        });
        self.notice_swap();
        has_stepped
    }

    /// The judge has to know of a new version before anything is written under it.
    fn notice_swap(&mut self) {
        while self.trial.is_some() && self.ours.process.serving() != self.serving_before_trial {
            self.step_trial();
        }
    }

    /// Asking steps the policy controller too.
    fn hold(&mut self) -> Option<Hold> {
        let hold = self.ours.process.hold();
        self.notice_swap();
        hold
    }

    fn step_while(&mut self, condition: fn(&Self) -> bool) {
        let has_ended = (0..10_000).any(|_| !condition(self) || !self.step());
        assert!(has_ended, "seed {}: it never comes to rest", self.judge.lock().seed);
    }

    fn step_trial(&mut self) -> bool {
        let Some((variant, trial)) = &mut self.trial else { return false };
        if let Some(verdict) = trial.now_or_never() {
            self.judge.lock().judged(variant.clone(), &verdict, &self.objects.lock());
            self.trial = None;
        }
        true
    }

    async fn pass(&mut self, seconds: u64) {
        self.step_while(|run| run.ours.is_busy() || run.neighbour.is_busy());
        tokio::time::advance(Duration::from_secs(seconds)).await;
    }

    /// Lets everything finish without faults, and has the judge look at the result.
    async fn come_to_rest(&mut self) -> Objects {
        self.judge.lock().is_calm = true;
        // Long enough for every retry and every pause in a fight.
        for _ in 0..3 {
            self.step_while(|_| true);
            self.pass(61).await;
        }
        self.step_while(|_| true);
        let (objects, mut judge) = (self.objects.lock().clone(), self.judge.lock());
        judge.check_at_rest(&objects, &self.ours.process);
        judge.is_calm = false;
        objects
    }

    async fn disturb(&mut self) {
        let namespace = NAMESPACES[self.rng.usize(..NAMESPACES.len())];
        let hold = self.hold();
        let choice = self.rng.u8(..27);
        self.judge.lock().log(format_args!("disturbance {choice} in {namespace}, {hold:?}"));
        match choice {
            0..4 => {
                let variant = self.edited();
                self.offer(variant);
            }
            4..6 => self.edit_at_rest().await,
            6..12 => self.relabel(namespace),
            12..17 => {
                let (mut objects, mut judge) = (self.objects.lock(), self.judge.lock());
                tenant::write(namespace, &mut objects, &mut judge, &mut self.rng);
            }
            17 => self.restore(namespace),
            18 => {
                let seconds = [1, 70, 620][self.rng.usize(..3)];
                self.pass(seconds).await;
            }
            19 => {
                if let Some(hold) = hold.filter(|hold| hold.kind == HoldKind::Deletions) {
                    self.ours.process.release(&hold.id);
                    self.notice_swap();
                    self.judge.lock().release(&self.objects.lock());
                }
            }
            20..24 => {
                let (mut objects, mut judge) = (self.objects.lock(), self.judge.lock());
                tenant::write_object(namespace, &mut objects, &mut judge, &mut self.rng);
            }
            24 => self.edit_source(),
            _ => self.restart().await,
        }
    }

    fn edited(&mut self) -> Variant {
        let hold_id = self.hold().map(|hold| hold.id);
        self.judge.lock().latest.edited(&mut self.rng, hold_id)
    }

    /// As in the controller, a newer edit drops the trial in progress.
    fn offer(&mut self, variant: Variant) {
        let process = self.ours.process.clone();
        let policy = variant.policy();
        self.serving_before_trial = process.serving();
        self.trial = Some((variant, async move { process.offer(policy).await }.boxed_local()));
    }

    /// With nothing else going on, all that changes is the edit's doing, and can be counted.
    async fn edit_at_rest(&mut self) {
        let before = self.come_to_rest().await;
        let (mut variant, earlier) = (self.edited(), self.judge.lock().serving.clone());
        let is_exempt = self.judge.lock().is_exempt(&variant);
        self.offer(variant.clone());
        let mut after = self.come_to_rest().await;
        let hold = self.ours.process.hold().filter(|hold| hold.kind == HoldKind::Version);
        let Some(hold) = hold else {
            let most = if is_exempt { usize::MAX } else { variant.limit as usize };
            return self.judge.lock().check_losses(&before, &after, 0..=most);
        };
        let seed = self.judge.lock().seed;
        assert_eq!(self.judge.lock().serving, earlier, "seed {seed}");
        assert!(before.all == after.all, "seed {seed}: a held version changed something");
        if self.rng.bool() {
            variant.release = Some(hold.id);
            self.offer(variant.clone());
            after = self.come_to_rest().await;
            let mut judge = self.judge.lock();
            assert_eq!(judge.serving, variant, "seed {seed}: it was not released");
            judge.check_losses(&before, &after, hold.objects..=hold.objects);
            judge.tally.count("released versions");
        }
    }

    fn relabel(&mut self, namespace: &str) {
        let label = ["in", "in", "ci", "ci", "puzzling", "greedy", "shared"][self.rng.usize(..7)];
        let value = if self.rng.bool() { "x" } else { "null" };
        let namespaces = if self.rng.u8(..3) == 0 { &NAMESPACES[..] } else { &[namespace] };
        for namespace in namespaces {
            self.judge.lock().log(format_args!("{namespace}: label {label}: {value}"));
            self.objects.lock().label(namespace, &format!("{label}: {value}"));
        }
    }

    fn edit_source(&mut self) {
        let mut objects = self.objects.lock();
        if self.rng.u8(..4) == 0 {
            objects.delete(&source_key());
        } else {
            let more = self.rng.bool().then_some("x");
            let patch = json!({"data": {"a": self.rng.u8(..).to_string(), "b": more}});
            objects.put(&source_key(), &patch, "admin");
        }
    }

    fn restore(&mut self, namespace: &str) {
        let mut objects = self.objects.lock();
        let all = objects.all.keys().filter(|key| key.0 != NAMESPACE && key.1 == namespace);
        for key in all.cloned().collect::<Vec<Key>>() {
            objects.restore(&key);
            self.judge.lock().restored(&key);
        }
    }

    async fn restart(&mut self) {
        self.trial = None;
        let status = self.ours.process.status();
        let policy = self.judge.lock().restarted().policy();
        let process = Process::start(&self.objects, policy, Some(&status)).await;
        self.ours = Install::new(process, true, &self.judge, self.rng.fork());
    }
}
