//! A policy's answer for one namespace.

use super::{ManifestKey, Protected, WantedAccount, WantedBinding, WantedCopy, WantedManifest};
use jiff::Timestamp;

/// A policy's answer for one namespace. Once it is authorized, each list is sorted by name and
/// has each name once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// Why the namespace is none of the policy's business. The rest is then empty.
    pub out_of_scope: Option<String>,
    pub accounts: Vec<WantedAccount>,
    pub bindings: Vec<WantedBinding>,
    /// The bindings whose time is over. The policy still lists them, but they are not wanted.
    pub expired: Vec<WantedBinding>,
    pub secrets: Vec<WantedCopy>,
    pub config_maps: Vec<WantedCopy>,
    /// These are sorted by their keys.
    pub objects: Vec<WantedManifest>,
    pub problems: Vec<String>,
    /// What the operator keeps out of this namespace. That is no fault of the policy's.
    pub skipped: Vec<String>,
    pub protected: Protected,
    /// Filled in only if the policy was asked to explain.
    pub rules: Vec<RuleResult>,
}

/// How one of a policy's rules came out, in its own words.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct RuleResult {
    pub name: String,
    pub applies: bool,
    /// The condition that failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// It may apply nowhere.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl Wanted {
    pub fn out_of_scope(reason: String) -> Self {
        Self { out_of_scope: Some(reason), ..Self::default() }
    }

    pub fn in_scope(&self) -> bool {
        self.out_of_scope.is_none()
    }

    /// The times at which it stops wanting or keeping a binding.
    pub fn expiries(&self) -> impl Iterator<Item = Timestamp> {
        let of_wanted = self.bindings.iter().filter_map(|binding| binding.expires_at);
        of_wanted.chain(self.protected.bindings.iter().filter_map(|kept| kept.expires_at))
    }

    /// A copy that neither wants nor keeps a binding that has expired. `None` if none has.
    pub fn without_expired(&self, now: Timestamp) -> Option<Self> {
        if self.expiries().all(|time| time > now) {
            return None;
        }
        let is_over = |expiry: Option<Timestamp>| expiry.is_some_and(|time| time <= now);
        let mut current = self.clone();
        let expired = current.bindings.extract_if(.., |binding| is_over(binding.expires_at));
        current.expired = expired.collect();
        current.protected.bindings.retain(|kept| !is_over(kept.expires_at));
        Some(current)
    }

    /// For comparing what two decisions do.
    pub fn without_reasons(&self) -> Self {
        let mut bare = self.clone();
        if let Some(reason) = &mut bare.out_of_scope {
            reason.clear();
        }
        for account in &mut bare.accounts {
            account.reason.clear();
        }
        for binding in &mut bare.bindings {
            binding.reason.clear();
        }
        for copy in bare.secrets.iter_mut().chain(&mut bare.config_maps) {
            copy.reason.clear();
        }
        for object in &mut bare.objects {
            object.reason.clear();
        }
        bare
    }

    pub fn account(&self, name: &str) -> Option<&WantedAccount> {
        WantedAccount::find(&self.accounts, name)
    }

    pub fn object(&self, key: ManifestKey) -> Option<&WantedManifest> {
        let index = self.objects.binary_search_by(|object| object.key().cmp(&key)).ok()?;
        self.objects.get(index)
    }

    /// Whether it wants an object with this key, which for a ConfigMap may be a copy.
    pub fn wants(&self, key: ManifestKey) -> bool {
        self.object(key).is_some()
            || self.config_maps.iter().any(|copy| ManifestKey::of_config_map(&copy.name) == key)
    }
}
