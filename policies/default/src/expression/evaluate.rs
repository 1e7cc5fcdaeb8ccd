//! Walks an expression's tree, and pays for each step.

use super::tree::{Node, Op, Owner, Source};
use super::value::{Value, abridged};
use super::{Failure, Outcome, functions};
use crate::fuel::Fuel;
use cel::common::ast::operators::*;
use sakeeper_guest::StringMap;

/// A namespace or an account.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    pub annotations: &'a StringMap,
}

impl<'a> Object<'a> {
    pub fn named(name: &'a str) -> Self {
        static NONE: StringMap = StringMap::new();
        Self { name, labels: &NONE, annotations: &NONE }
    }
}

#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub namespace: Object<'a>,
    pub account: Option<Object<'a>>,
    pub item: Option<Value<'a>>,
}

impl<'a> Variables<'a> {
    pub fn evaluate(&self, node: &'a Node, fuel: &Fuel) -> Outcome<Value<'a>> {
        Walk { variables: self, fuel, locals: Vec::new() }.value(node)
    }

    /// The value of an operation that has no arguments.
    pub(super) fn read(&self, op: &'a Op) -> Outcome<Value<'a>> {
        Ok(match op {
            Op::Null => Value::Null,
            Op::Bool(value) => Value::Bool(*value),
            Op::Int(value) => Value::Int(*value),
            Op::Uint(value) => Value::Uint(*value),
            Op::Double(value) => Value::Double(*value),
            Op::Text(value) => Value::Text(value),
            Op::Bytes(value) => Value::Bytes(value),
            Op::Type(name) => Value::Type(name),
            Op::Item => self.item.unwrap_or(Value::Null),
            Op::Name(owner) => Value::Text(self.object(*owner).name),
            Op::Keys(source) => Value::Keys(self.keys(*source), *source),
            Op::Key(source, key) => {
                Value::Text(self.keys(*source).get(key).ok_or_else(|| self.lacks(*source, key))?)
            }
            Op::Object(owner) => {
                let keys = |source| Value::Keys(self.keys(source), source);
                Value::Map(Box::leak(Box::new([
                    (Value::Text("annotations"), keys(Source::Annotations(*owner))),
                    (Value::Text("labels"), keys(Source::Labels(*owner))),
                    (Value::Text("name"), Value::Text(self.object(*owner).name)),
                ])))
            }
            _ => return Err("it is malformed".into()),
        })
    }

    fn object(&self, owner: Owner) -> Object<'a> {
        match owner {
            Owner::Namespace => self.namespace,
            Owner::Account => self.account.unwrap_or(Object::named("")),
        }
    }

    fn keys(&self, source: Source) -> &'a StringMap {
        match source {
            Source::Labels(owner) => self.object(owner).labels,
            Source::Annotations(owner) => self.object(owner).annotations,
        }
    }

    pub(super) fn title(&self, owner: Owner) -> String {
        match owner {
            Owner::Namespace => "the namespace".to_owned(),
            Owner::Account => format!("account {}", self.object(owner).name),
        }
    }

    fn lacks(&self, source: Source, key: &str) -> Failure {
        format!("{} has no {} {:?}", self.title(source.owner()), source.noun(), abridged(key))
            .into()
    }
}

struct Walk<'w, 'a> {
    variables: &'w Variables<'a>,
    fuel: &'w Fuel,
    /// A failure is a value here, because `all` and `exists` may yet do without it.
    locals: Vec<Outcome<Value<'a>>>,
}

impl<'a> Walk<'_, 'a> {
    fn value(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        let outcome = self.fuel.for_elements(1).and_then(|()| self.step(node));
        outcome.map_err(|failure| {
            self.fuel.for_failure(&failure);
            failure.at(node.at)
        })
    }

    fn holds(&mut self, node: &'a Node) -> Outcome<bool> {
        self.value(node)?.to_bool()
    }

    fn step(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        let fuel = self.fuel;
        Ok(match (&node.op, &node.args[..]) {
            (Op::Function(name), args) => return self.call(name, false, args),
            (Op::Method(name), args) => return self.call(name, true, args),
            (Op::Local(index), _) => return self.locals[*index].clone(),
            (Op::IfPresent, [inner]) => self.value(inner)?,
            (Op::Has(key), [operand]) => Value::Bool(match self.value(operand)? {
                Value::Optional(None) => false,
                Value::Optional(Some(&map)) | map => map.get(Value::Text(key), fuel)?.is_some(),
            }),
            (Op::List, elements) => {
                let elements = elements.iter().filter_map(|it| self.element(it).transpose());
                Value::List(elements.collect::<Outcome<Vec<_>>>()?.leak())
            }
            (Op::Map, pairs) => self.map(pairs)?,
            (Op::Collect, [range, condition, element]) => {
                let mut list = Vec::new();
                for &item in self.value(range)?.elements(fuel)? {
                    list.extend(self.with([Ok(item)], |walk| {
                        walk.holds(condition)?.then(|| walk.value(element)).transpose()
                    })?);
                }
                Value::List(list.leak())
            }
            (Op::Fold, [range, start, condition, step, result]) => {
                let (items, mut so_far) = (self.value(range)?.elements(fuel)?, self.value(start));
                for &item in items {
                    fuel.for_elements(2)?;
                    let next = self.with([so_far.clone(), Ok(item)], |walk| {
                        walk.holds(condition).map(|goes_on| goes_on.then(|| walk.value(step)))
                    });
                    let Some(next) = next? else { break };
                    so_far = next;
                }
                self.with([so_far], |walk| walk.value(result))?
            }
            (Op::OptMap { is_flat }, [operand, body]) => match self.value(operand)? {
                Value::Optional(Some(&inner)) => {
                    let mapped = self.with([Ok(inner)], |walk| walk.value(body))?;
                    if *is_flat { mapped } else { Value::optional(Some(mapped)) }
                }
                none @ Value::Optional(None) => none,
                other => return Err(other.is_not("an optional")),
            },
            (op, _) => self.variables.read(op)?,
        })
    }

    fn with<const N: usize, T>(
        &mut self,
        locals: [Outcome<Value<'a>>; N],
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.locals.extend(locals);
        let result = work(self);
        self.locals.truncate(self.locals.len() - N);
        result
    }

    fn element(&mut self, node: &'a Node) -> Outcome<Option<Value<'a>>> {
        match (&node.op, self.value(node)?) {
            (Op::IfPresent, Value::Optional(inner)) => Ok(inner.copied()),
            (Op::IfPresent, other) => Err(other.is_not("an optional")),
            (_, value) => Ok(Some(value)),
        }
    }

    fn map(&mut self, pairs: &'a [Node]) -> Outcome<Value<'a>> {
        let mut entries = Vec::new();
        for [key, value] in pairs.as_chunks().0 {
            let key = self.value(key)?;
            if !matches!(key, Value::Text(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
                return Err(key.is_not("a map's key"));
            }
            if Value::Map(&entries).get(key, self.fuel)?.is_some() {
                return Err("a map has the same key twice".into());
            }
            entries.extend(self.element(value)?.map(|value| (key, value)));
        }
        Ok(Value::Map(entries.leak()))
    }

    /// Those that may leave an argument unevaluated are here, and the rest in [`functions`].
    fn call(&mut self, name: &str, is_method: bool, args: &'a [Node]) -> Outcome<Value<'a>> {
        self.fuel.for_elements(2)?;
        match (name, args) {
            (LOGICAL_AND | LOGICAL_OR, [left, right]) => {
                let decisive = name == LOGICAL_OR;
                match self.holds(left) {
                    Ok(left) if left == decisive => Ok(left),
                    Ok(_) => self.holds(right),
                    Err(_) if self.holds(right).is_ok_and(|it| it == decisive) => Ok(decisive),
                    failure => failure,
                }
                .map(Value::Bool)
            }
            (CONDITIONAL, [condition, yes, no]) => {
                let chosen = if self.holds(condition)? { yes } else { no };
                self.value(chosen)
            }
            (NOT_STRICTLY_FALSE, [inner]) => Ok(Value::Bool(self.holds(inner).unwrap_or(true))),
            (INDEX | OPT_INDEX, [operand, key]) => match self.value(operand)? {
                none @ Value::Optional(None) => Ok(none),
                Value::Optional(Some(&inner)) => self.index(inner, key, true),
                operand => self.index(operand, key, name == OPT_INDEX),
            },
            ("or" | "orValue", [optional, otherwise]) => match self.value(optional)? {
                Value::Optional(None) => self.value(otherwise),
                Value::Optional(Some(&inner)) if name == "orValue" => Ok(inner),
                some @ Value::Optional(_) => Ok(some),
                other => Err(other.is_not("an optional; write [?key] or .?key")),
            },
            _ => {
                let mut values = [Value::Null; functions::MOST_ARGUMENTS];
                for (value, node) in values.iter_mut().zip(args) {
                    *value = self.value(node)?;
                }
                functions::call(name, is_method, &values[..args.len()], self.fuel)
            }
        }
    }

    fn index(
        &mut self,
        operand: Value<'a>,
        key: &'a Node,
        is_optional: bool,
    ) -> Outcome<Value<'a>> {
        let key = self.value(key)?;
        match (operand.get(key, self.fuel)?, operand, key) {
            (found, ..) if is_optional => Ok(Value::optional(found)),
            (Some(found), ..) => Ok(found),
            (_, Value::Keys(_, source), Value::Text(key)) => Err(self.variables.lacks(source, key)),
            (_, Value::List(list), _) => {
                Err(format!("the index is outside a list of {}", list.len()).into())
            }
            (_, _, Value::Text(key)) => Err(format!("no such key: {:?}", abridged(key)).into()),
            _ => Err("no such key".into()),
        }
    }
}
