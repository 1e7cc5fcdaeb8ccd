//! What one reconcile tells the policy controller.

use sakeeper_engine::holds::Withheld;
use sakeeper_engine::model::{Note, PolicyName, Reason};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

const NOTE_BYTES: usize = 6 << 10;

pub struct Report {
    pub namespace: String,
    /// Of the set under which it was reconciled.
    pub serial: u64,
    /// `None` if the set was replaced before there was a plan.
    pub summary: Option<Summary>,
    /// `None` also if the namespace's objects are not known yet.
    pub withheld: Option<Withheld>,
    pub is_gone: bool,
    /// The slow policies that it went on without.
    pub late: Vec<PolicyName>,
}

/// How one namespace stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The policies that serve it.
    pub in_scope: Vec<PolicyName>,
    /// As many as there is room for.
    pub notes: Arc<[Note]>,
    /// What is wrong with the sources that it wants. That is told once for all namespaces.
    pub missing_sources: Vec<Note>,
    /// Whether a write failed that may yet succeed, or that would take a binding or a copy away.
    pub has_write_to_wait_for: bool,
    /// Of all the notes.
    pub counts: Counts,
    /// Of those that name each policy.
    counts_by_policy: Vec<(PolicyName, Counts)>,
    /// Of those that name none.
    counts_of_unnamed: Counts,
}

/// The policy in whose status a note would go.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub policy: &'a str,
    /// Its team is then told only what names it, and is not told whom else that names.
    pub has_boundary: bool,
}

impl Reader<'_> {
    /// The note as this reader gets it, if at all.
    pub fn read(&self, note: &Note) -> Option<Note> {
        if self.has_boundary {
            note.names(self.policy).then(|| note.without_names())
        } else {
            note.concerns(self.policy).then(|| note.clone())
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub in_scope: usize,
    pub failing: usize,
    pub leftovers: usize,
}

impl Summary {
    pub fn new(in_scope: Vec<PolicyName>, mut notes: Vec<Note>) -> Self {
        notes.retain(|note| !note.reason.is_by_design());
        let missing_sources =
            notes.extract_if(.., |note| note.reason == Reason::SourceMissing).collect();
        let named: BTreeSet<&PolicyName> = notes.iter().flat_map(|note| &note.policies).collect();
        let counts_by_policy = (named.into_iter())
            .map(|name| (name.clone(), count(&notes, |note| note.names(name))))
            .collect();
        Self {
            in_scope,
            missing_sources,
            has_write_to_wait_for: false,
            counts: count(&notes, |_| true),
            counts_by_policy,
            counts_of_unnamed: count(&notes, |note| note.policies.is_empty()),
            notes: shortened(notes),
        }
    }

    pub fn counts_of(&self, reader: Reader) -> Counts {
        let own = self.counts_by_policy.iter().find(|(name, _)| **name == *reader.policy);
        let mut counts = own.map(|(_, counts)| *counts).unwrap_or_default();
        if !reader.has_boundary {
            counts.failing = counts.failing.max(self.counts_of_unnamed.failing);
            counts.leftovers += self.counts_of_unnamed.leftovers;
        }
        counts
    }
}

fn count(notes: &[Note], is_counted: impl Fn(&Note) -> bool) -> Counts {
    let mut counts = Counts::default();
    for note in notes.iter().filter(|note| is_counted(note)) {
        if note.reason.is_failure() {
            counts.failing = 1;
        } else if note.reason == Reason::Leftover {
            counts.leftovers += 1;
        }
    }
    counts
}

/// A tenant can cause long notes by the hundred, so only the first few are kept, and the first of
/// each reason.
fn shortened(notes: Vec<Note>) -> Arc<[Note]> {
    if notes.is_empty() {
        return Arc::default();
    }
    let total = notes.len();
    let mut kept = Vec::new();
    let mut bytes = 0;
    let mut reasons = HashSet::new();
    for mut note in notes {
        bytes += note.message.len() + size_of::<Note>();
        let is_first = reasons.insert((note.reason, note.policies.first().cloned()));
        if is_first || bytes <= NOTE_BYTES {
            note.message.shrink_to_fit();
            kept.push(note);
        }
    }
    let more = total - kept.len();
    if more > 0
        && let Some(last) = kept.last()
    {
        kept.push(Note::new(last.reason, format!("and {more} more")).of(&last.policies));
    }
    kept.into()
}
