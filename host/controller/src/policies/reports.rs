//! The latest report of each namespace, and their sums.

use super::overview::Sweep;
use crate::report::{Counts, Reader, Summary};
use sakeeper_engine::model::{Note, PolicyName, Reason};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

const NAMESPACES_LISTED: usize = 20;

#[derive(Default)]
pub struct Reports {
    /// The policies that serve each namespace. Namespaces with the same policies share one list.
    in_scope: HashMap<Box<str>, Arc<[PolicyName]>>,
    /// How many namespaces have each list.
    scopes: HashMap<Arc<[PolicyName]>, usize>,
    /// Of the namespaces that have anything to tell.
    pub summaries: BTreeMap<String, Summary>,
    counts: Counts,
    /// What is wrong with each source, and how many namespaces want it.
    missing_sources: HashMap<Note, usize>,
    /// The namespaces of the first sweep that have no report yet. `None` before it starts.
    unswept: Option<HashSet<String>>,
    sweep_size: usize,
}

impl Reports {
    pub fn mark_swept(&mut self, namespace: &str) {
        if let Some(unswept) = &mut self.unswept
            && unswept.remove(namespace)
            && unswept.is_empty()
        {
            unswept.shrink_to_fit();
        }
    }

    /// Replaces the namespace's summary, and logs what is new in it.
    pub fn record(&mut self, namespace: &str, summary: Summary) {
        self.set_scope(namespace, &summary.in_scope);
        let before = self.summaries.remove(namespace).unwrap_or_default();
        self.counts = Counts {
            in_scope: self.in_scope.len(),
            failing: self.counts.failing + summary.counts.failing - before.counts.failing,
            leftovers: self.counts.leftovers + summary.counts.leftovers - before.counts.leftovers,
        };
        self.recount_sources(&before, &summary);
        log_new_notes(namespace, &before, &summary);
        if !summary.notes.is_empty() || !summary.missing_sources.is_empty() {
            self.summaries.insert(namespace.to_owned(), summary);
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn counts_of(&self, reader: Reader) -> Counts {
        let mut sum = Counts::default();
        for (policies, namespaces) in &self.scopes {
            if policies.iter().any(|name| **name == *reader.policy) {
                sum.in_scope += namespaces;
            }
        }
        for counts in self.summaries.values().map(|summary| summary.counts_of(reader)) {
            sum.failing += counts.failing;
            sum.leftovers += counts.leftovers;
        }
        sum
    }

    pub fn missing_sources(&self, reader: Reader) -> Vec<String> {
        let notes = self.missing_sources.keys().filter_map(|note| reader.read(note));
        let mut messages = Vec::from_iter(notes.map(|note| note.message));
        messages.sort();
        messages
    }

    pub fn count_missing_sources(&self) -> usize {
        let unnamed = self.missing_sources.keys().map(Note::without_names);
        unnamed.collect::<HashSet<Note>>().len()
    }

    /// A policy's first note of a chosen reason, in each of the first namespaces that have one.
    pub fn first_notes(
        &self,
        reader: Reader,
        is_chosen: fn(Reason) -> bool,
    ) -> Vec<(String, Note)> {
        let first = self.summaries.iter().filter_map(|(namespace, summary)| {
            let mut chosen = summary.notes.iter().filter(|note| is_chosen(note.reason));
            Some((namespace.clone(), chosen.find_map(|note| reader.read(note))?))
        });
        first.take(NAMESPACES_LISTED).collect()
    }

    pub fn begin_sweep(&mut self, namespaces: Vec<String>) {
        self.sweep_size = namespaces.len();
        self.unswept = Some(namespaces.into_iter().collect());
    }

    pub fn sweep(&self) -> Option<Sweep> {
        Some(Sweep { done: self.sweep_size - self.unswept.as_ref()?.len(), total: self.sweep_size })
    }

    pub fn unswept(&self) -> impl Iterator<Item = &String> {
        self.unswept.iter().flatten()
    }

    fn set_scope(&mut self, namespace: &str, policies: &[PolicyName]) {
        if self.in_scope.get(namespace).map_or(&[][..], |list| list) == policies {
            return;
        }
        if let Some(before) = self.in_scope.remove(namespace) {
            self.scopes.entry(before).and_modify(|count| *count -= 1);
            self.scopes.retain(|_, count| *count > 0);
        }
        if policies.is_empty() {
            return;
        }
        let list = match self.scopes.get_key_value(policies) {
            Some((shared, _)) => shared.clone(),
            None => policies.into(),
        };
        *self.scopes.entry(list.clone()).or_default() += 1;
        self.in_scope.insert(namespace.into(), list);
    }

    fn recount_sources(&mut self, before: &Summary, now: &Summary) {
        for note in &now.missing_sources {
            let wanting = self.missing_sources.entry(note.clone()).or_default();
            if *wanting == 0 {
                tracing::warn!(reason = ?note.reason, "{}", note.message);
            }
            *wanting += 1;
        }
        for note in &before.missing_sources {
            self.missing_sources.entry(note.clone()).and_modify(|wanting| *wanting -= 1);
        }
        self.missing_sources.retain(|_, wanting| *wanting > 0);
    }
}

fn log_new_notes(namespace: &str, before: &Summary, now: &Summary) {
    for Note { reason, message, .. } in now.notes.iter().filter(|note| !before.notes.contains(note))
    {
        match reason {
            Reason::AccountKept | Reason::Leftover => {
                tracing::info!(%namespace, ?reason, "{message}")
            }
            _ => tracing::warn!(%namespace, ?reason, "{message}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_keeps_its_size_however_late_it_is_first_asked_about() {
        let mut reports = Reports::default();
        assert_eq!(reports.sweep(), None);
        reports.begin_sweep(vec!["a".into(), "b".into(), "c".into()]);
        for namespace in ["a", "a", "newer"] {
            reports.mark_swept(namespace);
        }
        assert_eq!(reports.sweep(), Some(Sweep { done: 1, total: 3 }));
    }

    #[test]
    fn a_namespace_keeps_under_20_kib_of_notes_and_still_counts_them_all() {
        use Reason::*;
        let reasons = [PolicyProblem, BindingConflict, WriteFailed, Fight, RemovalHeld, Leftover];
        let notes = |reason| (0..100).map(move |n| Note::new(reason, n.to_string().repeat(3000)));
        let mut reports = Reports::default();
        let summary = Summary::new(vec!["".into()], reasons.into_iter().flat_map(notes).collect());
        reports.record("a", summary);
        let notes = &reports.summaries["a"].notes;
        let kept: usize = notes.iter().map(|note| note.message.capacity()).sum();
        assert!(kept + notes.len() * size_of::<Note>() < 20 << 10, "{kept}");
        assert!(reasons.iter().all(|reason| notes.iter().any(|note| note.reason == *reason)));
        assert_eq!(reports.counts(), Counts { in_scope: 1, failing: 1, leftovers: 100 });
        reports.record("a", Summary::default());
        assert_eq!(reports.counts(), Counts::default());
    }
}
