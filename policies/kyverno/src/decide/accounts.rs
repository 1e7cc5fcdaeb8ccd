//! The namespace's ServiceAccounts, as the next rule sees them.

use crate::kind::Kind;
use crate::object::Object;
use sakeeper_guest::v2::{Account, Glob, Kept, Problem, Request};
use std::collections::BTreeMap;

pub struct Accounts<'a> {
    request: &'a Request,
    by_name: BTreeMap<String, Object>,
    /// What the `mutate` rules have wanted so far, in order.
    amendments: Vec<Account>,
}

impl<'a> Accounts<'a> {
    pub fn new(request: &'a Request) -> Self {
        let by_name = request
            .existing
            .iter()
            .map(|account| (account.name.clone(), Object::from_account(account.clone())))
            .collect();
        Self { request, by_name, amendments: Vec::new() }
    }

    /// Whether the accounts come in batches, so that this call may see only some of them.
    pub fn is_batch(&self) -> bool {
        self.request.batch.is_some()
    }

    pub fn all(&self) -> Vec<Object> {
        self.by_name.values().cloned().collect()
    }

    pub fn matching(&self, names: &Glob) -> Vec<Object> {
        if names.is_literal() {
            return match self.by_name.get(names.as_str()) {
                Some(account) => vec![account.clone()],
                None => Vec::new(),
            };
        }
        self.by_name.values().filter(|account| names.matches(&account.name)).cloned().collect()
    }

    /// An account that belongs to another batch is left to that one.
    pub fn add_generated(&mut self, generated: &Account) {
        let name = &generated.name;
        if !self.request.covers(name) {
            return;
        }
        let entry = self.by_name.entry(name.clone());
        let account = entry.or_insert_with(|| Object::named(Kind::ServiceAccount, name));
        account.apply(generated);
    }

    /// Adds the accounts that could not be generated, where their names are known, so that the
    /// `mutate` rules see them. Returns the names that it added.
    pub fn add_failed(&mut self, problems: &[Problem]) -> Vec<String> {
        let mut added = Vec::new();
        for kept in problems.iter().flat_map(|problem| &problem.keeps) {
            let (Kept::Fields(account) | Kept::Values(account)) = kept else { continue };
            let name = &account.name;
            let is_known = !name.contains(Glob::WILDCARDS);
            if is_known && !self.by_name.contains_key(name) && self.request.covers(name) {
                self.by_name.insert(name.clone(), Object::named(Kind::ServiceAccount, name));
                added.push(name.clone());
            }
        }
        added
    }

    pub fn amend(&mut self, amendment: Account) {
        if let Some(account) = self.by_name.get_mut(&amendment.name) {
            account.apply(&amendment);
        }
        self.amendments.push(amendment);
    }

    pub fn into_amendments(self) -> Vec<Account> {
        self.amendments
    }
}
