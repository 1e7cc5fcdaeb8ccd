//! How each namespace stands. Logs, metrics, Events, status and exit codes all come from here.

use crate::metrics::Metrics;
use crate::model::{Note, PolicyName, Reason};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

const NOTE_BYTES: usize = 6 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The policies that serve it.
    pub in_scope: Vec<PolicyName>,
    /// As many as there is room for.
    pub notes: Vec<Note>,
    /// The sources that it wants and cannot have, which are told once for all namespaces.
    missing: Vec<String>,
    /// Of all the notes.
    counts: Counts,
    /// The same for each policy that a note names, and under `None` for any other.
    by_policy: Vec<(Option<PolicyName>, Counts)>,
}

impl Report {
    /// A tenant can cause long notes by the hundred, so only the first few of each reason are kept.
    pub fn new(in_scope: Vec<PolicyName>, mut notes: Vec<Note>) -> Self {
        notes.retain(|note| note.reason != Reason::Overridden);
        let missing = notes.extract_if(.., |note| note.reason == Reason::SourceMissing);
        let missing = missing.map(|note| note.message).collect();
        let counts = Counts::of(notes.iter());
        let named = BTreeSet::from_iter(notes.iter().flat_map(|note| &note.policies));
        let others = (!named.is_empty()).then_some(None);
        let by_policy = named.into_iter().cloned().map(Some).chain(others).map(|name| {
            let counts = Counts::of(
                notes.iter().filter(|it| it.concerns(name.as_deref().unwrap_or_default())),
            );
            (name, counts)
        });
        let by_policy = by_policy.collect();
        let (all, mut bytes, mut reasons) = (notes.len(), 0, HashSet::new());
        notes.retain_mut(|note| {
            note.message.shrink_to_fit();
            bytes += note.message.len() + size_of::<Note>();
            reasons.insert((note.reason, note.policies.first().cloned())) || bytes <= NOTE_BYTES
        });
        if let Some(last) = notes.last().filter(|_| notes.len() < all) {
            let more = all - notes.len();
            notes.push(Note::new(last.reason, format!("and {more} more")).of(&last.policies));
        }
        notes.shrink_to_fit();
        Self { in_scope, notes, missing, counts, by_policy }
    }

    fn counts_of(&self, policy: &str) -> Counts {
        let found =
            self.by_policy.iter().find(|(name, _)| name.as_deref().is_none_or(|it| it == policy));
        found.map_or(self.counts, |(_, counts)| *counts)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub in_scope: usize,
    pub failing: usize,
    pub leftovers: usize,
}

impl Counts {
    fn of<'a>(notes: impl Iterator<Item = &'a Note> + Clone) -> Self {
        let count = |reason| notes.clone().filter(|note| note.reason == reason).count();
        Self {
            in_scope: 0,
            failing: notes.clone().any(|note| note.reason.is_failure()).into(),
            leftovers: count(Reason::Leftover),
        }
    }
}

/// Whether the API server reaches the webhook.
#[derive(Clone, Default, PartialEq)]
pub enum WebhookState {
    /// It does, or the webhook is off.
    #[default]
    Fine,
    /// This replica has yet to find out, so what the last leader said stands.
    Unknown,
    /// With what to do about it.
    Unreachable(String),
}

pub struct Ledger {
    state: Mutex<State>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct State {
    /// By namespace. Namespaces with the same policies share one list.
    in_scope: HashMap<Box<str>, Arc<[PolicyName]>>,
    /// How many have each list.
    scopes: HashMap<Arc<[PolicyName]>, usize>,
    /// Those that have notes.
    reports: BTreeMap<String, Report>,
    counts: Counts,
    unwatched: usize,
    /// What is wrong with each source, and how many namespaces want it.
    missing: BTreeMap<String, usize>,
    /// Namespaces of the first sweep that have no report yet. `None` before it starts.
    unswept: Option<HashSet<Box<str>>>,
    sweep_size: usize,
    webhook: WebhookState,
}

impl State {
    fn set_scope(&mut self, namespace: &str, policies: &[PolicyName]) {
        if self.in_scope.get(namespace).map_or(&[][..], |list| list) == policies {
            return;
        }
        if let Some(before) = self.in_scope.remove(namespace) {
            self.scopes.entry(before).and_modify(|count| *count -= 1);
            self.scopes.retain(|_, count| *count > 0);
        }
        if !policies.is_empty() {
            let list = self
                .scopes
                .get_key_value(policies)
                .map_or_else(|| policies.into(), |it| it.0.clone());
            *self.scopes.entry(list.clone()).or_default() += 1;
            self.in_scope.insert(namespace.into(), list);
        }
    }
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
        state.set_scope(namespace, &report.in_scope);
        let before = state.reports.remove(namespace).unwrap_or_default();
        let (all, old, new) = (state.counts, before.counts, report.counts);
        state.counts = Counts {
            in_scope: state.in_scope.len(),
            failing: all.failing + new.failing - old.failing,
            leftovers: all.leftovers + new.leftovers - old.leftovers,
        };
        self.publish(state.counts);
        for message in &report.missing {
            let wanting = state.missing.entry(message.clone()).or_default();
            *wanting += 1;
            if *wanting == 1 {
                tracing::warn!(reason = ?Reason::SourceMissing, "{message}");
            }
        }
        for message in &before.missing {
            state.missing.entry(message.clone()).and_modify(|wanting| *wanting -= 1);
        }
        state.missing.retain(|_, wanting| *wanting > 0);
        self.metrics.missing_sources.set(state.missing.len() as i64);

        let known: HashSet<&Note> = before.notes.iter().collect();
        let mut any_new = false;
        for Note { reason, message, .. } in report.notes.iter().filter(|note| !known.contains(note))
        {
            any_new = true;
            match reason {
                Reason::AccountKept | Reason::Leftover => {
                    tracing::info!(%namespace, ?reason, "{message}")
                }
                _ => tracing::warn!(%namespace, ?reason, "{message}"),
            }
        }
        if !report.notes.is_empty() || !report.missing.is_empty() {
            state.reports.insert(namespace.to_owned(), report);
        }
        any_new
    }

    pub fn report(&self, namespace: &str) -> Report {
        let state = self.state.lock();
        let in_scope = state.in_scope.get(namespace).map(|list| list.to_vec()).unwrap_or_default();
        Report { in_scope, ..state.reports.get(namespace).cloned().unwrap_or_default() }
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// Without the leftovers of kinds that are not watched.
    pub fn counts_of(&self, policy: &str) -> Counts {
        let state = self.state.lock();
        let serving =
            state.scopes.iter().filter(|(list, _)| list.iter().any(|name| **name == *policy));
        let mut sum =
            Counts { in_scope: serving.map(|(_, count)| count).sum(), ..Counts::default() };
        for counts in state.reports.values().map(|report| report.counts_of(policy)) {
            sum.failing += counts.failing;
            sum.leftovers += counts.leftovers;
        }
        sum
    }

    pub fn webhook(&self) -> WebhookState {
        self.state.lock().webhook.clone()
    }

    pub fn set_webhook(&self, now: WebhookState) {
        self.metrics.webhook_unreachable.set(matches!(now, WebhookState::Unreachable(_)).into());
        let before = std::mem::replace(&mut self.state.lock().webhook, now.clone());
        match (before, now) {
            (WebhookState::Unreachable(_), WebhookState::Fine) => {
                tracing::info!("the API server reaches the webhook again");
            }
            (WebhookState::Fine | WebhookState::Unknown, WebhookState::Unreachable(advice)) => {
                tracing::warn!("{advice}");
            }
            _ => {}
        }
    }

    pub fn missing_sources(&self) -> Vec<String> {
        self.state.lock().missing.keys().cloned().collect()
    }

    /// Counts the leftovers of a kind that is not watched, in place of the number given before.
    pub fn set_unwatched(&self, leftovers: usize) {
        let state = &mut *self.state.lock();
        let before = std::mem::replace(&mut state.unwatched, leftovers);
        state.counts.leftovers = state.counts.leftovers + leftovers - before;
        self.publish(state.counts);
    }

    /// The first chosen note in each of the first `most` namespaces that have one.
    pub fn first(&self, most: usize, chosen: impl Fn(&Note) -> bool) -> Vec<(String, Note)> {
        let state = self.state.lock();
        let first = state.reports.iter().filter_map(|(namespace, Report { notes, .. })| {
            Some((namespace.clone(), notes.iter().find(|note| chosen(note))?.clone()))
        });
        first.take(most).collect()
    }

    pub fn begin_sweep(&self, namespaces: &[String]) {
        let mut state = self.state.lock();
        state.unswept = Some(namespaces.iter().map(|name| name.as_str().into()).collect());
        state.sweep_size = namespaces.len();
    }

    /// How many namespaces the first sweep has visited, and of how many.
    pub fn swept(&self) -> Option<(usize, usize)> {
        let state = self.state.lock();
        Some((state.sweep_size - state.unswept.as_ref()?.len(), state.sweep_size))
    }

    /// How many namespaces the first sweep has yet to visit. The counts are whole at `Some(0)`.
    pub fn unswept(&self) -> Option<usize> {
        self.state.lock().unswept.as_ref().map(HashSet::len)
    }

    /// Forgets everything, for a replica that has stopped reconciling.
    pub fn clear(&self) {
        let state = &mut *self.state.lock();
        let webhook = match &state.webhook {
            WebhookState::Unreachable(_) => WebhookState::Unknown,
            other => other.clone(),
        };
        *state = State { webhook, ..State::default() };
        self.metrics.webhook_unreachable.set(0);
        self.publish(Counts::default());
        self.metrics.missing_sources.set(0);
    }

    fn publish(&self, counts: Counts) {
        self.metrics.in_scope.set(counts.in_scope as i64);
        self.metrics.failing.set(counts.failing as i64);
        self.metrics.leftovers.set(counts.leftovers as i64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_keeps_its_size_however_late_it_is_first_asked_about() {
        let ledger = Ledger::new(Metrics::new());
        assert_eq!(ledger.swept(), None);
        ledger.begin_sweep(&["a".into(), "b".into(), "c".into()]);
        for namespace in ["a", "a", "newer"] {
            ledger.record(namespace, Report::default());
        }
        assert_eq!(ledger.swept(), Some((1, 3)));
    }

    #[test]
    fn a_namespace_keeps_under_20_kib_of_notes_and_still_counts_them_all() {
        use Reason::*;
        let reasons = [PolicyProblem, BindingConflict, WriteFailed, Fight, RemovalHeld, Leftover];
        let notes = |reason| (0..100).map(move |n| Note::new(reason, n.to_string().repeat(3000)));
        let ledger = Ledger::new(Metrics::new());
        ledger.record(
            "a",
            Report::new(vec!["".into()], reasons.into_iter().flat_map(notes).collect()),
        );
        let kept = &ledger.state.lock().reports["a"]
            .notes
            .iter()
            .map(|n| n.message.capacity())
            .sum::<usize>();
        let notes = ledger.report("a").notes;
        assert!(kept + notes.len() * size_of::<Note>() < 20 << 10, "{kept}");
        assert!(reasons.iter().all(|reason| notes.iter().any(|note| note.reason == *reason)));
        assert_eq!(ledger.counts(), Counts { in_scope: 1, failing: 1, leftovers: 100 });
        ledger.record("a", Report::default());
        assert_eq!(ledger.counts(), Counts::default());
    }
}
