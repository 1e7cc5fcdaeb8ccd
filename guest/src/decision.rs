use crate::Account;

/// What a [`Policy`](crate::Policy) of accounts alone wants. See also [`v2::Decision`](crate::v2::Decision).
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
        Self::InScope { accounts: Account::merge_all(accounts), problems: Vec::new() }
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

/// Sorts by name, and folds each item into the first of its name.
pub(crate) fn merge_by_name<T>(
    items: impl IntoIterator<Item = T>,
    name: fn(&T) -> &String,
    merge: fn(&mut T, T),
) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by(|a, b| name(a).cmp(name(b)));
    let mut merged: Vec<T> = Vec::with_capacity(items.len());
    for item in items {
        match merged.last_mut().filter(|last| name(last) == name(&item)) {
            Some(last) => merge(last, item),
            None => merged.push(item),
        }
    }
    merged
}
