//! Evaluates an expression's tree, and charges fuel for each step.
//!
//! As CEL requires, an error does not count where the result does not depend on it. For example,
//! `namespace.labels['missing'] == 'a' || true` is true.

use super::functions;
use super::signatures::MAX_ARGUMENTS;
use super::tree::{Node, Op};
use super::value::Value;
use super::variables::Variables;
use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use cel::common::ast::operators::{
    CONDITIONAL, INDEX, LOGICAL_AND, LOGICAL_OR, NOT_STRICTLY_FALSE, OPT_INDEX,
};

pub fn evaluate<'a>(
    root: &'a Node,
    variables: &Variables<'a>,
    fuel: &Fuel,
) -> EvalResult<Value<'a>> {
    let mut evaluator = Evaluator { variables, fuel, locals: Vec::new() };
    evaluator.evaluate(root)
}

/// The value of a macro's variable. It may be an error, which `all` and `exists` can still
/// recover from at a later element.
type Local<'a> = EvalResult<Value<'a>>;

struct Evaluator<'e, 'a> {
    variables: &'e Variables<'a>,
    fuel: &'e Fuel,
    /// The variables of the enclosing macros, outermost first.
    locals: Vec<Local<'a>>,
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
            (Op::Function(name) | Op::Method(name), args) => {
                let is_method = matches!(node.op, Op::Method(_));
                self.call(name, is_method, args)
            }
            (Op::Local(index), _) => self.locals[*index].clone(),
            (Op::IfPresent, [inner]) => self.evaluate(inner),
            (Op::Has(key), [operand]) => self.has(operand, key),
            (Op::List, elements) => self.list(elements),
            (Op::Map, keys_and_values) => self.map(keys_and_values),
            (Op::Collect, [range, condition, element]) => self.collect(range, condition, element),
            (Op::Fold, [range, start, condition, step, result]) => {
                self.fold(range, start, condition, step, result)
            }
            (Op::OptMap { is_flat }, [operand, body]) => self.opt_map(operand, body, *is_flat),
            (op, _) => self.variables.read(op),
        }
    }

    fn has(&mut self, operand: &'a Node, key: &'a str) -> EvalResult<Value<'a>> {
        let map = match self.evaluate(operand)? {
            Value::Optional(None) => return Ok(Value::Bool(false)),
            Value::Optional(Some(&inner)) => inner,
            other => other,
        };
        let found = map.get(Value::String(key), self.fuel)?;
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
            if !matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
                return Err(key.type_error("a map's key"));
            }
            if Value::Map(&entries).get(key, self.fuel)?.is_some() {
                return Err("a map has the same key twice".into());
            }
            if let Some(value) = self.element(value)? {
                entries.push((key, value));
            }
        }
        Ok(Value::Map(entries.leak()))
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

    /// `map` and `filter`.
    fn collect(
        &mut self,
        range: &'a Node,
        condition: &'a Node,
        element: &'a Node,
    ) -> EvalResult<Value<'a>> {
        let items = self.evaluate(range)?.elements(self.fuel)?;
        let mut list = Vec::new();
        for &item in items {
            let locals = [Ok(item)];
            let next = self.with_locals(locals, |this| this.collect_step(condition, element))?;
            if let Some(value) = next {
                list.push(value);
            }
        }
        Ok(Value::List(list.leak()))
    }

    /// The next element, or `None` if the condition leaves it out.
    fn collect_step(
        &mut self,
        condition: &'a Node,
        element: &'a Node,
    ) -> EvalResult<Option<Value<'a>>> {
        if !self.is_true(condition)? {
            return Ok(None);
        }
        self.evaluate(element).map(Some)
    }

    /// `all`, `exists` and `exists_one`.
    fn fold(
        &mut self,
        range: &'a Node,
        start: &'a Node,
        condition: &'a Node,
        step: &'a Node,
        result: &'a Node,
    ) -> EvalResult<Value<'a>> {
        let items = self.evaluate(range)?.elements(self.fuel)?;
        let mut accumulator = self.evaluate(start);
        for &item in items {
            self.fuel.charge_elements(2)?;
            let locals = [accumulator.clone(), Ok(item)];
            match self.with_locals(locals, |this| this.fold_step(condition, step))? {
                Some(next) => accumulator = next,
                None => break,
            }
        }
        self.with_locals([accumulator], |this| this.evaluate(result))
    }

    /// The next accumulator, or `None` if the condition ends the loop. An error in the step
    /// becomes the accumulator, and does not end the loop.
    fn fold_step(&mut self, condition: &'a Node, step: &'a Node) -> EvalResult<Option<Local<'a>>> {
        if !self.is_true(condition)? {
            return Ok(None);
        }
        Ok(Some(self.evaluate(step)))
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
        let mapped = self.with_locals([Ok(inner)], |this| this.evaluate(body))?;
        if is_flat { Ok(mapped) } else { Ok(Value::optional(Some(mapped))) }
    }

    fn with_locals<const N: usize, T>(
        &mut self,
        locals: [Local<'a>; N],
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.locals.extend(locals);
        let result = run(self);
        self.locals.truncate(self.locals.len() - N);
        result
    }

    /// The calls that may leave an argument unevaluated are here, and the rest in [`functions`].
    fn call(&mut self, name: &str, is_method: bool, args: &'a [Node]) -> EvalResult<Value<'a>> {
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
            (NOT_STRICTLY_FALSE, [inner]) => Ok(Value::Bool(self.is_true(inner).unwrap_or(true))),
            (INDEX | OPT_INDEX, [operand, key]) => match self.evaluate(operand)? {
                Value::Optional(None) => Ok(Value::Optional(None)),
                Value::Optional(Some(&inner)) => self.index(inner, key, true),
                operand => self.index(operand, key, name == OPT_INDEX),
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
                functions::call(name, is_method, &values[..args.len()], self.fuel)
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

    fn index(
        &mut self,
        operand: Value<'a>,
        key: &'a Node,
        is_optional: bool,
    ) -> EvalResult<Value<'a>> {
        let key = self.evaluate(key)?;
        let found = operand.get(key, self.fuel)?;
        if is_optional {
            return Ok(Value::optional(found));
        }
        found.ok_or_else(|| self.index_error(operand, key))
    }

    fn index_error(&self, operand: Value, key: Value) -> EvalError {
        match (operand, key) {
            (Value::Metadata(_, field), Value::String(key)) => {
                self.variables.missing_key_error(field, key)
            }
            (Value::List(list), _) => {
                format!("the index is outside a list of {}", list.len()).into()
            }
            (_, Value::String(key)) => format!("no such key: {:?}", abridged(key)).into(),
            _ => "no such key".into(),
        }
    }
}
