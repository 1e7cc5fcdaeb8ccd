use super::{Binding, ConfigMapCopy, Object, Problem, RuleResult, SecretCopy};
use crate::Account;
use crate::merge::{merge_by, merge_by_name};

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
    /// Each name at most once.
    pub config_maps: Vec<ConfigMapCopy>,
    /// Each kind and name at most once.
    pub objects: Vec<Object>,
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

    /// Wants these copies too. Of two with the same name, the later wins.
    pub fn with_config_maps(mut self, more: impl IntoIterator<Item = ConfigMapCopy>) -> Self {
        self.config_maps.extend(more);
        self.config_maps =
            merge_by_name(self.config_maps, |copy| &copy.name, |copy, later| *copy = later);
        self
    }

    /// Wants these objects too. Those of one kind and name are [merged](Object::merge) in order.
    pub fn with_objects(mut self, more: impl IntoIterator<Item = Object>) -> Self {
        self.objects.extend(more);
        let compare = |left: &Object, right: &Object| left.identity().cmp(&right.identity());
        self.objects = merge_by(self.objects, compare, Object::merge);
        self
    }

    /// Reports these problems too.
    pub fn with_problems(mut self, more: impl IntoIterator<Item = Problem>) -> Self {
        self.problems.extend(more);
        self
    }
}
