//! What a policy is shown.

use super::StringMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// An account that someone else created, as it would be without our changes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ExistingAccount")]
pub struct Existing {
    pub name: String,
    #[serde(default)]
    pub labels: StringMap,
    #[serde(default)]
    pub annotations: StringMap,
}

/// What a policy says that it reads. The default is everything.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub namespace_labels: Keys,
    pub namespace_annotations: Keys,
    pub accounts: AccountInput,
    pub account_labels: Keys,
    pub account_annotations: Keys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AccountInput {
    Unread,
    #[default]
    Together,
    Batched,
}

/// The label or annotation keys that a policy reads, sorted. With no list it reads them all.
#[derive(Clone, Debug, Default)]
pub struct Keys(Option<Vec<String>>);

impl Keys {
    pub fn new(mut keys: Option<Vec<String>>) -> Self {
        if let Some(keys) = &mut keys {
            keys.sort();
        }
        Self(keys)
    }

    /// Whether the policy reads this key.
    pub fn has(&self, key: &str) -> bool {
        self.0.is_none() || self.lists(key) || self.lists("*")
    }

    /// Whether the policy names this very key.
    pub fn lists(&self, key: &str) -> bool {
        let Some(keys) = &self.0 else { return false };
        keys.binary_search_by(|listed| listed.as_str().cmp(key)).is_ok()
    }

    /// The entries that the policy reads.
    pub fn pick(&self, from: &StringMap) -> Vec<(String, String)> {
        from.pairs().iter().filter(|(key, _)| self.has(key)).cloned().collect()
    }
}
