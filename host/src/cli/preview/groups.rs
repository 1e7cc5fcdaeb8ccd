//! Prints once what many namespaces have in common.
//!
//! The host cannot know which values a policy templates. So it takes a value or a name for
//! templated when otherwise equal changes have many different ones.

use super::{PlannedChange, PlannedNote};
use crate::cli::output::coloured;
use crate::kinds::Edit;
use crate::model::printable;
use console::style;
use std::collections::HashMap;
use std::hash::Hash;

const NAMES_SHOWN: usize = 5;
const VALUES_SHOWN: usize = 3;
/// Up to so many variants are each printed by themselves.
const VARIANTS: usize = 2;
const VARIANTS_OF_NOTE: usize = 10;
/// Changes that differ in these never share a block.
const DECISIVE: [&str; 3] = ["roleRef", "from", "type"];

type Group<'a> = Vec<&'a PlannedChange>;

/// Those that need caution come first, and of those the rarest.
pub fn of_changes<'a>(changes: impl Iterator<Item = &'a PlannedChange>) -> Vec<String> {
    let mut groups: Vec<Group> = Vec::new();
    for alike in group_by(changes, shape) {
        let most = if alike[0].caution.is_some() { VARIANTS_OF_NOTE } else { VARIANTS };
        let mut named = group_by(alike.iter().copied(), |it| it.name.clone());
        // Several names in one namespace are different things, however alike.
        let widest = named.iter().map(Vec::len).max().unwrap_or(0);
        let rare = Vec::from_iter(
            named.extract_if(.., |it| it.len() * NAMES_SHOWN < alike.len() || widest == 1),
        );
        let spread = group_by(rare.iter().flatten(), |it| &it.namespace).len();
        if rare.len() > most.max(NAMES_SHOWN) && spread > NAMES_SHOWN {
            groups.push(rare.concat());
        } else {
            named.extend(rare);
        }
        for group in named {
            let exact = group_by(group.iter().copied(), |it| {
                Vec::from_iter(it.edits.iter().map(Edit::to_string))
            });
            groups.extend(if exact.len() > most { vec![group] } else { exact });
        }
    }
    // They all point into one list, so the address gives the plan's own order.
    groups.sort_by_key(|it| {
        (it[0].caution.map_or(usize::MAX, |_| it.len()), std::ptr::from_ref(it[0]))
    });
    groups.iter().flat_map(|group| block(group)).collect()
}

fn shape(change: &&PlannedChange) -> impl Hash + Eq + use<> {
    let edit = |Edit { field, from, to }: &Edit| {
        let value = DECISIVE.contains(&field.as_str()).then(|| format!("{from:?}{to:?}"));
        (field.clone(), from.is_some(), to.is_some(), value)
    };
    let PlannedChange { action, kind, held, caution, policies, edits, .. } = *change;
    (*action, *kind, *held, *caution, policies.clone(), Vec::from_iter(edits.iter().map(edit)))
}

fn block(group: &[&PlannedChange]) -> Vec<String> {
    let PlannedChange { action, kind, held, caution, policies, edits, .. } = group[0];
    let sign = match *action {
        "create" => '+',
        "update" => '~',
        _ => '-',
    };
    let names = some_of(group.iter().map(|it| printable(&it.name)), VALUES_SHOWN);
    let (held, places) =
        (if *held { " (held)" } else { "" }, places(group.iter().map(|it| &it.namespace)));
    let remark = caution.map_or("", |it| it.remark());
    let mut lines = vec![format!("{sign} {kind} {names}{held} {places}{remark}")];
    lines.extend((!policies.is_empty()).then(|| format!("    for policy {}", policies.join(", "))));
    for index in 0..edits.len() {
        // The rarest first, so that one odd value among many equal ones shows.
        let mut variants =
            group_by(group.iter().map(|it| it.edits[index].to_string()), String::clone);
        variants.sort_by_key(Vec::len);
        let label = variants[0][0].find(": ").map_or(0, |at| at + 2);
        let values = variants.iter().map(|it| it[0].get(label..).unwrap_or_default().to_owned());
        let varies = if variants.len() > 1 { " (varies)" } else { "" };
        lines.push(format!(
            "    {}{}{varies}",
            &variants[0][0][..label],
            some_of(values, VALUES_SHOWN)
        ));
    }
    lines.iter().map(|line| coloured(line)).collect()
}

pub fn of_notes(notes: &[PlannedNote]) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in group_by(notes.iter(), |it| it.note.reason) {
        let title = style(format!("! {:?}", alike[0].note.reason)).yellow();
        let mut groups = group_by(alike.into_iter(), |it| &it.note.message);
        // Messages that differ only in a templated value start and end alike.
        let ends = |group: &Vec<&PlannedNote>| {
            let words = Vec::from_iter(group[0].note.message.split(' '));
            (words.len(), words[0].to_owned(), words[words.len().saturating_sub(2)..].join(" "))
        };
        let mut rest = Vec::new();
        for mut similar in group_by(groups.drain(..), ends) {
            rest.extend(similar.split_off(similar.len().min(VARIANTS_OF_NOTE)));
            for group in similar {
                lines.push(format!("{title} {}", places(group.iter().map(|it| &it.namespace))));
                lines.push(format!("    {}", group[0].note.message));
            }
        }
        if !rest.is_empty() {
            lines
                .push(format!("{title} {}", places(rest.iter().flatten().map(|it| &it.namespace))));
            lines.push(format!("    {} more like those, which -o json lists", rest.len()));
        }
    }
    lines
}

pub fn places<'a>(namespaces: impl Iterator<Item = &'a String> + Clone) -> String {
    let names = some_of(namespaces.clone().cloned(), NAMES_SHOWN);
    match group_by(namespaces, |name| *name).len() {
        1 => format!("in {names}"),
        all => format!("in {all} namespaces: {names}"),
    }
}

/// The first few distinct ones, and how many more there are.
fn some_of(items: impl Iterator<Item = String>, most: usize) -> String {
    let all =
        Vec::from_iter(group_by(items, String::clone).into_iter().map(|mut it| it.swap_remove(0)));
    let shown = all[..all.len().min(most)].join(", ");
    if all.len() > most { format!("{shown} and {} more", all.len() - most) } else { shown }
}

/// In the order in which each key first appears.
pub fn group_by<T, K: Hash + Eq>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}
