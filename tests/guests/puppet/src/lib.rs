//! Returns the accounts in its settings unchecked. In a namespace whose `trick` label is listed
//! in `tricks`, it does that trick first.

use sakeeper_guest::v2::*;
use sakeeper_guest::{StringMap, log};
use serde::Deserialize;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    accounts: Vec<Wish>,
    tricks: Vec<String>,
    /// Logged, and reported as a problem that keeps everything.
    say: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wish {
    name: String,
    labels: StringMap,
    annotations: StringMap,
    secrets: Vec<String>,
    roles: Vec<Role>,
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

impl Policy for Settings {
    fn evaluate(&self, request: &Request) -> Decision {
        let namespace = &request.namespace;
        let mut accounts: Vec<Account> = self.accounts.iter().map(account).collect();
        let size: usize = namespace.label("size").map_or(0, |size| size.parse().unwrap());
        match namespace.label("trick").filter(|trick| self.tricks.iter().any(|t| t == trick)) {
            Some("panic") => panic!("no luck in {}", namespace.name),
            Some("loop") => while black_box(true) {},
            Some("recurse") => log::debug(recurse(0).to_string()),
            Some("many") => accounts.extend((0..size).map(|n| Account::new(format!("a{n}")))),
            Some("count") => {
                let earlier = CALLS.fetch_add(1, Ordering::Relaxed);
                accounts.push(Account::new(format!("after-{earlier}-calls")));
            }
            _ => {}
        }
        self.say.iter().for_each(log::info);
        // `Decision::want` would merge repeats, which the host has to meet.
        let mut decision = Decision::default();
        decision.accounts = accounts;
        decision
            .with_problems(self.say.iter().map(|text| Problem::new(text).keeping(Kept::Everything)))
    }
}

export_policy!(Settings);

fn account(wish: &Wish) -> Account {
    let mut account = Account::new(&wish.name);
    account.labels = wish.labels.clone();
    account.annotations = wish.annotations.clone();
    account.image_pull_secrets = wish.secrets.clone();
    account.roles = wish.roles.clone();
    account
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}
