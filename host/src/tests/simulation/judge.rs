//! Watches a run from outside, and keeps books of its own to hold the budget's against.

use super::NAMESPACES;
use super::variant::{BINDING_NAME, Variant, has_label};
use crate::document::status::Release;
use crate::kinds::{Action, Change};
use crate::model::Reason;
use crate::tests::objects::{ACCOUNT, BINDING, Key, NAMESPACE, Objects, key};
use crate::tests::process::Process;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// How often the runs met what they are meant to test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    removals_by_edits: usize,
    accounts_deleted: usize,
    lost_replies: usize,
    refused_policies: usize,
    held_at_the_end: usize,
    left_over_at_the_end: usize,
}

impl Tally {
    fn counts(&mut self) -> [&mut usize; 6] {
        let Self {
            removals_by_edits: a,
            accounts_deleted: b,
            lost_replies: c,
            refused_policies: d,
            held_at_the_end: e,
            left_over_at_the_end: f,
        } = self;
        [a, b, c, d, e, f]
    }

    pub fn add(&mut self, mut other: Self) {
        self.counts().into_iter().zip(other.counts()).for_each(|(sum, more)| *sum += *more);
    }

    pub fn has_seen_everything(mut self) -> bool {
        self.counts().iter().all(|count| **count > 0)
    }
}

pub struct Judge {
    pub seed: u64,
    is_verbose: bool,
    /// Writes no longer fail.
    pub is_calm: bool,
    pub serving: Variant,
    pub has_unsaved_policy: bool,
    /// For each change of policy: its limit, and the objects that it has removed things from.
    changes: Vec<(u64, BTreeSet<Key>)>,
    has_unsaved_removals: bool,
    /// The change under which each namespace's turn began.
    turns: BTreeMap<String, usize>,
    /// Namespaces that lost a label, whose removals may be no policy's doing.
    unlabelled: BTreeSet<String>,
    was_out: BTreeSet<String>,
    /// Objects that were released, or written without the controller's knowing.
    released: BTreeSet<Key>,
    unnoticed: BTreeSet<Key>,
    deletions: Vec<Instant>,
    /// The most that any policy allowed, since a deletion keeps the room that it was given.
    highest_limit: u64,
    ours: BTreeSet<Key>,
    /// Accounts with someone else's value for `cloud`, or with their label and pull secret.
    had_cloud: BTreeSet<Key>,
    amended: BTreeSet<Key>,
    tally: Tally,
}

impl Judge {
    pub fn new(seed: u64, serving: Variant, is_verbose: bool) -> Self {
        Self {
            seed,
            is_verbose,
            is_calm: false,
            has_unsaved_policy: false,
            changes: vec![(serving.limit, BTreeSet::new())],
            has_unsaved_removals: false,
            turns: BTreeMap::new(),
            unlabelled: BTreeSet::new(),
            was_out: BTreeSet::new(),
            released: BTreeSet::new(),
            unnoticed: BTreeSet::new(),
            deletions: Vec::new(),
            highest_limit: serving.limit,
            ours: BTreeSet::new(),
            had_cloud: BTreeSet::new(),
            amended: BTreeSet::new(),
            tally: Tally::default(),
            serving,
        }
    }

    pub fn log(&self, line: std::fmt::Arguments) {
        if self.is_verbose {
            println!("{line}");
        }
    }

    pub fn turn_begins(&mut self, namespace: &str) {
        self.turns.insert(namespace.to_owned(), self.changes.len() - 1);
    }

    pub fn written(&mut self, namespace: &str, change: &Change, reply_is_lost: bool) {
        self.log(format_args!("  {namespace}: {change} (lost: {reply_is_lost})"));
        let (key, seed) = (key(change.object.kind, namespace, &change.object.name), self.seed);
        let is_released = self.released.contains(&key);
        if change.removes
            && !is_released
            && !self.unnoticed.contains(&key)
            && !self.unlabelled.contains(namespace)
        {
            let (limit, removed) = &mut self.changes[self.turns[namespace]];
            self.tally.removals_by_edits += usize::from(removed.insert(key.clone()));
            assert!(
                removed.len() as u64 <= *limit,
                "seed {seed}: one change removed from {removed:?}"
            );
            self.has_unsaved_removals = true;
        }
        if change.deletes_account() {
            assert!(
                self.ours.remove(&key),
                "seed {seed}: deleted {key:?}, which is not provably ours"
            );
            self.deletions.retain(|time| time.elapsed() < Duration::from_secs(600));
            self.deletions.extend((!is_released).then(Instant::now));
            assert!(
                self.deletions.len() as u64 <= self.highest_limit,
                "seed {seed}: too many deletions"
            );
            self.amended.remove(&key);
            self.tally.accounts_deleted += 1;
        }
        match change.action {
            Action::Create(_) => _ = self.ours.insert(key.clone()),
            Action::Delete(_) => _ = self.released.remove(&key),
            Action::Update(..) => {}
        }
        self.tally.lost_replies += usize::from(reply_is_lost);
        self.unnoticed.extend(reply_is_lost.then_some(key));
    }

    pub fn judged(&mut self, variant: Variant, accepted: bool, objects: &Objects) {
        self.log(format_args!("policy {variant:?}, accepted: {accepted}"));
        self.tally.refused_policies += usize::from(!accepted);
        if !accepted || variant == self.serving {
            return;
        }
        if variant.limit > self.serving.limit || variant.release != self.serving.release {
            self.released.extend(objects.all.keys().cloned());
        }
        // The controller may not have heard yet that one is back.
        let is_behind = objects.events.get(NAMESPACE).is_some_and(|events| !events.is_empty());
        let is_out = |name: &&&str| {
            !has_label(objects, name, "in") || (is_behind && self.was_out.contains(**name))
        };
        let out_of_scope = NAMESPACES.iter().filter(is_out);
        self.unlabelled.extend(out_of_scope.filter(|_| variant.prune).map(|name| name.to_string()));
        self.changes.push((variant.limit, BTreeSet::new()));
        self.highest_limit = self.highest_limit.max(variant.limit);
        (self.serving, self.has_unsaved_policy) = (variant, true);
    }

    pub fn labelled(&mut self, namespace: &str, label: &str, is_set: bool) {
        self.log(format_args!("{namespace}: label {label}: {is_set}"));
        self.was_out.extend((!is_set && label == "in").then(|| namespace.to_owned()));
        if !is_set && (label == "ci" || (label == "in" && self.serving.prune)) {
            self.unlabelled.insert(namespace.to_owned());
        }
    }

    pub fn released(&mut self, release: &Release) {
        let objects =
            [(ACCOUNT, "ci"), (ACCOUNT, "app"), (ACCOUNT, "default"), (BINDING, BINDING_NAME)];
        for namespace in NAMESPACES {
            let covered = objects.iter().filter(|(kind, _)| release.covers(namespace, kind));
            self.released.extend(covered.map(|(kind, name)| key(kind, namespace, name)));
        }
    }

    pub fn saved(&mut self) {
        (self.has_unsaved_policy, self.has_unsaved_removals) = (false, false);
    }

    /// What a crash loses of one change's count is lost: only deleted accounts are saved first.
    pub fn restarted(&mut self) -> Variant {
        self.log(format_args!("restart"));
        if std::mem::take(&mut self.has_unsaved_removals) {
            self.changes.push((self.serving.limit, BTreeSet::new()));
        }
        self.serving.clone()
    }

    /// The value that was there before us is not trusted any more, so it does not come back.
    pub fn restored(&mut self, key: &Key) {
        self.ours.remove(key);
        self.had_cloud.remove(key);
        self.unnoticed.insert(key.clone());
    }

    pub fn deleted_by_hand(&mut self, key: &Key) {
        for set in [&mut self.ours, &mut self.had_cloud, &mut self.amended] {
            set.remove(key);
        }
    }

    pub fn created_by_hand(&mut self, key: &Key) {
        self.had_cloud.insert(key.clone());
    }

    pub fn amended_by_hand(&mut self, key: &Key) {
        self.amended.insert(key.clone());
    }

    pub fn finish(&mut self, objects: &Objects, process: &Process) -> Tally {
        for namespace in NAMESPACES {
            self.check_against_a_fresh_plan(namespace, objects, process);
            self.check_that_unwanted_access_is_reported(namespace, objects, process);
        }
        let seed = self.seed;
        for key in &self.amended {
            let account = objects.all[key].to_string();
            let has_both =
                account.contains(r#""own":"x""#) && account.contains(r#"{"name":"own"}"#);
            assert!(has_both, "seed {seed}: {key:?} lost someone's values");
        }
        for key in &self.had_cloud {
            // In its place, or in the record, to be put back.
            assert!(
                objects.all[key].to_string().contains("theirs"),
                "seed {seed}: {key:?} lost its value"
            );
        }
        let counts = process.rollout.ledger.counts();
        let hold = process.hold();
        assert_eq!(hold.map_or(0, |hold| hold.objects), counts.held_removals, "seed {seed}");
        Tally {
            held_at_the_end: counts.held_removals,
            left_over_at_the_end: counts.leftovers,
            ..self.tally
        }
    }

    fn check_against_a_fresh_plan(&self, namespace: &str, objects: &Objects, process: &Process) {
        let fresh = process.rollout.serving.get().unwrap().engine.run(&objects.snapshot(namespace));
        let (seed, mut report) = (self.seed, process.rollout.ledger.report(namespace));
        let held: Vec<_> =
            report.notes.extract_if(.., |note| note.reason == Reason::RemovalHeld).collect();
        let undone = fresh.plan.changes.iter().filter(|change| {
            let is_held =
                held.iter().any(|note| note.message.ends_with(&change.object.to_string()));
            !(is_held && change.removes && change.in_steps.is_none())
        });
        let undone: Vec<String> = undone.map(Change::to_string).collect();
        assert_eq!(undone, [""; 0], "seed {seed}: not done in {namespace}");
        assert_eq!(held.len(), fresh.plan.changes.len(), "seed {seed}: holds in {namespace}");
        let fresh = (fresh.in_scope(), &fresh.plan.notes);
        assert_eq!(
            (!report.in_scope.is_empty(), &report.notes),
            fresh,
            "seed {seed}: the report of {namespace}"
        );
    }

    fn check_that_unwanted_access_is_reported(
        &self,
        namespace: &str,
        objects: &Objects,
        process: &Process,
    ) {
        let (policy, notes) = (&self.serving, process.rollout.ledger.report(namespace).notes);
        let (wants_ci, is_served) =
            (policy.wants_ci(objects, namespace), has_label(objects, namespace, "in"));
        for ((kind, _, name), object) in objects.all.iter().filter(|(key, _)| key.1 == namespace) {
            let secrets = object["imagePullSecrets"].as_array().into_iter().flatten();
            let mut secrets = secrets.filter_map(|entry| entry["name"].as_str());
            let cloud = object["metadata"]["annotations"]["cloud"].as_str();
            let has_too_much = (*kind == BINDING && !(wants_ci && policy.binding))
                || secrets.any(|it| it != "own" && !(is_served && policy.secret == Some(it)))
                || cloud
                    .is_some_and(|it| it != "theirs" && !(wants_ci && policy.cloud == Some(it)));
            let is_reported = notes.iter().any(|note| {
                note.reason.is_failure() || note.message.contains(&format!("{kind} {name}"))
            });
            assert!(!has_too_much || is_reported, "seed {}: {object} stays in silence", self.seed);
        }
    }
}
