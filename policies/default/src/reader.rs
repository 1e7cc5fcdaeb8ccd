//! Reads the fields of an entry in one of several modes, so that each kind of entry lists its
//! fields once for all of them.
//!
//! For example, `ci-${namespace.labels['team']}` reads as `ci-web` when it is evaluated, and as
//! `ci-*` with a placeholder. When it is validated, the label `team` is added to the inputs.

use crate::error::{FieldError, FieldResult};
use crate::expression::{ObjectMeta, Part, Text, Validation, Variables};
use crate::items::{Item, Items};
use sakeeper_cel::{EvalError, EvalResult, Expression, Fuel, Type, Value};
use sakeeper_guest::v2::{Inputs, Kept};
use serde_json::Value as Json;
use std::cell::RefCell;
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct FieldReader<'r, 'a> {
    pub variables: Variables<'a>,
    pub mode: Mode<'r>,
    /// Known only when the settings are validated.
    item_type: Option<Type>,
}

#[derive(Clone, Copy)]
pub enum Mode<'r> {
    Evaluate(&'r Fuel),
    /// Evaluates, but goes on after an error: a text is then [`Kept::UNKNOWN`], a condition is
    /// false and a list is empty.
    BestEffort(&'r Fuel),
    /// Puts this in place of every `${…}`. With `*`, the result covers all that the entry could
    /// evaluate to.
    Placeholder(&'static str),
    /// Refuses what would fail in every namespace, and records what is read.
    Validate(&'r RefCell<Inputs>),
}

/// Checks a field's final text, such as a name or a label value.
pub type TextCheck = fn(&str) -> Result<(), String>;

impl<'r, 'a> FieldReader<'r, 'a> {
    pub fn new(namespace: ObjectMeta<'a>, mode: Mode<'r>) -> Self {
        Self { variables: Variables::new(namespace), mode, item_type: None }
    }

    pub fn with_mode(mut self, mode: Mode<'r>) -> Self {
        self.mode = mode;
        self
    }

    pub fn with_account(mut self, account: ObjectMeta<'a>) -> Self {
        self.variables.account = Some(account);
        self
    }

    /// With `None`, the item of an outer `forEach` stays.
    pub fn with_item(mut self, item: Option<Item<'a>>) -> Self {
        match item {
            Some(Item::Value(value)) => self.variables.item = Some(value),
            Some(Item::OfType(item_type)) => self.item_type = Some(item_type),
            None => {}
        }
        self
    }

    /// Reads a field that holds text.
    pub fn text(
        &self,
        field: impl Display,
        text: &'a Text,
        check: TextCheck,
    ) -> FieldResult<String> {
        let result = match self.mode {
            Mode::Evaluate(fuel) => self.evaluate_text(text, check, fuel),
            Mode::BestEffort(fuel) => {
                let result = self.evaluate_text(text, check, fuel);
                Ok(result.unwrap_or_else(|_| Kept::UNKNOWN.to_owned()))
            }
            Mode::Placeholder(placeholder) => {
                Ok(text.with_placeholder(self.variables.namespace.name, placeholder))
            }
            Mode::Validate(inputs) => self.validate_text(text, check, &mut inputs.borrow_mut()),
        };
        result.map_err(|error| FieldError::new(field, error))
    }

    /// Reads a field that is a single `${…}`, and so has the type of its expression.
    pub fn value(&self, field: &str, expression: &'a Expression) -> FieldResult<Json> {
        let result = match self.mode {
            Mode::Evaluate(fuel) | Mode::BestEffort(fuel) => self.evaluate_value(expression, fuel),
            Mode::Placeholder(placeholder) => Ok(placeholder.into()),
            Mode::Validate(inputs) => {
                let mut inputs = inputs.borrow_mut();
                let checked = self.validation(&mut inputs).check(expression, Type::require_json);
                checked.map(|()| Json::Null)
            }
        };
        result.map_err(|error| FieldError::new(field, error.at(expression.position())))
    }

    /// Reads a `when`. It is true if it is absent, and in the modes that evaluate nothing.
    pub fn when(&self, when: Option<&'a Expression>) -> FieldResult<bool> {
        let Some(when) = when else { return Ok(true) };
        self.condition(when).map_err(|error| FieldError::new("when", error.at(when.position())))
    }

    /// Reads a `forEach`, and yields each `item`. If it is absent, yields a single `None`, so that
    /// the caller's loop runs once.
    pub fn for_each(&self, for_each: Option<&'a Expression>) -> FieldResult<Items<'a>> {
        let items = match for_each {
            Some(list) => self
                .items(list)
                .map_err(|error| FieldError::new("forEach", error.at(list.position())))?,
            None => Items::Once(None),
        };
        Ok(items)
    }

    /// Runs a check that depends on no namespace. It runs only when the settings are validated.
    pub fn validate(
        &self,
        field: &str,
        check: impl FnOnce(&mut Inputs) -> Result<(), String>,
    ) -> FieldResult<()> {
        let Mode::Validate(inputs) = self.mode else { return Ok(()) };
        check(&mut inputs.borrow_mut()).map_err(|message| FieldError::new(field, message))
    }

    fn condition(&self, condition: &'a Expression) -> EvalResult<bool> {
        match self.mode {
            Mode::Evaluate(fuel) => self.evaluate_condition(condition, fuel),
            Mode::BestEffort(fuel) => Ok(self.evaluate_condition(condition, fuel).unwrap_or(false)),
            Mode::Placeholder(_) => Ok(true),
            Mode::Validate(inputs) => {
                self.validation(&mut inputs.borrow_mut()).check(condition, Type::require_bool)?;
                Ok(true)
            }
        }
    }

    /// The modes that evaluate nothing give one item, so that what uses `item` is read once.
    fn items(&self, list: &'a Expression) -> EvalResult<Items<'a>> {
        match self.mode {
            Mode::Evaluate(fuel) => self.evaluate_list(list, fuel).map(Items::Values),
            Mode::BestEffort(fuel) => {
                Ok(Items::Values(self.evaluate_list(list, fuel).unwrap_or(&[])))
            }
            Mode::Placeholder(_) => Ok(Items::Values(&[Value::Null])),
            Mode::Validate(inputs) => {
                let mut inputs = inputs.borrow_mut();
                let item_type = self.validation(&mut inputs).check(list, Type::require_elements)?;
                Ok(Items::Once(Some(Item::OfType(item_type))))
            }
        }
    }

    fn evaluate_text(&self, text: &'a Text, check: TextCheck, fuel: &Fuel) -> EvalResult<String> {
        let rendered = text.render(&self.variables, fuel)?;
        // A literal was checked when the settings were validated.
        if !text.is_literal() {
            check(&rendered).map_err(invalid_result)?;
        }
        Ok(rendered)
    }

    fn evaluate_value(&self, expression: &'a Expression, fuel: &Fuel) -> EvalResult<Json> {
        match expression.evaluate(&self.variables, fuel)? {
            // The API server reads either as absent, which can open a guardrail.
            Value::String("") | Value::Null => {
                Err(invalid_result(format!("${{{}}} is empty", expression.source())))
            }
            value => value.to_json(fuel),
        }
    }

    fn evaluate_condition(&self, condition: &'a Expression, fuel: &Fuel) -> EvalResult<bool> {
        condition.evaluate(&self.variables, fuel)?.to_bool()
    }

    fn evaluate_list(&self, list: &'a Expression, fuel: &Fuel) -> EvalResult<&'a [Value<'a>]> {
        list.evaluate(&self.variables, fuel)?.elements(fuel)
    }

    /// Checks each `${…}`, and then the text with an `x` in place of each.
    fn validate_text(
        &self,
        text: &Text,
        check: TextCheck,
        inputs: &mut Inputs,
    ) -> EvalResult<String> {
        let mut validation = self.validation(inputs);
        for part in &text.parts {
            match part {
                Part::Literal(_) => {}
                Part::Reference(reference) => validation.add_read(&reference.path())?,
                Part::Expression(expression) => validation.check(expression, Type::require_text)?,
            }
        }
        let example = text.with_placeholder("x", "x");
        check(&example).map_err(invalid_result)?;
        Ok(example)
    }

    fn validation<'i>(&self, inputs: &'i mut Inputs) -> Validation<'i> {
        Validation {
            has_account: self.variables.account.is_some(),
            item_type: self.item_type,
            inputs,
        }
    }
}

fn invalid_result(message: String) -> EvalError {
    EvalError { message, position: None, is_invalid_result: true }
}
