//! Works out what an expression could give before any object is known, so that a guest can refuse
//! a manifest at load, and say which grants it needs.
//!
//! A pattern is JSON in which `*` stands for what is not known, and a list holds all that could be
//! in it, in no order. For example, `gold ? [{'name': 'a-' + team}] : []` has the two patterns
//! `[{"name": "a-*"}]` and `[]`.

use crate::error::EvalResult;
use crate::tree::{Loop, Node, Op};
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX};
use serde_json::{Map, Value, json};

const ANY: &str = "*";

/// Like [`Variables`](crate::Variables), but each value is one or more patterns.
pub trait PatternVariables {
    fn value(&self, variable: &str) -> Vec<Value>;

    /// `variable.field`, where that is not to be looked up in the value.
    fn field(&self, variable: &str, field: &str) -> Option<Vec<Value>>;

    /// It is called for each call that could be made, on either side of a `?:`.
    fn call(&mut self, name: &str, arguments: &[Value]) -> EvalResult<Value>;
}

pub fn patterns(root: &Node, variables: &mut dyn PatternVariables) -> EvalResult<Vec<Value>> {
    Walk { variables, locals: Vec::new() }.patterns(root)
}

/// One pattern that covers all of these.
pub fn merge_patterns(alternatives: Vec<Value>) -> Value {
    alternatives.into_iter().reduce(merge).unwrap_or(json!(ANY))
}

struct Walk<'v> {
    variables: &'v mut dyn PatternVariables,
    locals: Vec<Value>,
}

impl Walk<'_> {
    fn patterns(&mut self, node: &Node) -> EvalResult<Vec<Value>> {
        self.of_op(node).map_err(|error| error.at(node.position))
    }

    fn merged(&mut self, node: &Node) -> EvalResult<Value> {
        self.patterns(node).map(merge_patterns)
    }

    fn of_op(&mut self, node: &Node) -> EvalResult<Vec<Value>> {
        let only = match (&node.op, node.args.as_slice()) {
            (Op::Null, _) => Value::Null,
            (Op::Bool(value), _) => json!(value),
            (Op::Int(value), _) => json!(value),
            (Op::String(value), _) => json!(value),
            (Op::Local(index), _) => self.locals.get(*index).cloned().unwrap_or(json!(ANY)),
            (Op::Path(path), _) => {
                let mut keys = path.keys.as_slice();
                let mut found = if let [first, rest @ ..] = keys
                    && let Some(field) = self.variables.field(&path.variable, &first.name)
                {
                    keys = rest;
                    field
                } else {
                    self.variables.value(&path.variable)
                };
                for key in keys {
                    found = select(found, &key.name)?;
                }
                return Ok(found);
            }
            (Op::Select { field, .. }, [operand]) => return select(self.patterns(operand)?, field),
            (Op::IfPresent, [inner]) => return self.patterns(inner),
            (Op::Function(name), args) => return self.function(name, args),
            (Op::List, elements) => Value::Array(self.all_of(elements)?),
            (Op::Map | Op::Message, keys_and_values) => self.map(keys_and_values)?,
            (Op::Loop { kind, has_two_variables }, [range, rest @ ..]) => {
                let range = self.merged(range)?;
                self.in_loop(*kind, *has_two_variables, range, rest)?
            }
            (Op::OptMap { .. }, [operand, body]) => {
                self.patterns(operand)?;
                self.with_locals([json!(ANY), json!(ANY)], std::slice::from_ref(body))?;
                json!(ANY)
            }
            (Op::GuestFunction(name), args) => {
                let mut arguments = Vec::new();
                for argument in args {
                    arguments.push(self.merged(argument)?);
                }
                self.variables.call(name, &arguments)?
            }
            (_, args) => return self.unknown(args),
        };
        Ok(vec![only])
    }

    fn function(&mut self, name: &str, args: &[Node]) -> EvalResult<Vec<Value>> {
        match (name, args) {
            ("dyn", [inner]) => self.patterns(inner),
            ("string", [inner]) => match self.merged(inner)? {
                text @ Value::String(_) => Ok(vec![text]),
                _ => Ok(vec![json!(ANY)]),
            },
            (CONDITIONAL, [condition, branches @ ..]) => {
                self.patterns(condition)?;
                self.all_of(branches)
            }
            (ADD, [left, right]) => Ok(vec![add(self.merged(left)?, self.merged(right)?)]),
            (INDEX | OPT_INDEX, [operand, key]) => {
                let operand = self.merged(operand)?;
                match self.merged(key)? {
                    Value::String(key) if !key.contains(ANY) => select(vec![operand], &key),
                    _ => Ok(entries(operand).into_iter().map(|[_, value]| value).collect()),
                }
            }
            _ => self.unknown(args),
        }
    }

    /// The arguments are still walked, for the calls in them.
    fn unknown(&mut self, args: &[Node]) -> EvalResult<Vec<Value>> {
        self.all_of(args)?;
        Ok(vec![json!(ANY)])
    }

    fn all_of(&mut self, nodes: &[Node]) -> EvalResult<Vec<Value>> {
        let mut all = Vec::new();
        for node in nodes {
            all.extend(self.patterns(node)?);
        }
        Ok(all)
    }

    fn map(&mut self, keys_and_values: &[Node]) -> EvalResult<Value> {
        let mut map = Map::new();
        let (pairs, _) = keys_and_values.as_chunks();
        for [key, value] in pairs {
            let key = self.merged(key)?;
            map.insert(key.as_str().unwrap_or(ANY).to_owned(), self.merged(value)?);
        }
        Ok(Value::Object(map))
    }

    /// `rest` is the filter, if there is one, and the body.
    fn in_loop(
        &mut self,
        kind: Loop,
        has_two_variables: bool,
        range: Value,
        rest: &[Node],
    ) -> EvalResult<Value> {
        let names_keys = has_two_variables || range.is_object();
        let mut elements = Vec::new();
        for [key, value] in entries(range) {
            let first = if names_keys { key } else { value.clone() };
            let results = self.with_locals([first.clone(), value], rest)?;
            elements.extend(if kind == Loop::Filter { vec![first] } else { results });
        }
        let gives_list = matches!(kind, Loop::Filter | Loop::ToList);
        Ok(if gives_list { Value::Array(elements) } else { json!(ANY) })
    }

    /// Walks each node with a macro's two variables, and gives the patterns of the last.
    fn with_locals(&mut self, locals: [Value; 2], nodes: &[Node]) -> EvalResult<Vec<Value>> {
        self.locals.extend(locals);
        let mut last = Vec::new();
        for node in nodes {
            last = self.patterns(node)?;
        }
        self.locals.truncate(self.locals.len() - 2);
        Ok(last)
    }
}

/// Each key with its value. A list's indices are not known.
fn entries(collection: Value) -> Vec<[Value; 2]> {
    match collection {
        Value::Array(items) => items.into_iter().map(|item| [json!(ANY), item]).collect(),
        Value::Object(map) => map.into_iter().map(|(key, value)| [json!(key), value]).collect(),
        _ => vec![[json!(ANY), json!(ANY)]],
    }
}

fn select(operands: Vec<Value>, field: &str) -> EvalResult<Vec<Value>> {
    let mut found = Vec::new();
    for operand in operands {
        match &operand {
            Value::String(text) if text != ANY => {
                return Err(format!("the field {field:?} of {text} cannot be read").into());
            }
            _ => found.push(operand.get(field).cloned().unwrap_or(json!(ANY))),
        }
    }
    Ok(found)
}

fn add(left: Value, right: Value) -> Value {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => Value::Array([left, right].concat()),
        (Value::Array(mut known), _) | (_, Value::Array(mut known)) => {
            known.push(json!(ANY));
            Value::Array(known)
        }
        (Value::String(left), Value::String(right)) => json!((left + &right).replace("**", ANY)),
        _ => json!(ANY),
    }
}

fn merge(left: Value, right: Value) -> Value {
    match (left, right) {
        (left, right) if left == right => left,
        (Value::Array(left), Value::Array(right)) => Value::Array([left, right].concat()),
        (Value::Object(mut merged), Value::Object(right)) => {
            for (key, value) in right {
                let both = merged.remove(&key).into_iter().chain([value]).collect();
                merged.insert(key, merge_patterns(both));
            }
            Value::Object(merged)
        }
        _ => json!(ANY),
    }
}
