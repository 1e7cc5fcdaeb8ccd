use super::{Protected, Role, StringMap, Subject};

/// A policy's answer for one namespace. Once it is authorized, each list is sorted by name and
/// has each name once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// Why the namespace is none of the policy's business. The rest is then empty.
    pub out_of_scope: Option<String>,
    pub accounts: Vec<WantedAccount>,
    pub bindings: Vec<WantedBinding>,
    pub secrets: Vec<WantedSecret>,
    pub problems: Vec<String>,
    pub protected: Protected,
    /// Only if the policy was asked to explain.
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
}

impl Wanted {
    pub fn out_of_scope(reason: String) -> Self {
        Self { out_of_scope: Some(reason), ..Self::default() }
    }

    pub fn in_scope(&self) -> bool {
        self.out_of_scope.is_none()
    }

    /// For comparing what two decisions do.
    pub fn without_reasons(&self) -> Self {
        let mut bare = Self {
            out_of_scope: self.out_of_scope.as_ref().map(|_| String::new()),
            ..self.clone()
        };
        bare.accounts.iter_mut().for_each(|it| it.reason.clear());
        bare.bindings.iter_mut().for_each(|it| it.reason.clear());
        bare.secrets.iter_mut().for_each(|it| it.reason.clear());
        bare
    }

    pub fn account(&self, name: &str) -> Option<&WantedAccount> {
        WantedAccount::find(&self.accounts, name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct WantedAccount {
    pub name: String,
    /// False: amend it only if it is there.
    pub create: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
    pub roles: Vec<Role>,
    pub reason: String,
}

impl WantedAccount {
    pub fn find<'a>(sorted: &'a [Self], name: &str) -> Option<&'a Self> {
        sorted.get(sorted.binary_search_by(|account| account.name.as_str().cmp(name)).ok()?)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct WantedBinding {
    pub name: String,
    pub role: Role,
    pub subjects: Vec<Subject>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub reason: String,
}

impl WantedBinding {
    pub fn means_the_same(&self, other: &Self) -> bool {
        let has_all = |a: &Self, b: &Self| {
            a.subjects == b.subjects || a.subjects.iter().all(|it| b.subjects.contains(it))
        };
        (&self.name, &self.role, &self.labels, &self.annotations)
            == (&other.name, &other.role, &other.labels, &other.annotations)
            && has_all(self, other)
            && has_all(other, self)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct WantedSecret {
    pub name: String,
    /// `NAMESPACE/NAME`.
    pub source: String,
    pub reason: String,
}

/// Keeps the first of equal items.
pub(crate) fn distinct<T: Clone + Eq + std::hash::Hash>(items: &mut Vec<T>) {
    if items.len() > 1 {
        let mut seen = std::collections::HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
    }
}
