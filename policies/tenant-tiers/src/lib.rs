//! Lets tenants list the accounts they want in an annotation, up to what their tier allows.
//!
//! The tier label decides how many they get, so tenants must not be able to set it.

use sakeeper_guest::names;
use sakeeper_guest::v2::*;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

const TIER: &str = "tenants.example.com/tier";
const ACCOUNTS: &str = "tenants.example.com/accounts";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    tiers: BTreeMap<String, Tier>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Tier {
    /// How many accounts a namespace may have beside `default`.
    max_accounts: usize,
    #[serde(default)]
    image_pull_secrets: Vec<String>,
}

impl Tier {
    fn account(&self, name: &str, tier_name: &str) -> Account {
        let mut account = Account::new(name).because(format!("tier {tier_name}"));
        for secret in &self.image_pull_secrets {
            account = account.pull_secret(secret);
        }
        account
    }
}

impl Policy for Settings {
    fn evaluate(&self, Request { namespace, .. }: &Request) -> Decision {
        let Some(tier_name) = namespace.label(TIER) else {
            return Decision::out_of_scope(format!("it has no {TIER} label"));
        };
        let Some(tier) = self.tiers.get(tier_name) else {
            // A mistyped tier should not stop running pods from pulling their images.
            let problem = Problem::new(format!("there is no tier {tier_name:?}"))
                .keeping(Account::amend("*").pull_secret("*"));
            return Decision::want([Account::new("default")]).with_problems([problem]);
        };

        let mut accounts = vec![tier.account("default", tier_name)];
        let mut problems = Vec::new();
        let mut left_out = 0;
        // Everyone has `default` already, and an empty entry asks for nothing.
        let mut seen = BTreeSet::from(["default", ""]);
        let requested = namespace.annotation(ACCOUNTS).unwrap_or_default();
        for name in requested.split([',', '\n']).map(str::trim) {
            let is_new = seen.insert(name);
            if !is_new {
                continue;
            }
            match names::check_object_name(name) {
                Err(why) => problems.push(Problem::new(why)),
                Ok(()) if accounts.len() > tier.max_accounts => left_out += 1,
                Ok(()) => accounts.push(tier.account(name, tier_name)),
            }
        }
        if left_out > 0 {
            let limit = tier.max_accounts;
            problems.push(Problem::new(format!(
                "tier {tier_name} allows {limit} accounts; {left_out} more were left out"
            )));
        }
        Decision::want(accounts).with_problems(problems)
    }

    fn inputs(&self) -> Inputs {
        Inputs::namespace_only()
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        let has_tier_label = TIER.parse().ok()?;
        Some(vec![has_tier_label])
    }
}

export_policy!(Settings);
