//! One rule's run in one namespace: whether an object triggers it, and what went wrong.
//!
//! A rule that fails keeps the harmless fields that it could have set, and only the access that it
//! could still compute. For example, if a tenant removes the label that a binding's group is made
//! from, the group loses its role, and the binding's other subjects keep theirs.

use crate::cel::Trigger;
use crate::filters::Filters;
use crate::generate::Rendered;
use crate::object::Object;
use crate::pattern::ANY;
use crate::rule::Rule;
use crate::variables::Variables;
use sakeeper_cel::Fuel;
use sakeeper_guest::v2::{Account, Kept, Problem};
use serde_json::Value;

/// Of one rule's failures, only so many are reported.
const MAX_PROBLEMS: usize = 5;

pub struct RuleRun<'a> {
    pub rule: &'a Rule,
    pub namespace: &'a Object,
    filters: &'a Filters,
    /// CEL's `namespaceObject`. It is null for a rule that has no CEL.
    namespace_json: Value,
    /// For the rule's CEL, on all of its triggers.
    fuel: Fuel,
    failures: Vec<Failure>,
    /// What could still be computed of the objects that the rule failed on.
    partial: Vec<Kept>,
}

#[derive(PartialEq)]
struct Failure {
    why: String,
    /// The account that it affects, or `*` if that could be any.
    account_name: String,
}

impl<'a> RuleRun<'a> {
    pub fn new(rule: &'a Rule, namespace: &'a Object, filters: &'a Filters, cel_fuel: u64) -> Self {
        let namespace_json = if rule.cel.is_empty() { Value::Null } else { namespace.to_json("") };
        Self {
            rule,
            namespace,
            filters,
            namespace_json,
            fuel: Fuel::new(cel_fuel),
            failures: Vec::new(),
            partial: Vec::new(),
        }
    }

    /// The rule's variables if this object triggers it, and otherwise why it does not.
    ///
    /// `account_name` is the account that a failure here affects, or `*`.
    pub fn try_trigger(
        &mut self,
        object: &Object,
        account_name: &str,
    ) -> Result<Variables, String> {
        if self.filters.hide(object, &self.namespace.name) {
            return Err("resourceFilters leave it out".to_owned());
        }
        if let Some(unmet) = self.rule.trigger().unmet(object, self.namespace) {
            return Err(unmet);
        }
        self.try_preconditions(object, &self.namespace.name, account_name)
    }

    /// The rule's variables for a trigger in `namespace` if the rule's preconditions hold, and
    /// otherwise why they do not. A precondition that cannot be evaluated is a failure too.
    pub fn try_preconditions(
        &mut self,
        trigger: &Object,
        namespace: &str,
        account_name: &str,
    ) -> Result<Variables, String> {
        let mut variables = Variables::for_trigger(trigger, namespace);
        self.rule.context.add_to(&mut variables);
        let mut unmet = self.rule.preconditions.unmet(&variables);
        if unmet == Ok(None) && !self.rule.cel.conditions.is_empty() {
            let trigger = Trigger::new(trigger, &self.namespace_json);
            unmet = self.fuel.with_half(|| self.rule.cel.unmet(&trigger, &self.fuel));
        }
        match unmet {
            Ok(None) => Ok(variables),
            Ok(Some(unmet)) => Err(unmet),
            Err(why) => {
                self.record_failure(why.clone(), account_name);
                Err(why)
            }
        }
    }

    pub fn generate_by_cel(&self, objects_left: &mut usize) -> Rendered {
        let trigger = Trigger::new(self.namespace, &self.namespace_json);
        self.rule.cel.generate(&trigger, &self.namespace.name, &self.fuel, objects_left)
    }

    pub fn mutate_by_cel(&self, account: &Object) -> Result<Account, String> {
        self.fuel.with_half(|| self.rule.cel.mutate(account, &self.namespace_json, &self.fuel))
    }

    /// Records a failure that could affect any account.
    pub fn fail(&mut self, why: String) {
        self.record_failure(why, ANY);
    }

    pub fn fail_for_account(&mut self, account_name: &str, why: &str) {
        self.record_failure(format!("for ServiceAccount {account_name}: {why}"), account_name);
    }

    fn record_failure(&mut self, why: String, account_name: &str) {
        self.failures.push(Failure { why, account_name: account_name.to_owned() });
    }

    /// Keeps what could still be computed of an object that the rule failed on.
    pub fn keep_partial(&mut self, partial: impl IntoIterator<Item = Kept>) {
        self.partial.extend(partial);
    }

    /// The first problem carries all that the rule keeps.
    pub fn into_problems(mut self) -> Vec<Problem> {
        self.failures.dedup();
        let mut problems = Vec::new();
        for failure in self.failures.iter().take(MAX_PROBLEMS) {
            problems.push(Problem::new(format!("rule {} failed: {}", self.rule.name, failure.why)));
        }
        if let Some(first) = problems.first_mut() {
            let patterns = self.patterns().unwrap_or_else(|_| anything());
            first.keeps.extend(patterns.into_iter().filter_map(Kept::harmless));
            first.keeps.extend(self.partial);
        }
        problems
    }

    /// All that the rule could have wanted where it failed, as [patterns](crate::pattern).
    fn patterns(&self) -> Result<Vec<Kept>, String> {
        let namespace = &self.namespace.name;
        if self.rule.generates() {
            return self.rule.generated_patterns(namespace);
        }
        let mut patterns = Vec::new();
        for failure in &self.failures {
            let pattern = self.rule.mutated_pattern(namespace, &failure.account_name)?;
            patterns.push(Kept::from(pattern));
        }
        Ok(patterns)
    }
}

/// Every harmless field of every account, and every object.
fn anything() -> Vec<Kept> {
    let account = Account::new(ANY).label(ANY, ANY).pull_secret(ANY).automount_token(true);
    vec![Kept::from(account), Kept::Object(sakeeper_guest::v2::Object::new(ANY, ANY, ANY))]
}
