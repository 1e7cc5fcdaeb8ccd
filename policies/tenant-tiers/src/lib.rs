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
    /// Beside `default`.
    max_accounts: usize,
    #[serde(default)]
    image_pull_secrets: Vec<String>,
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
        let mut granted = vec!["default"];
        let mut seen = BTreeSet::from(["default", ""]);
        let (mut problems, mut excess) = (Vec::new(), 0);
        let asked = namespace.annotation(ACCOUNTS).unwrap_or_default().split([',', '\n']);
        for name in asked.map(str::trim).filter(|name| seen.insert(name)) {
            match names::check_object_name(name) {
                Err(why) => problems.push(why),
                Ok(()) if granted.len() > tier.max_accounts => excess += 1,
                Ok(()) => granted.push(name),
            }
        }
        if excess > 0 {
            let most = tier.max_accounts;
            problems.push(format!(
                "tier {tier_name} allows {most} accounts; {excess} more were left out"
            ));
        }
        let accounts = granted.into_iter().map(|name| {
            let account = Account::new(name).because(format!("tier {tier_name}"));
            tier.image_pull_secrets.iter().fold(account, Account::pull_secret)
        });
        Decision::want(accounts).with_problems(problems.into_iter().map(Problem::new))
    }

    fn inputs(&self) -> Inputs {
        Inputs::namespace_only()
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(vec![TIER.parse().ok()?])
    }
}

export_policy!(Settings);
