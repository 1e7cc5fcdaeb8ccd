use crate::Account;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// What a namespace should have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The namespace is none of this policy's business, for the given reason.
    OutOfScope(String),
    /// The namespace is served.
    InScope {
        /// The wanted accounts, each name at most once.
        accounts: Vec<Account>,
        /// What could not be decided. While there is a problem, nothing is removed from the
        /// namespace.
        problems: Vec<String>,
    },
}

impl Decision {
    /// Leaves the namespace alone. With `prune: true`, it loses what sakeeper gave it.
    pub fn out_of_scope(reason: impl Into<String>) -> Self {
        Self::OutOfScope(reason.into())
    }

    /// Wants these accounts. Those with the same name are [merged](Account::merge) in order.
    ///
    /// ```
    /// # use sakeeper_guest::{Account, Decision};
    /// let decision = Decision::want([
    ///     Account::new("ci").pull_secret("a"),
    ///     Account::amend("ci").pull_secret("b"),
    /// ]);
    /// assert_eq!(decision.accounts(), [Account::new("ci").pull_secret("a").pull_secret("b")]);
    /// ```
    pub fn want(accounts: impl IntoIterator<Item = Account>) -> Self {
        let mut by_name: BTreeMap<String, Account> = BTreeMap::new();
        for account in accounts {
            match by_name.entry(account.name.clone()) {
                Entry::Occupied(mut earlier) => earlier.get_mut().merge(account),
                Entry::Vacant(slot) => drop(slot.insert(account)),
            }
        }
        Self::InScope { accounts: by_name.into_values().collect(), problems: Vec::new() }
    }

    /// Reports problems, which the namespace's tenants see as Events. An out-of-scope decision
    /// has none.
    pub fn with_problems(mut self, more: impl IntoIterator<Item = String>) -> Self {
        if let Self::InScope { problems, .. } = &mut self {
            problems.extend(more);
        }
        self
    }

    /// The wanted accounts; none when out of scope.
    pub fn accounts(&self) -> &[Account] {
        match self {
            Self::OutOfScope(_) => &[],
            Self::InScope { accounts, .. } => accounts,
        }
    }

    /// The reported problems; none when out of scope.
    pub fn problems(&self) -> &[String] {
        match self {
            Self::OutOfScope(_) => &[],
            Self::InScope { problems, .. } => problems,
        }
    }
}
