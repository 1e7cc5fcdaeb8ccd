//! Leaves out of the cache the subjects that others have added, if they are too many.
//!
//! One placeholder stands for them all. It is never wanted or granted, so the binding is repaired
//! or deleted as it would be for any added subject. Say someone adds 20,000 users. The patch has
//! only our subjects, and the diff shows `- subjects: "Others/20000"`.

use crate::model::Subject;
use crate::model::limits::is_too_long;

/// The API server accepts no subject of this kind.
const PLACEHOLDER_KIND: &str = "Others";

/// The subjects stay sorted.
pub(super) fn omit_others(
    subjects: Vec<Subject>,
    is_ours: impl Fn(&Subject) -> bool,
) -> Vec<Subject> {
    let size = |subject: &Subject| subject.name.len() + subject.namespace.len();
    // The first test spares the usual binding the look-ups.
    if !is_too_long(subjects.iter().map(size))
        || !is_too_long(subjects.iter().filter(|subject| !is_ours(subject)).map(size))
    {
        return subjects;
    }
    let mut kept: Vec<Subject> =
        subjects.iter().filter(|subject| is_ours(subject)).cloned().collect();
    let count = subjects.len() - kept.len();
    kept.push(Subject::new(PLACEHOLDER_KIND, count.to_string(), None, ""));
    kept.sort();
    kept
}

pub(super) fn is_placeholder(subject: &Subject) -> bool {
    subject.kind == PLACEHOLDER_KIND
}
