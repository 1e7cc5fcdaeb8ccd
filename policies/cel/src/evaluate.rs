//! Evaluates an expression's tree, and charges fuel for each step.
//!
//! As CEL requires, an error does not count where the result does not depend on it. For example,
//! `labels['missing'] == 'a' || true` is true.

use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use crate::functions;
use crate::iterations::{Iterations, LoopVariables};
use crate::tree::{Loop, Node, Op, Path};
use crate::value::{Map, Value};
use crate::variables::{Variables, missing_key_error};
use cel::common::ast::operators::{CONDITIONAL, INDEX, LOGICAL_AND, LOGICAL_OR, OPT_INDEX};

/// The most arguments that any call takes, counting a method's receiver.
const MAX_ARGUMENTS: usize = 4;

/// `locals` are the variables of the macros around the node, outermost first.
pub fn evaluate<'a>(
    node: &'a Node,
    variables: &dyn Variables<'a>,
    locals: Vec<Value<'a>>,
    fuel: &Fuel,
) -> EvalResult<Value<'a>> {
    Evaluator { variables, fuel, locals }.evaluate(node)
}

struct Evaluator<'e, 'a> {
    variables: &'e dyn Variables<'a>,
    fuel: &'e Fuel,
    locals: Vec<Value<'a>>,
}

impl<'a> Evaluator<'_, 'a> {
    fn evaluate(&mut self, node: &'a Node) -> EvalResult<Value<'a>> {
        self.run_op(node).map_err(|error| {
            self.fuel.charge_error(&error);
            error.at(node.position)
        })
    }

    fn is_true(&mut self, node: &'a Node) -> EvalResult<bool> {
        self.evaluate(node)?.to_bool()
    }

    fn run_op(&mut self, node: &'a Node) -> EvalResult<Value<'a>> {
        self.fuel.charge_elements(1)?;
        match (&node.op, node.args.as_slice()) {
            (Op::Function(name) | Op::Method(name), args) => self.call(name, args),
            (Op::Path(path), _) => self.path(path),
            (Op::Null, _) => Ok(Value::Null),
            (Op::Bool(value), _) => Ok(Value::Bool(*value)),
            (Op::Int(value), _) => Ok(Value::Int(*value)),
            (Op::Uint(value), _) => Ok(Value::Uint(*value)),
            (Op::Double(value), _) => Ok(Value::Double(*value)),
            (Op::String(value), _) => Ok(Value::String(value)),
            (Op::Bytes(value), _) => Ok(Value::Bytes(value)),
            (Op::Type(name), _) => Ok(Value::Type(name)),
            (Op::Local(index), _) => self.locals.get(*index).copied().ok_or_else(malformed),
            (Op::IfPresent, [inner]) => self.evaluate(inner),
            (Op::Select { field, is_optional }, [operand]) => {
                let operand = self.evaluate(operand)?;
                self.index(operand, Value::String(field), *is_optional)
            }
            (Op::Has(key), [operand]) => self.has(operand, key),
            (Op::List, elements) => self.list(elements),
            (Op::Map | Op::Message, keys_and_values) => self.map(keys_and_values),
            (Op::GuestFunction(name), args) => {
                let arguments = self.list(args)?.elements(self.fuel)?;
                self.variables.call(name, arguments, self.fuel)
            }
            (Op::Loop { kind, has_two_variables }, [range, filter @ .., body]) => {
                let iterations =
                    Iterations::new(self.evaluate(range)?, *has_two_variables, self.fuel)?;
                match kind {
                    Loop::All => self.all_or_exists(iterations, body, false),
                    Loop::Exists => self.all_or_exists(iterations, body, true),
                    _ => self.collect(*kind, iterations, filter.first(), body),
                }
            }
            (Op::OptMap { is_flat }, [operand, body]) => self.opt_map(operand, body, *is_flat),
            (Op::Sum(zero), [list]) => functions::sum(self.evaluate(list)?, zero.get(), self.fuel),
            _ => Err(malformed()),
        }
    }

    fn path(&self, path: &'a Path) -> EvalResult<Value<'a>> {
        let mut keys = path.keys.as_slice();
        self.fuel.charge_elements(keys.len())?;
        let mut value = if let [first, rest @ ..] = keys
            && let Some(field) = self.variables.field(&path.variable, &first.name)
        {
            keys = rest;
            field
        } else {
            self.variables.value(&path.variable, self.fuel)?
        };
        for key in keys {
            value = self.index(value, Value::String(&key.name), false)?;
        }
        Ok(value)
    }

    fn has(&mut self, operand: &'a Node, key: &'a str) -> EvalResult<Value<'a>> {
        let map = match self.evaluate(operand)? {
            Value::Optional(None) => return Ok(Value::Bool(false)),
            Value::Optional(Some(&inner)) => inner,
            other => other,
        };
        let found = map.get_if_set(Value::String(key), self.fuel)?;
        Ok(Value::Bool(found.is_some()))
    }

    fn list(&mut self, elements: &'a [Node]) -> EvalResult<Value<'a>> {
        let mut list = Vec::new();
        for element in elements {
            if let Some(value) = self.element(element)? {
                list.push(value);
            }
        }
        Ok(Value::List(list.leak()))
    }

    fn map(&mut self, keys_and_values: &'a [Node]) -> EvalResult<Value<'a>> {
        let mut entries = Vec::new();
        let (pairs, _) = keys_and_values.as_chunks();
        for [key, value] in pairs {
            let key = self.evaluate(key)?;
            if let Some(value) = self.element(value)? {
                self.insert(&mut entries, key, value)?;
            }
        }
        Ok(Value::Map(Map::Entries(entries.leak())))
    }

    fn insert(
        &self,
        entries: &mut Vec<(Value<'a>, Value<'a>)>,
        key: Value<'a>,
        value: Value<'a>,
    ) -> EvalResult<()> {
        if !matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
            return Err(key.type_error("a map's key"));
        }
        if Value::Map(Map::Entries(entries)).get(key, self.fuel)?.is_some() {
            return Err("a map has the same key twice".into());
        }
        entries.push((key, value));
        Ok(())
    }

    /// An element of a list or a value of a map. `None` for a `?element` that is absent.
    fn element(&mut self, node: &'a Node) -> EvalResult<Option<Value<'a>>> {
        let value = self.evaluate(node)?;
        if !matches!(node.op, Op::IfPresent) {
            return Ok(Some(value));
        }
        match value {
            Value::Optional(inner) => Ok(inner.copied()),
            other => Err(other.type_error("an optional")),
        }
    }

    /// `decisive` is the value that settles the result, even if another iteration fails: false
    /// for `all`, and true for `exists`.
    fn all_or_exists(
        &mut self,
        iterations: Iterations<'a>,
        condition: &'a Node,
        decisive: bool,
    ) -> EvalResult<Value<'a>> {
        let mut result = Ok(Value::Bool(!decisive));
        for variables in iterations {
            self.fuel.charge_elements(2)?;
            match self.with_loop_variables(variables, condition).and_then(Value::to_bool) {
                Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
                Err(error) if result.is_ok() => result = Err(error),
                _ => {}
            }
        }
        result
    }

    /// The loops that run every iteration, and fail if one does.
    fn collect(
        &mut self,
        kind: Loop,
        iterations: Iterations<'a>,
        filter: Option<&'a Node>,
        body: &'a Node,
    ) -> EvalResult<Value<'a>> {
        let mut elements = Vec::new();
        let mut entries = Vec::new();
        for variables in iterations {
            self.fuel.charge_elements(2)?;
            if let Some(filter) = filter
                && !self.with_loop_variables(variables, filter)?.to_bool()?
            {
                continue;
            }
            let (first_variable, _) = variables;
            let value = self.with_loop_variables(variables, body)?;
            match kind {
                Loop::ToList => elements.push(value),
                Loop::ToMap => entries.push((first_variable, value)),
                Loop::MergeMaps => {
                    for &(key, value) in value.entries(self.fuel)? {
                        self.insert(&mut entries, key, value)?;
                    }
                }
                _ if value.to_bool()? => elements.push(first_variable),
                _ => {}
            }
        }
        match kind {
            Loop::ExistsOne => Ok(Value::Bool(elements.len() == 1)),
            Loop::ToMap | Loop::MergeMaps => Ok(Value::Map(Map::Entries(entries.leak()))),
            _ => Ok(Value::List(elements.leak())),
        }
    }

    /// Each macro pushes two slots onto `locals`, even if it names one variable.
    fn with_loop_variables(
        &mut self,
        (first, second): LoopVariables<'a>,
        node: &'a Node,
    ) -> EvalResult<Value<'a>> {
        self.locals.push(first);
        self.locals.push(second);
        let result = self.evaluate(node);
        self.locals.truncate(self.locals.len() - 2);
        result
    }

    fn opt_map(
        &mut self,
        operand: &'a Node,
        body: &'a Node,
        is_flat: bool,
    ) -> EvalResult<Value<'a>> {
        let inner = match self.evaluate(operand)? {
            Value::Optional(Some(&inner)) => inner,
            Value::Optional(None) => return Ok(Value::Optional(None)),
            other => return Err(other.type_error("an optional")),
        };
        let mapped = self.with_loop_variables((inner, inner), body)?;
        if is_flat { Ok(mapped) } else { Ok(Value::optional(Some(mapped))) }
    }

    /// The calls that may leave an argument unevaluated are here, and the rest in [`functions`].
    fn call(&mut self, name: &str, args: &'a [Node]) -> EvalResult<Value<'a>> {
        self.fuel.charge_elements(2)?;
        match (name, args) {
            (LOGICAL_AND | LOGICAL_OR, [left, right]) => {
                let decisive = name == LOGICAL_OR;
                self.and_or(left, right, decisive).map(Value::Bool)
            }
            (CONDITIONAL, [condition, if_true, if_false]) => {
                let chosen = if self.is_true(condition)? { if_true } else { if_false };
                self.evaluate(chosen)
            }
            (INDEX | OPT_INDEX, [operand, key]) => match self.evaluate(operand)? {
                Value::Optional(None) => Ok(Value::Optional(None)),
                operand => {
                    let key = self.evaluate(key)?;
                    self.index(operand, key, name == OPT_INDEX)
                }
            },
            ("or" | "orValue", [optional, fallback]) => match self.evaluate(optional)? {
                Value::Optional(None) => self.evaluate(fallback),
                Value::Optional(Some(&inner)) if name == "orValue" => Ok(inner),
                Value::Optional(Some(inner)) => Ok(Value::Optional(Some(inner))),
                other => Err(other.type_error("an optional; write [?key] or .?key")),
            },
            _ => {
                let mut values = [Value::Null; MAX_ARGUMENTS];
                for (value, argument) in values.iter_mut().zip(args) {
                    *value = self.evaluate(argument)?;
                }
                let values = values.get(..args.len()).ok_or_else(malformed)?;
                functions::call(name, values, self.fuel)
            }
        }
    }

    /// `decisive` is the value that settles the result from either side, even if the other side
    /// fails: false for `&&`, and true for `||`.
    fn and_or(&mut self, left: &'a Node, right: &'a Node, decisive: bool) -> EvalResult<bool> {
        match self.is_true(left) {
            Ok(value) if value == decisive => Ok(decisive),
            Ok(_) => self.is_true(right),
            Err(left_error) => match self.is_true(right) {
                Ok(value) if value == decisive => Ok(decisive),
                _ => Err(left_error),
            },
        }
    }

    /// What is looked up in an optional is optional too.
    fn index(
        &self,
        operand: Value<'a>,
        key: Value<'a>,
        is_optional: bool,
    ) -> EvalResult<Value<'a>> {
        match operand {
            Value::Optional(None) => Ok(operand),
            Value::Optional(Some(inner)) => Ok(Value::optional(inner.get_if_set(key, self.fuel)?)),
            _ if is_optional => Ok(Value::optional(operand.get_if_set(key, self.fuel)?)),
            _ => operand.get(key, self.fuel)?.ok_or_else(|| self.index_error(operand, key)),
        }
    }

    fn index_error(&self, operand: Value, key: Value) -> EvalError {
        match (operand, key) {
            (Value::Map(Map::Strings(_, origin)), Value::String(key)) => {
                missing_key_error(self.variables, origin, key)
            }
            (Value::List(list), _) => {
                format!("the index is outside a list of {}", list.len()).into()
            }
            (_, Value::String(key)) => format!("no such key: {:?}", abridged(key)).into(),
            _ => "no such key".into(),
        }
    }
}

fn malformed() -> EvalError {
    "it is malformed".into()
}
