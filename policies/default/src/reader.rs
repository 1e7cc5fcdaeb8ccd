//! Reads an entry's fields. The same code then evaluates an entry, sketches it and checks it.

use crate::expression::{Expression, Failure, Node, Object, Outcome, Part, Text, Value, Variables};
use crate::fuel::Fuel;
use sakeeper_guest::v2::{Inputs, Kept};
use std::cell::RefCell;
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct Reader<'r, 'a> {
    pub variables: Variables<'a>,
    pub mode: Mode<'r>,
}

#[derive(Clone, Copy)]
pub enum Mode<'r> {
    Evaluate(&'r Fuel),
    /// The same, but goes on past a failure: a text is then [`Kept::UNKNOWN`], a condition false and a list empty.
    Salvage(&'r Fuel),
    /// Puts this in place of every `${…}`. With `*` that gives all that the entry could come to.
    Sketch(&'static str),
    /// Refuses what would fail in every namespace, and notes what is read.
    Check(&'r RefCell<Inputs>),
}

/// A failure, and the field in which it happened.
pub struct Fault {
    pub field: String,
    pub failure: Failure,
}

pub type Reading<T> = Result<T, Fault>;
pub type Check = fn(&str) -> Result<(), String>;

impl Fault {
    pub fn new(field: impl Display, failure: impl Into<Failure>) -> Self {
        Self { field: field.to_string(), failure: failure.into() }
    }

    /// For a problem.
    pub fn describe(self) -> String {
        let Self { field, failure: Failure { why, at, .. } } = self;
        match at {
            Some(at) => format!("{why} (in {field}, {at})"),
            None => why,
        }
    }
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(namespace: Object<'a>, mode: Mode<'r>) -> Self {
        Self { variables: Variables { namespace, account: None, item: None }, mode }
    }

    pub fn with_account(mut self, account: Object<'a>) -> Self {
        self.variables.account = Some(account);
        self
    }

    pub fn with_item(mut self, item: Option<Value<'a>>) -> Self {
        self.variables.item = item.or(self.variables.item);
        self
    }

    pub fn text(&self, field: impl Display, text: &'a Text, check: Check) -> Reading<String> {
        let rendered = match self.mode {
            Mode::Evaluate(fuel) => text.render(&self.variables, fuel),
            Mode::Salvage(fuel) => {
                let text = self.evaluating(fuel).text(field, text, check);
                return Ok(text.unwrap_or_else(|_| Kept::UNKNOWN.to_owned()));
            }
            Mode::Sketch(stand_in) => {
                return Ok(text.sketch(self.variables.namespace.name, stand_in));
            }
            Mode::Check(inputs) => self.check_parts(text, inputs).map(|()| text.sketch("x", "x")),
        };
        let is_checked = text.is_literal() && matches!(self.mode, Mode::Evaluate(_));
        let checked = rendered.and_then(|text| {
            if !is_checked {
                check(&text).map_err(|why| Failure { is_about_result: true, ..why.into() })?;
            }
            Ok(text)
        });
        checked.map_err(|failure| Fault::new(field, failure))
    }

    pub fn holds(&self, field: impl Display, when: Option<&'a Expression>) -> Reading<bool> {
        if let Mode::Salvage(fuel) = self.mode {
            return Ok(self.evaluating(fuel).holds(field, when).unwrap_or(false));
        }
        let Some(Expression(node, _)) = when else { return Ok(true) };
        let value = self.value(node).and_then(|value| value.map_or(Ok(true), Value::to_bool));
        value.map_err(|failure| Fault::new(field, failure.at(node.at)))
    }

    /// Each `item` of a `forEach`, or without one a single `None`.
    pub fn items(
        &self,
        field: &str,
        for_each: Option<&'a Expression>,
    ) -> Reading<impl Iterator<Item = Option<Value<'a>>> + use<'a>> {
        let mut items: &[Value] = &[];
        if let Some(Expression(node, _)) = for_each {
            let list = self.value(node).and_then(|value| match (value, self.mode) {
                (Some(value), Mode::Evaluate(fuel) | Mode::Salvage(fuel)) => value.elements(fuel),
                _ => Ok(&[Value::Null][..]),
            });
            items = match list {
                Err(_) if matches!(self.mode, Mode::Salvage(_)) => &[],
                list => list.map_err(|failure| Fault::new(field, failure.at(node.at)))?,
            };
        }
        Ok(items.iter().copied().map(Some).chain(for_each.is_none().then_some(None)))
    }

    /// Runs a check that depends on no namespace.
    pub fn check(
        &self,
        field: impl Display,
        check: impl FnOnce(&mut Inputs) -> Result<(), String>,
    ) -> Reading<()> {
        let Mode::Check(inputs) = self.mode else { return Ok(()) };
        check(&mut inputs.borrow_mut()).map_err(|why| Fault::new(field, why))
    }

    fn evaluating(&self, fuel: &'r Fuel) -> Self {
        Self { mode: Mode::Evaluate(fuel), ..*self }
    }

    fn value(&self, node: &'a Node) -> Outcome<Option<Value<'a>>> {
        let Variables { account, item, .. } = &self.variables;
        match self.mode {
            Mode::Evaluate(fuel) | Mode::Salvage(fuel) => {
                self.variables.evaluate(node, fuel).map(Some)
            }
            Mode::Sketch(_) => Ok(None),
            Mode::Check(inputs) => node
                .check(account.is_some(), item.is_some(), &mut inputs.borrow_mut())
                .map(|()| None),
        }
    }

    fn check_parts(&self, text: &'a Text, inputs: &RefCell<Inputs>) -> Outcome<()> {
        text.0.iter().try_for_each(|part| match part {
            Part::Literal(_) => Ok(()),
            Part::Plain(op) => {
                op.check(self.variables.account.is_some(), false, &mut inputs.borrow_mut())
            }
            Part::Expression(node, _) => self.value(node).map(drop),
        })
    }
}
