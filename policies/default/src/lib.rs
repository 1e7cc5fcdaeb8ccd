//! The built-in policy: a scope, `default`, and rules that name accounts.

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, reason = "an allocator cannot do without")]
mod arena;
mod entry;

use entry::{Entry, Target};
use sakeeper_guest::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The settings of sakeeper's built-in policy.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Whether every namespace in scope gets `default`.
    #[serde(default = "yes")]
    ensure_default: bool,
    /// Which namespaces to serve. Absent: all.
    #[serde(default)]
    scope: Scope,
    /// Applied in order: lists are joined and the later scalar wins.
    #[serde(default)]
    rules: Vec<Rule>,
}

fn yes() -> bool {
    true
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Rule {
    /// Shown as the reason for the rule's accounts.
    #[serde(default)]
    name: Option<String>,
    /// Which namespaces in scope the rule applies to. Absent: all.
    #[serde(default, rename = "match")]
    filter: Filter,
    accounts: Vec<Entry>,
}

impl Policy for Settings {
    fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Decision {
        if let Err(reason) = self.scope.check(namespace) {
            return Decision::out_of_scope(reason);
        }
        let mut problems = BTreeSet::new();
        let mut skip = |rule: &str, entry: &Entry, why: String| {
            problems.insert(format!("{rule} skipped account {}: {why}", entry.name));
        };

        // Patterns also amend what later rules create, so they wait until all names are known.
        let mut wishes = Vec::new();
        if self.ensure_default {
            wishes.push(Wish::Named(Account::new("default").because("ensureDefault")));
        }
        for (rule, entry) in self.entries_for(namespace) {
            let wish = entry.target(namespace).and_then(|target| match target {
                Target::Pattern(glob) => Ok(Wish::Pattern(glob, entry, rule.clone())),
                Target::Name(name) => {
                    entry.fill(Account::new(name).because(&rule), namespace).map(Wish::Named)
                }
            });
            match wish {
                Ok(wish) => wishes.push(wish),
                Err(why) => skip(&rule, entry, why),
            }
        }

        let created: Vec<String> = wishes.iter().filter_map(Wish::name).collect();
        let names: BTreeSet<&String> =
            created.iter().chain(existing.iter().map(|account| &account.name)).collect();
        let mut accounts = Vec::new();
        for wish in wishes {
            match wish {
                Wish::Named(account) => accounts.push(account),
                Wish::Pattern(glob, entry, rule) => {
                    let reason = format!("{rule} (pattern {glob})");
                    for &name in names.iter().filter(|name| glob.matches(name)) {
                        match entry.fill(Account::amend(name).because(&reason), namespace) {
                            Ok(account) => accounts.push(account),
                            Err(why) => skip(&rule, entry, why),
                        }
                    }
                }
            }
        }
        Decision::want(accounts).with_problems(problems)
    }

    fn validate(&self) -> Result<(), String> {
        for (r, rule) in self.rules.iter().enumerate() {
            for (a, entry) in rule.accounts.iter().enumerate() {
                entry
                    .validate()
                    .map_err(|why| format!("settings.rules[{r}].accounts[{a}].{why}"))?;
            }
        }
        Ok(())
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(self.scope.selectors())
    }

    fn prepare(&self, _json: String) -> Result<Vec<u8>, String> {
        postcard::to_allocvec(self).map_err(|error| error.to_string())
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        postcard::from_bytes(prepared).map_err(|error| error.to_string())
    }
}

export_policy!(Settings);

impl Settings {
    /// The account entries of the rules that match, each with what to call its rule.
    fn entries_for(&self, namespace: &Namespace) -> impl Iterator<Item = (String, &Entry)> {
        let matching = self.rules.iter().enumerate().filter(|(_, r)| r.filter.matches(namespace));
        matching.flat_map(|(index, rule)| {
            let title = match &rule.name {
                Some(name) => ["rule ", name].concat(),
                None => format!("rules[{index}]"),
            };
            rule.accounts.iter().map(move |entry| (title.clone(), entry))
        })
    }
}

enum Wish<'a> {
    Named(Account),
    Pattern(Glob, &'a Entry, String),
}

impl Wish<'_> {
    fn name(&self) -> Option<String> {
        match self {
            Self::Named(account) => Some(account.name.clone()),
            Self::Pattern(..) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_matches_the_settings() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/schemas/settings.json");
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        let schema = generator.into_root_schema_for::<super::Settings>();
        let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == schema, "run `make generate`");
    }
}
