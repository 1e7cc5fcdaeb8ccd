//! How each namespace stands. Logs, metrics, Events, status and exit codes all come from here.

use crate::metrics::Metrics;
use crate::model::{Note, Reason};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub in_scope: bool,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub in_scope: usize,
    pub failing: usize,
    pub held_removals: usize,
    pub leftovers: usize,
}

pub struct Ledger {
    state: Mutex<State>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct State {
    in_scope: HashSet<Box<str>>,
    notes: BTreeMap<String, Vec<Note>>,
    counts: Counts,
    unwatched: usize,
    /// Namespaces of the first sweep that have no report yet. `None` before it starts.
    unswept: Option<HashSet<Box<str>>>,
}

impl Ledger {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), metrics })
    }

    /// Replaces the namespace's report, logs what is new in it, and says whether anything is.
    pub fn record(&self, namespace: &str, report: Report) -> bool {
        let state = &mut *self.state.lock();
        if let Some(unswept) = &mut state.unswept
            && unswept.remove(namespace)
            && unswept.is_empty()
        {
            unswept.shrink_to_fit();
        }
        if !report.in_scope {
            state.in_scope.remove(namespace);
        } else if !state.in_scope.contains(namespace) {
            state.in_scope.insert(namespace.into());
        }
        let before = state.notes.remove(namespace).unwrap_or_default();
        let failing = |notes: &[Note]| usize::from(notes.iter().any(|n| n.reason.is_failure()));
        let with = |notes: &[Note], reason| notes.iter().filter(|n| n.reason == reason).count();
        let moved = |count, reason| count + with(&report.notes, reason) - with(&before, reason);
        state.counts = Counts {
            in_scope: state.in_scope.len(),
            failing: state.counts.failing + failing(&report.notes) - failing(&before),
            held_removals: moved(state.counts.held_removals, Reason::RemovalHeld),
            leftovers: moved(state.counts.leftovers, Reason::Leftover),
        };
        self.publish(state.counts);

        let known: HashSet<&Note> = before.iter().collect();
        let mut any_new = false;
        for Note { reason, message } in report.notes.iter().filter(|note| !known.contains(note)) {
            any_new = true;
            match reason {
                // Their total is logged; there may be thousands.
                Reason::RemovalHeld => tracing::debug!(%namespace, ?reason, "{message}"),
                Reason::AccountKept | Reason::Leftover => {
                    tracing::info!(%namespace, ?reason, "{message}")
                }
                _ => tracing::warn!(%namespace, ?reason, "{message}"),
            }
        }
        if !report.notes.is_empty() {
            state.notes.insert(namespace.to_owned(), report.notes);
        }
        any_new
    }

    pub fn report(&self, namespace: &str) -> Report {
        let state = self.state.lock();
        let notes = state.notes.get(namespace).cloned().unwrap_or_default();
        Report { in_scope: state.in_scope.contains(namespace), notes }
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// Counts the leftovers of a kind that is not watched, in place of the number given before.
    pub fn set_unwatched(&self, leftovers: usize) {
        let state = &mut *self.state.lock();
        let before = std::mem::replace(&mut state.unwatched, leftovers);
        state.counts.leftovers = state.counts.leftovers + leftovers - before;
        self.publish(state.counts);
    }

    /// The first chosen note in each of the first `most` namespaces that have one.
    pub fn first(&self, most: usize, chosen: fn(Reason) -> bool) -> Vec<(String, Note)> {
        let state = self.state.lock();
        let first = state.notes.iter().filter_map(|(namespace, notes)| {
            Some((namespace.clone(), notes.iter().find(|note| chosen(note.reason))?.clone()))
        });
        first.take(most).collect()
    }

    pub fn begin_sweep(&self, namespaces: &[String]) {
        self.state.lock().unswept =
            Some(namespaces.iter().map(|name| name.as_str().into()).collect());
    }

    /// How many namespaces the first sweep has yet to visit. The counts are whole at `Some(0)`.
    pub fn unswept(&self) -> Option<usize> {
        self.state.lock().unswept.as_ref().map(HashSet::len)
    }

    /// Forgets everything, for a replica that has stopped reconciling.
    pub fn clear(&self) {
        *self.state.lock() = State::default();
        self.publish(Counts::default());
    }

    fn publish(&self, counts: Counts) {
        self.metrics.in_scope.set(counts.in_scope as i64);
        self.metrics.failing.set(counts.failing as i64);
        self.metrics.leftovers.set(counts.leftovers as i64);
        self.metrics.held_removals.set(counts.held_removals as i64);
    }
}
