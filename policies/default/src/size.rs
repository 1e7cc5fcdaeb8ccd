//! How much of `--max-decision-size` a part of a decision takes, at the most.

use crate::entry::WantedObject;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Account, Binding, Kept, Problem, Role, SecretCopy, Subject};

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
        WantedObject::Secret(copy) => of_secret(copy),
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
        Kept::Secret(copy) => of_secret(copy),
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

fn of_binding(binding: &Binding) -> usize {
    let subjects: usize = binding.subjects.iter().map(of_subject).sum();
    let metadata = of_map(&binding.labels) + of_map(&binding.annotations);
    let strings = binding.name.len() + binding.reason.len();
    RECORD + strings + of_role(&binding.role) + metadata + subjects
}

fn of_subject(subject: &Subject) -> usize {
    match subject {
        Subject::User(name) | Subject::Group(name) => ELEMENT + name.len(),
        Subject::Account { name, .. } => 2 * ELEMENT + name.len(),
        _ => RECORD,
    }
}

fn of_secret(copy: &SecretCopy) -> usize {
    RECORD + copy.name.len() + copy.source.len() + copy.reason.len()
}

fn of_role(role: &Role) -> usize {
    match role {
        Role::ClusterRole(name) | Role::Role(name) => ELEMENT + name.len(),
    }
}

fn of_map(map: &StringMap) -> usize {
    map.iter().map(|(key, value)| ELEMENT + key.len() + value.len()).sum()
}
