//! A rule's CEL, in the form that is stored with the settings and needs no parsing.

use super::declarations::Declarations;
use super::generation::Generation;
use super::library;
use super::mutation::Mutation;
use super::scope::{Scope, Trigger};
use crate::conditions::NOT_FOR_CREATE;
use crate::reads::Reads;
use sakeeper_cel::{EvalError, Expression, Fuel, Value};
use sakeeper_guest::v2::AccountInput;
use serde::{Deserialize, Serialize};

/// For trying a condition when the settings load.
const TRIAL_FUEL: u64 = 1_000_000;

/// A ClusterPolicy's rule has only conditions, if anything.
#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    pub variables: Vec<Variable>,
    pub conditions: Vec<Field>,
    pub generations: Vec<Generation>,
    pub mutations: Vec<Mutation>,
}

/// A variable or a condition, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedExpression {
    pub name: String,
    expression: String,
}

/// An expression, and what messages call it.
#[derive(Serialize, Deserialize)]
pub struct Field {
    pub title: String,
    pub expression: Expression,
}

#[derive(Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub definition: Field,
}

impl NamedExpression {
    /// `noun` says what it is, such as `matchCondition`.
    pub fn parse(&self, noun: &str) -> Field {
        Field::parse(format!("{noun} {}", self.name), &self.expression)
    }
}

impl Field {
    pub fn parse(title: String, source: &str) -> Self {
        Self { title, expression: Expression::parse(source) }
    }

    pub fn describe(&self, error: EvalError) -> String {
        let position = error.position.unwrap_or(self.expression.position());
        format!("{}: {} ({position})", self.title, error.message)
    }
}

impl Program {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.generations.is_empty() && self.mutations.is_empty()
    }

    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let mut declarations = Declarations::new(reads.trigger_kind);
        for variable in &self.variables {
            declarations.add_variable(variable, reads)?;
        }
        for condition in &self.conditions {
            declarations.check_condition(condition, reads)?;
            self.check_holds_on_create(condition)?;
        }
        for field in self.generations.iter().flat_map(Generation::fields) {
            declarations.check(field, &library::GENERATOR, reads)?;
        }
        for mutation in &self.mutations {
            declarations.check(&mutation.field, &[], reads)?;
            reads.add_accounts(AccountInput::Batched);
            reads.inputs.account_fields = true;
        }
        Ok(())
    }

    /// Refuses a condition that is meant for updates. `oldObject` is null on CREATE, so one that
    /// reads it must be true there whatever the object is, as `oldObject == null || …` is.
    fn check_holds_on_create(&self, condition: &Field) -> Result<(), String> {
        let fuel = Fuel::new(TRIAL_FUEL);
        let scope = Scope::without_trigger(&self.variables, &fuel);
        let result = condition.expression.evaluate(&scope, &fuel).and_then(Value::to_bool);
        let reads_old_object = condition.expression.reads_variable("oldObject");
        let is_for_updates = match result {
            Ok(true) => false,
            Ok(false) => reads_old_object || condition.expression.reads_variable("request"),
            Err(_) => reads_old_object,
        };
        if is_for_updates {
            return Err(format!("{} {NOT_FOR_CREATE}", condition.title));
        }
        Ok(())
    }

    /// Why the conditions do not hold. `None`: they do. As with Kubernetes' `matchConditions`, one
    /// that is false hides the failure of another.
    pub fn unmet(&self, trigger: &Trigger, fuel: &Fuel) -> Result<Option<String>, String> {
        let scope = Scope::new(&self.variables, trigger, fuel);
        let mut result = Ok(None);
        for condition in &self.conditions {
            match condition.expression.evaluate(&scope, fuel).and_then(Value::to_bool) {
                Ok(false) => return Ok(Some(format!("{} is false", condition.title))),
                Err(error) if result.is_ok() => result = Err(condition.describe(error)),
                _ => {}
            }
        }
        result
    }
}
