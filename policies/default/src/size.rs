//! How much of `--max-decision-size` a part of a decision takes, at the most.

use crate::entry::Wish;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::*;

/// What the host counts for an element of a list, apart from its strings.
pub const RECORD: usize = 200;
const ELEMENT: usize = 64;

pub fn of_wish(wish: &Wish) -> usize {
    match wish {
        Wish::Account(account) if account.create => {
            RECORD + account.name.len() + of_fields(account)
        }
        // The account itself is counted once, however many patterns amend it.
        Wish::Account(account) => of_fields(account),
        Wish::Binding(binding) => of_binding(binding),
        Wish::Secret(copy) => of_secret(copy),
    }
}

pub fn of_problem(problem: &Problem) -> usize {
    ELEMENT + problem.message.len() + problem.keeps.iter().map(of_kept).sum::<usize>()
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
    let secrets = account.image_pull_secrets.iter().map(|name| ELEMENT + name.len());
    let lists: usize = secrets.chain(account.roles.iter().map(of_role)).sum();
    lists + of_map(&account.labels) + of_map(&account.annotations) + account.reason.len() + 2
}

fn of_binding(binding: &Binding) -> usize {
    let subjects = binding.subjects.iter().map(|subject| match subject {
        Subject::User(name) | Subject::Group(name) => ELEMENT + name.len(),
        Subject::Account { name, .. } => 2 * ELEMENT + name.len(),
        _ => RECORD,
    });
    let maps = of_map(&binding.labels) + of_map(&binding.annotations);
    let texts = binding.name.len() + binding.reason.len() + of_role(&binding.role);
    RECORD + texts + maps + subjects.sum::<usize>()
}

fn of_secret(copy: &SecretCopy) -> usize {
    RECORD + copy.name.len() + copy.source.len() + copy.reason.len()
}

fn of_role(role: &Role) -> usize {
    let (Role::ClusterRole(name) | Role::Role(name)) = role;
    ELEMENT + name.len()
}

fn of_map(map: &StringMap) -> usize {
    map.iter().map(|(key, value)| ELEMENT + key.len() + value.len()).sum()
}
