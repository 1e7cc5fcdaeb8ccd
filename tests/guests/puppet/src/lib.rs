//! Returns the accounts and objects in its settings unchecked. In a namespace whose `trick` label
//! is listed in `tricks`, it does that trick first.

use sakeeper_guest::serde_json::{Map, Value};
use sakeeper_guest::v2::*;
use sakeeper_guest::{StringMap, log};
use serde::Deserialize;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    accounts: Vec<Wish>,
    objects: Vec<RawObject>,
    tricks: Vec<String>,
    /// Logged, and reported as a problem that keeps everything.
    say: Option<String>,
}

/// An account to return.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wish {
    name: String,
    labels: StringMap,
    annotations: StringMap,
    secrets: Vec<String>,
    roles: Vec<Role>,
}

impl Wish {
    fn to_account(&self) -> Account {
        let mut account = Account::new(&self.name);
        account.labels = self.labels.clone();
        account.annotations = self.annotations.clone();
        account.image_pull_secrets = self.secrets.clone();
        account.roles = self.roles.clone();
        account
    }
}

/// A `wanted-object` to return.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct RawObject {
    api_version: String,
    kind: String,
    name: String,
    fields: Map<String, Value>,
    /// Fields whose text is sent as it is, so it need not be JSON.
    raw_fields: StringMap,
}

impl RawObject {
    fn to_object(&self) -> Object {
        let mut object = Object::new(&self.api_version, &self.kind, &self.name);
        object.fields = self.raw_fields.clone();
        for (name, value) in &self.fields {
            object = object.field(name, value.clone());
        }
        object
    }
}

/// Shows whether anything is left in memory from one call to the next.
static CALLS: AtomicUsize = AtomicUsize::new(0);

impl Policy for Settings {
    fn evaluate(&self, request: &Request) -> Decision {
        let namespace = &request.namespace;
        let mut accounts: Vec<Account> = self.accounts.iter().map(Wish::to_account).collect();
        let size: usize = match namespace.label("size") {
            Some(size) => size.parse().unwrap(),
            None => 0,
        };
        if let Some(trick) = namespace.label("trick")
            && self.tricks.iter().any(|listed| listed == trick)
        {
            match trick {
                "panic" => panic!("no luck in {}", namespace.name),
                "loop" => while black_box(true) {},
                "recurse" => log::debug(recurse(0).to_string()),
                "many" => accounts.extend((0..size).map(|index| Account::new(format!("a{index}")))),
                "count" => {
                    let earlier = CALLS.fetch_add(1, Ordering::Relaxed);
                    accounts.push(Account::new(format!("after-{earlier}-calls")));
                }
                _ => {}
            }
        }
        // `Decision::want` would merge repeated names, and tests need the host to see them.
        let mut decision = Decision::default();
        decision.accounts = accounts;
        decision.objects = self.objects.iter().map(RawObject::to_object).collect();
        if let Some(message) = &self.say {
            log::info(message);
            decision.problems.push(Problem::new(message).keeping(Kept::Everything));
        }
        decision
    }
}

export_policy!(Settings);

/// Overflows the stack. `black_box` keeps the compiler from making a loop of it.
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}
