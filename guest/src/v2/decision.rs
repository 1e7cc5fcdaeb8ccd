use super::{Binding, Problem, RuleResult, SecretCopy};
use crate::Account;
use crate::merge::merge_by_name;

/// What a namespace should have. The default is in scope, and wants nothing.
///
/// ```
/// # use sakeeper_guest::v2::*;
/// let decision = Decision::want([Account::new("ci").pull_secret("registry")])
///     .with_secrets([SecretCopy::of("infra/registry")])
///     .with_bindings([Binding::to_cluster_role("deploy", "edit").account("ci")]);
/// assert_eq!(decision.bindings[0].name, "deploy");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// Why the namespace is outside the policy's scope. If it is set, the rest is ignored.
    pub out_of_scope: Option<String>,
    /// Each name at most once.
    pub accounts: Vec<Account>,
    /// Each name at most once.
    pub bindings: Vec<Binding>,
    /// Each name at most once.
    pub secrets: Vec<SecretCopy>,
    /// What could not be decided.
    pub problems: Vec<Problem>,
    /// Passed on only if the request asks to explain.
    pub rules: Vec<RuleResult>,
}

impl Decision {
    /// Wants nothing in the namespace, so it loses what the policy gave it.
    pub fn out_of_scope(reason: impl Into<String>) -> Self {
        Self { out_of_scope: Some(reason.into()), ..Self::default() }
    }

    /// Wants these accounts. Those with the same name are [merged](Account::merge) in order.
    pub fn want(accounts: impl IntoIterator<Item = Account>) -> Self {
        Self { accounts: Account::merge_all(accounts), ..Self::default() }
    }

    /// Wants these bindings too. Those with the same name are [merged](Binding::merge) in order.
    pub fn with_bindings(mut self, more: impl IntoIterator<Item = Binding>) -> Self {
        self.bindings.extend(more);
        self.bindings = merge_by_name(self.bindings, |binding| &binding.name, Binding::merge);
        self
    }

    /// Wants these copies too. Of two with the same name, the later wins.
    pub fn with_secrets(mut self, more: impl IntoIterator<Item = SecretCopy>) -> Self {
        self.secrets.extend(more);
        self.secrets = merge_by_name(self.secrets, |copy| &copy.name, |copy, later| *copy = later);
        self
    }

    /// Reports these problems too.
    pub fn with_problems(mut self, more: impl IntoIterator<Item = Problem>) -> Self {
        self.problems.extend(more);
        self
    }
}
