//! Prints once what many namespaces have in common.
//!
//! The host cannot know which values a policy templates. So it takes a value or a name for
//! templated when otherwise equal changes have many different ones. The label `team: a` in ten
//! namespaces and `team: b` in one is two blocks. With eleven different teams it is one block, which
//! says `(varies)`.

use super::caution::Caution;
use super::planned::{PlannedChange, PlannedNote, Revocation, Verb};
use crate::output::coloured;
use console::style;
use sakeeper_engine::model::{PolicyName, printable};
use sakeeper_engine::objects::{Edit, Field};
use std::collections::HashMap;
use std::hash::Hash;

const NAMES_SHOWN: usize = 5;
const VALUES_SHOWN: usize = 3;
/// Up to so many variants are each printed by themselves.
const VARIANTS: usize = 2;
/// The same for notes, and for changes that need caution.
const IMPORTANT_VARIANTS: usize = 10;

type Group<'a> = Vec<&'a PlannedChange>;

/// What changes must have in common to share a block.
#[derive(PartialEq, Eq, Hash)]
struct Shape<'a> {
    action: Verb,
    kind: &'static str,
    held: bool,
    caution: Option<Caution>,
    policies: &'a [PolicyName],
    edits: Vec<EditShape<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
struct EditShape<'a> {
    field: &'a Field,
    has_from: bool,
    has_to: bool,
    /// Only for the fields whose value must never be hidden among others.
    values: Option<String>,
}

/// Those that need caution come first, and of those the rarest.
pub fn of_changes<'a>(changes: impl Iterator<Item = &'a PlannedChange>) -> Vec<String> {
    let mut groups: Vec<Group> = Vec::new();
    for alike in group_by(changes, |change| shape(change)) {
        groups.extend(split_into_blocks(&alike));
    }
    groups.sort_by_key(|group| {
        let rank = if group[0].caution.is_some() { group.len() } else { usize::MAX };
        // They all point into one list, so the address gives the plan's own order.
        (rank, std::ptr::from_ref(group[0]))
    });
    groups.iter().flat_map(|group| block(group)).collect()
}

fn shape(change: &PlannedChange) -> Shape<'_> {
    Shape {
        action: change.action,
        kind: change.kind,
        held: change.held,
        caution: change.caution,
        policies: &change.policies,
        edits: change.edits.iter().map(edit_shape).collect(),
    }
}

fn edit_shape(edit: &Edit) -> EditShape<'_> {
    let Edit { field, from, to } = edit;
    let values = match field {
        Field::RoleRef | Field::From | Field::Type => Some(format!("{from:?}{to:?}")),
        _ => None,
    };
    EditShape { field, has_from: from.is_some(), has_to: to.is_some(), values }
}

/// Splits changes of one shape by name and then by value, except where those look templated.
fn split_into_blocks<'a>(alike: &[&'a PlannedChange]) -> Vec<Group<'a>> {
    let most_variants = if alike[0].caution.is_some() { IMPORTANT_VARIANTS } else { VARIANTS };
    let mut blocks = Vec::new();

    let mut by_name = group_by(alike.iter().copied(), |change| change.name.clone());
    let is_each_name_unique = by_name.iter().all(|group| group.len() == 1);
    let is_rare =
        |group: &mut Group| is_each_name_unique || group.len() * NAMES_SHOWN < alike.len();
    let rare: Vec<Group> = by_name.extract_if(.., is_rare).collect();
    // Several names in one namespace are different things, however alike.
    let namespaces = group_by(rare.iter().flatten(), |change| &change.namespace).len();
    if rare.len() > most_variants.max(NAMES_SHOWN) && namespaces > NAMES_SHOWN {
        blocks.push(rare.concat());
    } else {
        by_name.extend(rare);
    }

    for group in by_name {
        let by_value = group_by(group.iter().copied(), |change| {
            change.edits.iter().map(Edit::to_string).collect::<Vec<_>>()
        });
        if by_value.len() > most_variants {
            blocks.push(group);
        } else {
            blocks.extend(by_value);
        }
    }
    blocks
}

fn block(group: &[&PlannedChange]) -> Vec<String> {
    let PlannedChange { action, kind, held, caution, policies, edits, .. } = group[0];
    let sign = match action {
        Verb::Create => '+',
        Verb::Update => '~',
        Verb::Delete => '-',
    };
    let names = some_of(group.iter().map(|change| printable(&change.name)), VALUES_SHOWN);
    let held = if *held { " (held)" } else { "" };
    let places = places(group.iter().map(|change| &change.namespace));
    let remark = caution.map_or("", Caution::remark);
    let mut lines = vec![format!("{sign} {kind} {names}{held} {places}{remark}")];
    if !policies.is_empty() {
        lines.push(format!("    for policy {}", policies.join(", ")));
    }
    for index in 0..edits.len() {
        lines.push(edit_line(group.iter().map(|change| &change.edits[index])));
    }
    lines.extend(revocation_lines(group));
    lines.iter().map(|line| coloured(line)).collect()
}

/// One line for each role and reason, such as `User/ada loses ClusterRole/edit: it expired at …`.
fn revocation_lines(group: &[&PlannedChange]) -> Vec<String> {
    let all = group.iter().flat_map(|change| &change.revokes);
    let by_cause = group_by(all, |revocation| (&revocation.role, &revocation.reason));
    let mut lines = Vec::new();
    for alike in by_cause.iter().take(VALUES_SHOWN) {
        let Revocation { subject, role, reason } = alike[0];
        let who = some_of(alike.iter().map(|other| printable(&other.subject)), NAMES_SHOWN);
        let verb =
            if alike.iter().all(|other| other.subject == *subject) { "loses" } else { "lose" };
        lines.push(format!("    {who} {verb} {}: {}", printable(role), printable(reason)));
    }
    if by_cause.len() > VALUES_SHOWN {
        lines.push("    and others for other reasons, which -o json lists".to_owned());
    }
    lines
}

/// One line for edits of one shape, such as `+ labels[team]: "a", "b" (varies)`.
fn edit_line<'a>(edits: impl Iterator<Item = &'a Edit>) -> String {
    // The rarest first, so that one odd value among many equal ones shows.
    let mut variants = group_by(edits.map(Edit::to_string), String::clone);
    variants.sort_by_key(Vec::len);
    let lines: Vec<&String> = variants.iter().map(|equal| &equal[0]).collect();
    // All of them start with the same sign and field.
    let label_length = lines[0].find(": ").map_or(0, |colon| colon + 2);
    let label = &lines[0][..label_length];
    let values = lines.iter().map(|line| line.get(label_length..).unwrap_or_default().to_owned());
    let varies = if lines.len() > 1 { " (varies)" } else { "" };
    format!("    {label}{}{varies}", some_of(values, VALUES_SHOWN))
}

pub fn of_notes(notes: &[PlannedNote]) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in group_by(notes.iter(), |planned| planned.note.reason) {
        let title = style(format!("! {:?}", alike[0].note.reason)).yellow();
        let by_message = group_by(alike.into_iter(), |planned| &planned.note.message);
        let mut unshown = Vec::new();
        for similar in group_by(by_message.into_iter(), |equal| outline(&equal[0].note.message)) {
            for (index, equal) in similar.into_iter().enumerate() {
                if index >= IMPORTANT_VARIANTS {
                    unshown.push(equal);
                    continue;
                }
                let places = places(equal.iter().map(|planned| &planned.namespace));
                lines.push(format!("{title} {places}"));
                lines.push(format!("    {}", equal[0].note.message));
            }
        }
        if !unshown.is_empty() {
            let places = places(unshown.iter().flatten().map(|planned| &planned.namespace));
            lines.push(format!("{title} {places}"));
            lines.push(format!("    {} more like those, which -o json lists", unshown.len()));
        }
    }
    lines
}

/// Messages that differ only in a templated value have as many words, and start and end alike. A
/// policy's problems are free text, so there is nothing else to group them by.
fn outline(message: &str) -> String {
    let words: Vec<&str> = message.split(' ').collect();
    let last_two = &words[words.len().saturating_sub(2)..];
    format!("{} {} {}", words.len(), words[0], last_two.join(" "))
}

/// Such as `in 12 namespaces: a, b, c, d, e and 7 more`.
pub fn places<'a>(namespaces: impl Iterator<Item = &'a String> + Clone) -> String {
    let names = some_of(namespaces.clone().cloned(), NAMES_SHOWN);
    match group_by(namespaces, |name| *name).len() {
        1 => format!("in {names}"),
        count => format!("in {count} namespaces: {names}"),
    }
}

/// The first few distinct ones, and how many more there are.
fn some_of(items: impl Iterator<Item = String>, most: usize) -> String {
    let distinct = group_by(items, String::clone);
    let shown: Vec<&str> = distinct.iter().take(most).map(|equal| equal[0].as_str()).collect();
    match distinct.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// In the order in which each key first appears. No group is empty.
pub fn group_by<T, K: Hash + Eq>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups = Vec::new();
    let mut indexes = HashMap::new();
    for item in items {
        let index = *indexes.entry(key(&item)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(item);
    }
    groups
}
