//! Watches a run from outside. It reads objects as JSON and keeps books of its own, so that it shares
//! no mistake with the planner.

use super::NAMESPACES;
use super::objects::{comparable, is_the_tenants, is_withdrawn_role};
use super::variant::{BINDING_NAME, Variant, has_label};
use crate::loader::Refusal;
use crate::tests::process::Process;
use futures::FutureExt;
use sakeeper_engine::holds::HoldKind;
use sakeeper_engine::model::ownership::ANNOTATION;
use sakeeper_engine::objects::{Action, Change};
use sakeeper_engine::testing::{ACCOUNT, BINDING, CLAIM, Key, Objects, is_object_kind, key};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::time::Instant;

/// How often the runs met what they are meant to test.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    const ALL: [&str; 13] = [
        "conflicts over objects",
        "counted losses",
        "deleted accounts",
        "deleted claims",
        "dry runs",
        "emptied Roles",
        "emptied bindings",
        "held deletions",
        "held versions",
        "lost replies",
        "refused versions",
        "released versions",
        "shared bindings",
    ];

    pub fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, more)| *self.0.entry(what).or_default() += more);
    }

    pub fn has_seen_everything(&self) -> bool {
        self.0.keys().eq(&Self::ALL)
    }
}

pub struct Judge {
    pub seed: u64,
    is_verbose: bool,
    /// Writes do not fail.
    pub is_calm: bool,
    pub serving: Variant,
    previous: Option<Variant>,
    /// The last that was offered, which the next edit starts from.
    pub latest: Variant,
    /// What was there at a release.
    released: BTreeSet<Key>,
    deletions: Vec<Instant>,
    /// The most that any version allowed, since a deletion keeps the room that it was given.
    highest_limit: u64,
    /// What an install created.
    created: BTreeSet<Key>,
    /// Accounts with the tenant's value for `cloud`, and with their label and pull secret.
    pub had_cloud: BTreeSet<Key>,
    pub amended: BTreeSet<Key>,
    pub tally: Tally,
}

impl Judge {
    pub fn new(seed: u64, serving: Variant, is_verbose: bool) -> Self {
        Self {
            seed,
            is_verbose,
            is_calm: false,
            previous: None,
            latest: serving.clone(),
            released: BTreeSet::new(),
            deletions: Vec::new(),
            highest_limit: serving.limit,
            created: BTreeSet::new(),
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

    /// For a write that is about to succeed.
    pub fn check_write(
        &mut self,
        is_ours: bool,
        objects: &Objects,
        namespace: &str,
        change: &Change,
    ) {
        self.log(format_args!("  {namespace} (ours: {is_ours}): {change}"));
        let key = key(change.object.kind, namespace, &change.object.name);
        let seed = self.seed;
        if is_object_kind(key.0) {
            let is_theirs = objects.all.get(&key).is_some_and(is_the_tenants);
            assert!(!is_theirs, "seed {seed}: wrote {key:?}, which is the tenant's");
        }
        let Action::Delete(_) = change.action else {
            if matches!(change.action, Action::Create(_)) {
                self.created.insert(key);
            }
            return;
        };
        let record = record(&objects.all[&key]);
        let other = if is_ours { "neighbour" } else { "test" };
        let claims = record["policies"][other].as_array();
        let is_the_others = claims.is_some_and(|claims| claims.contains(&"created".into()));
        assert!(!is_the_others, "seed {seed}: deleted {key:?}, which is the other install's");
        // The rest can be made again.
        if ![ACCOUNT, CLAIM].contains(&key.0) {
            return;
        }
        assert!(self.created.contains(&key), "seed {seed}: deleted {key:?}, which is the tenant's");
        if is_ours && !self.released.contains(&key) {
            let limit_then = record["held"]["maxRemovals"].as_u64();
            let is_freed = limit_then.is_none_or(|limit| limit < self.highest_limit);
            assert!(is_freed, "seed {seed}: deleted {key:?}, which is held");
            self.deletions.retain(|time| time.elapsed() < Duration::from_secs(600));
            self.deletions.push(Instant::now());
            assert!(self.deletions.len() as u64 <= self.highest_limit, "seed {seed}: too fast");
        }
        self.deleted(&key);
        self.tally.count(if key.0 == CLAIM { "deleted claims" } else { "deleted accounts" });
    }

    /// Whether the version may pass `maxRemovals`.
    pub fn is_exempt(&self, variant: &Variant) -> bool {
        let is_return = self.previous.as_ref().is_some_and(|previous| previous.is_version(variant));
        let releases_deletions = variant.is_version(&self.serving);
        is_return || releases_deletions || variant.release == Some(variant.policy().id)
    }

    pub fn judged(&mut self, variant: Variant, verdict: &Result<(), Refusal>, objects: &Objects) {
        self.log(format_args!("policy {variant:?}: {verdict:?}"));
        match verdict {
            Err(Refusal::Held(_)) => self.tally.count("held versions"),
            Err(_) => return self.tally.count("refused versions"),
            Ok(()) => {
                let is_raised = variant.limit > self.latest.limit && self.latest != self.serving;
                let has_new_id = variant.release != self.serving.release;
                if is_raised || has_new_id || variant.release == Some(variant.policy().id) {
                    self.release(objects);
                }
                self.highest_limit = self.highest_limit.max(variant.limit);
                let before = std::mem::replace(&mut self.serving, variant.clone());
                if !before.is_version(&variant) {
                    self.previous = Some(before);
                }
            }
        }
        self.latest = variant;
    }

    pub fn release(&mut self, objects: &Objects) {
        self.released.extend(objects.all.keys().cloned());
    }

    /// The ten minutes start again. Only what was held is stored.
    pub fn restarted(&mut self) -> Variant {
        self.log(format_args!("restart"));
        self.deletions.clear();
        self.serving.clone()
    }

    /// The value that was there before us is not trusted any more, so it does not come back.
    pub fn restored(&mut self, key: &Key) {
        self.created.remove(key);
        self.had_cloud.remove(key);
    }

    pub fn deleted(&mut self, key: &Key) {
        for set in [&mut self.created, &mut self.had_cloud, &mut self.amended, &mut self.released] {
            set.remove(key);
        }
    }

    /// Counts the objects that have lost something, or had the tenant's value overwritten.
    pub fn check_losses(
        &mut self,
        before: &Objects,
        after: &Objects,
        expected: RangeInclusive<usize>,
    ) {
        let has_lost = |(key, old): &(&Key, &Value)| {
            let Some(new) = after.all.get(key) else {
                // A held deletion was counted when it got its mark.
                return record(old)["held"].is_null();
            };
            let is_ours = |cloud| matches!(cloud, "admin" | "reader");
            let lost_cloud = cloud(old).is_some_and(|was| {
                cloud(new) != Some(was) && !(is_ours(was) && cloud(new).is_some_and(is_ours))
            });
            let is_marked = record(old)["held"].is_null() && !record(new)["held"].is_null();
            let lost_entry = |list| !names(new, list).is_superset(&names(old, list));
            let lost_access = lost_entry("subjects") || is_withdrawn_role(old, new);
            lost_cloud || is_marked || lost_entry("imagePullSecrets") || lost_access
        };
        let lost = Vec::from_iter(before.all.iter().filter(has_lost).map(|(key, _)| key));
        assert!(expected.contains(&lost.len()), "seed {}: not {expected:?}: {lost:?}", self.seed);
        lost.iter().for_each(|_| self.tally.count("counted losses"));
    }

    pub fn check_at_rest(&mut self, objects: &Objects, process: &Process) {
        let seed = self.seed;
        self.log(format_args!("at rest"));
        let mut held = 0;
        for namespace in NAMESPACES {
            let set = process.policies.current();
            let fresh = set.preview(&objects.snapshot(namespace)).now_or_never().unwrap();
            assert_eq!(
                comparable(&process.notes(namespace), objects),
                comparable(&fresh.plan.notes, objects),
                "seed {seed}: the report of {namespace}"
            );
            for change in fresh.plan.changes {
                let waits = change.deletion.as_ref().is_some_and(|held| held.instead.is_none());
                assert!(waits, "seed {seed}: not done in {namespace}: {change}");
                self.tally.count("held deletions");
                held += 1;
            }
            // Where it fails, it keeps what it had.
            if !self.serving.fails_in(objects, namespace) {
                self.check_bindings(objects, namespace);
                self.check_accounts(objects, namespace);
                self.check_objects(objects, namespace);
            }
        }
        if process.hold().is_none_or(|hold| hold.kind == HoldKind::Deletions) {
            assert_eq!(process.held_objects(), held, "seed {seed}");
        }
        for key in &self.amended {
            let account = &objects.all[key];
            let has_both = account["metadata"]["labels"]["own"] == "x"
                && names(account, "imagePullSecrets").contains("own");
            assert!(has_both, "seed {seed}: {key:?} lost the tenant's values");
        }
        for key in &self.had_cloud {
            // In its place, or in the record, to be put back.
            let is_kept = objects.all[key].to_string().contains("theirs");
            assert!(is_kept, "seed {seed}: {key:?} lost its value");
        }
    }

    fn check_bindings(&mut self, objects: &Objects, namespace: &str) {
        let we_want = self.serving.wants_ci(objects, namespace) && self.serving.binding;
        let they_want = has_label(objects, namespace, "shared");
        let bindings = [
            (BINDING_NAME, "ci", we_want || they_want),
            ("sakeeper:tools:clusterrole:edit", "tools", true),
        ];
        for (name, account, is_wanted) in bindings {
            let binding = objects.all.get(&key(BINDING, namespace, name));
            let subjects = binding.map(|binding| names(binding, "subjects")).unwrap_or_default();
            let expected = BTreeSet::from_iter(is_wanted.then_some(account));
            assert_eq!(subjects, expected, "seed {}: {name} in {namespace}", self.seed);
            if let Some(binding) = binding.filter(|_binding| !is_wanted) {
                assert!(binding["metadata"]["deletionTimestamp"].is_string(), "seed {}", self.seed);
                self.tally.count("emptied bindings");
            }
        }
        if we_want && they_want {
            self.tally.count("shared bindings");
        }
    }

    fn check_accounts(&self, objects: &Objects, namespace: &str) {
        let policy = &self.serving;
        let seed = self.seed;
        let (wants_ci, is_shared) =
            (policy.wants_ci(objects, namespace), has_label(objects, namespace, "shared"));
        let has_ci = objects.all.contains_key(&key(ACCOUNT, namespace, "ci"));
        assert!(has_ci || !(wants_ci || is_shared), "seed {seed}: {namespace} has no ci");
        for name in ["ci", "app", "default"] {
            let Some(account) = objects.all.get(&key(ACCOUNT, namespace, name)) else { continue };
            let is_ci = name == "ci";
            let mut secrets = names(account, "imagePullSecrets");
            secrets.remove("own");
            let has_theirs = secrets.remove("neighbours");
            assert_eq!(has_theirs, is_ci && is_shared, "seed {seed}: {account}");

            let wanted = policy.secret.filter(|_secret| has_label(objects, namespace, "in"));
            let wanted = BTreeSet::from_iter(wanted);
            // A pattern passes over an account that sakeeper made and that nobody wants any more.
            let may_be_spare = is_ci && !wants_ci && secrets.is_empty();
            assert!(secrets == wanted || may_be_spare, "seed {seed}: {account}");
            let ours = cloud(account).filter(|cloud| ["admin", "reader"].contains(cloud));
            let wanted = if is_ci && wants_ci { policy.cloud } else { None };
            assert_eq!(ours, wanted, "seed {seed}: {account}");
        }
    }
}

pub fn record(object: &Value) -> Value {
    let text = object["metadata"]["annotations"][ANNOTATION].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn cloud(account: &Value) -> Option<&str> {
    account["metadata"]["annotations"]["cloud"].as_str()
}

fn names<'a>(object: &'a Value, list: &str) -> BTreeSet<&'a str> {
    object[list]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry["name"].as_str())
        .collect()
}
