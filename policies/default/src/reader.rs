//! Reads the fields of an entry in one of several modes, so that each kind of entry lists its
//! fields once for all of them.
//!
//! For example, `ci-${namespace.labels['team']}` reads as `ci-web` when it is evaluated, and as
//! `ci-*` with a placeholder. When it is validated, the label `team` is added to the inputs.

use crate::error::{EvalError, EvalResult, FieldError, FieldResult};
use crate::expression::{
    Expression, ObjectMeta, Part, Text, Validation, Value, Variables, evaluate,
};
use crate::fuel::Fuel;
use sakeeper_guest::v2::{Inputs, Kept};
use std::cell::RefCell;
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct FieldReader<'r, 'a> {
    pub variables: Variables<'a>,
    pub mode: Mode<'r>,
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
        Self { variables: Variables::new(namespace), mode }
    }

    pub fn with_account(mut self, account: ObjectMeta<'a>) -> Self {
        self.variables.account = Some(account);
        self
    }

    /// With `None`, the item of an outer `forEach` stays.
    pub fn with_item(mut self, item: Option<Value<'a>>) -> Self {
        if item.is_some() {
            self.variables.item = item;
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

    /// Reads a `when`. It is true if it is absent, and in the modes that evaluate nothing.
    pub fn when(&self, when: Option<&'a Expression>) -> FieldResult<bool> {
        let Some(when) = when else { return Ok(true) };
        self.condition(when).map_err(|error| FieldError::new("when", error.at(when.root.position)))
    }

    /// Reads a `forEach`, and yields each `item`. If it is absent, yields a single `None`, so that
    /// the caller's loop runs once.
    pub fn for_each(
        &self,
        for_each: Option<&'a Expression>,
    ) -> FieldResult<impl Iterator<Item = Option<Value<'a>>> + use<'a>> {
        let has_items = for_each.is_some();
        let items = match for_each {
            Some(list) => self
                .items(list)
                .map_err(|error| FieldError::new("forEach", error.at(list.root.position)))?,
            None => &[Value::Null],
        };
        Ok(items.iter().map(move |&item| if has_items { Some(item) } else { None }))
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
                self.validation(&mut inputs.borrow_mut()).check_tree(&condition.root)?;
                Ok(true)
            }
        }
    }

    /// The modes that evaluate nothing give one null, so that what uses `item` is read once.
    fn items(&self, list: &'a Expression) -> EvalResult<&'a [Value<'a>]> {
        match self.mode {
            Mode::Evaluate(fuel) => self.evaluate_list(list, fuel),
            Mode::BestEffort(fuel) => Ok(self.evaluate_list(list, fuel).unwrap_or(&[])),
            Mode::Placeholder(_) => Ok(&[Value::Null]),
            Mode::Validate(inputs) => {
                self.validation(&mut inputs.borrow_mut()).check_tree(&list.root)?;
                Ok(&[Value::Null])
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

    fn evaluate_condition(&self, condition: &'a Expression, fuel: &Fuel) -> EvalResult<bool> {
        evaluate(&condition.root, &self.variables, fuel)?.to_bool()
    }

    fn evaluate_list(&self, list: &'a Expression, fuel: &Fuel) -> EvalResult<&'a [Value<'a>]> {
        evaluate(&list.root, &self.variables, fuel)?.elements(fuel)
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
                Part::Reference(op) => validation.check_op(op)?,
                Part::Expression(expression) => validation.check_tree(&expression.root)?,
            }
        }
        let example = text.with_placeholder("x", "x");
        check(&example).map_err(invalid_result)?;
        Ok(example)
    }

    fn validation<'i>(&self, inputs: &'i mut Inputs) -> Validation<'i> {
        Validation {
            has_account: self.variables.account.is_some(),
            has_item: self.variables.item.is_some(),
            inputs,
        }
    }
}

fn invalid_result(message: String) -> EvalError {
    EvalError { message, position: None, is_invalid_result: true }
}
