//! How much of `--max-decision-size` a part of a decision takes, at the most.

use crate::entry::WantedObject;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Account, Binding, CopyOptions, Kept, Object, Problem, Role, Subject};

/// What the host counts for an account, a binding or a copy, apart from its strings and lists.
pub const RECORD: usize = 200;
/// The same for a smaller element of a list, such as a label or a subject.
const ELEMENT: usize = 64;

pub fn of_wanted(object: &WantedObject) -> usize {
    match object {
        WantedObject::Account(account) if account.create => {
            RECORD + account.name.len() + of_fields(account)
        }
        // The account itself is counted once, however many patterns amend it.
        WantedObject::Account(account) => of_fields(account),
        WantedObject::Binding(binding) => of_binding(binding),
        WantedObject::Secret(copy) => {
            of_copy([&copy.name, &copy.source, &copy.reason], &copy.options)
        }
        WantedObject::ConfigMap(copy) => {
            of_copy([&copy.name, &copy.source, &copy.reason], &copy.options)
        }
        WantedObject::Object(object) => of_object(object),
    }
}

pub fn of_problem(problem: &Problem) -> usize {
    let keeps: usize = problem.keeps.iter().map(of_kept).sum();
    ELEMENT + problem.message.len() + keeps
}

pub fn of_kept(kept: &Kept) -> usize {
    match kept {
        Kept::Fields(account) | Kept::Values(account) => {
            RECORD + account.name.len() + of_fields(account)
        }
        Kept::Binding(binding) => of_binding(binding),
        Kept::Secret(copy) => RECORD + copy.name.len() + copy.source.len(),
        Kept::ConfigMap(copy) => RECORD + copy.name.len(),
        Kept::Object(object) => RECORD + object.kind.len() + object.name.len(),
        _ => RECORD,
    }
}

fn of_fields(account: &Account) -> usize {
    let pull_secrets: usize =
        account.image_pull_secrets.iter().map(|name| ELEMENT + name.len()).sum();
    let roles: usize = account.roles.iter().map(of_role).sum();
    let metadata = of_map(&account.labels) + of_map(&account.annotations);
    // Merging two accounts puts "; " between their reasons.
    let reason = account.reason.len() + 2;
    pull_secrets + roles + metadata + reason
}

pub fn of_binding(binding: &Binding) -> usize {
    let subjects: usize = binding.subjects.iter().map(of_subject).sum();
    let metadata = of_map(&binding.labels) + of_map(&binding.annotations);
    let strings = binding.name.len() + binding.reason.len();
    let size = RECORD + strings + of_role(&binding.role) + metadata + subjects;
    if binding.expires_at.is_none() {
        return size;
    }
    // It travels as JSON.
    let (Role::ClusterRole(role) | Role::Role(role)) = &binding.role;
    let names = binding.subjects.iter().filter_map(|subject| match subject {
        Subject::User(name) | Subject::Group(name) => Some(name),
        _ => None,
    });
    RECORD + size + of_escapes(names.chain([role]).chain(binding.annotations.values()))
}

fn of_subject(subject: &Subject) -> usize {
    match subject {
        Subject::User(name) | Subject::Group(name) => ELEMENT + name.len(),
        Subject::Account { name, .. } => 2 * ELEMENT + name.len(),
        _ => RECORD,
    }
}

fn of_copy(strings: [&String; 3], options: &CopyOptions) -> usize {
    let strings: usize = strings.iter().map(|text| text.len()).sum();
    if *options == CopyOptions::default() {
        return RECORD + strings;
    }
    let keys: usize = options.keys.iter().flatten().map(|key| ELEMENT + key.len()).sum();
    2 * RECORD + strings + keys + of_json_map(&options.labels) + of_json_map(&options.annotations)
}

fn of_object(object: &Object) -> usize {
    let strings =
        object.api_version.len() + object.kind.len() + object.name.len() + object.reason.len();
    let metadata = of_json_map(&object.labels) + of_json_map(&object.annotations);
    RECORD + strings + metadata + of_map(&object.fields)
}

/// A map that travels as JSON.
fn of_json_map(map: &StringMap) -> usize {
    of_map(map) + of_escapes(map.values())
}

/// What JSON adds to these texts. An escaped byte takes up to six.
fn of_escapes<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    let bytes = texts.flat_map(|text| text.bytes());
    5 * bytes.filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

fn of_role(role: &Role) -> usize {
    match role {
        Role::ClusterRole(name) | Role::Role(name) => ELEMENT + name.len(),
    }
}

fn of_map(map: &StringMap) -> usize {
    map.iter().map(|(key, value)| ELEMENT + key.len() + value.len()).sum()
}
