//! Merging of the objects that a policy asks for more than once under one name.

use std::cmp::Ordering;

/// Sorts by name, and merges each item into the first of its name, in their original order.
pub(crate) fn merge_by_name<T>(
    items: impl IntoIterator<Item = T>,
    name_of: fn(&T) -> &String,
    merge: fn(&mut T, T),
) -> Vec<T> {
    merge_by(items, |left, right| name_of(left).cmp(name_of(right)), merge)
}

/// The same for items that more than a name tells apart.
pub(crate) fn merge_by<T>(
    items: impl IntoIterator<Item = T>,
    compare: impl Fn(&T, &T) -> Ordering,
    merge: fn(&mut T, T),
) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort_by(&compare);
    let mut merged: Vec<T> = Vec::with_capacity(items.len());
    for item in items {
        match merged.last_mut() {
            Some(last) if compare(last, &item).is_eq() => merge(last, item),
            _ => merged.push(item),
        }
    }
    merged
}

/// Appends `later` to `reason`, with a semicolon between them if neither is empty.
pub(crate) fn join_reasons(reason: &mut String, later: &str) {
    if !reason.is_empty() && !later.is_empty() {
        reason.push_str("; ");
    }
    reason.push_str(later);
}
