//! Finds the type of each node, and refuses the first that has none.
//!
//! For example, a label is a string, so `labels.frozen != true` is refused. Left to run, it would
//! be true whatever the label says.

use super::unify::{Rules, is_same};
use super::{advice, format, signatures};
use crate::error::{EvalError, EvalResult};
use crate::tree::{Loop, Node, Op, Path, Zero};
use crate::types::{Declaration, Type};
use cel::common::ast::operators::{ADD, CONDITIONAL, EQUALS, INDEX, NOT_EQUALS, OPT_INDEX};

pub struct Checker<'a> {
    variables: &'a [Declaration],
    rules: Rules,
    /// Two slots for each enclosing macro, outermost first.
    locals: Vec<Type>,
    /// Whether a list or a map may mix types here.
    may_mix_types: bool,
    /// See [`Expression::check_as_manifest`](crate::Expression::check_as_manifest).
    is_manifest: bool,
}

impl<'a> Checker<'a> {
    pub fn new(variables: &'a [Declaration], rules: Rules) -> Self {
        let may_mix_types = rules == Rules::ThroughDyn;
        Self { variables, rules, locals: Vec::new(), may_mix_types, is_manifest: false }
    }

    pub fn for_manifest(variables: &'a [Declaration]) -> Self {
        Self { may_mix_types: true, is_manifest: true, ..Self::new(variables, Rules::Kubernetes) }
    }

    pub fn check(&mut self, node: &Node) -> EvalResult<Type> {
        self.type_of(node).map_err(|error| error.at(node.position))
    }

    fn type_of(&mut self, node: &Node) -> EvalResult<Type> {
        match (&node.op, node.args.as_slice()) {
            (Op::Invalid(message), _) => Err(message.into()),
            (Op::Null, _) => Ok(Type::Null),
            (Op::Bool(_), _) => Ok(Type::Bool),
            (Op::Int(_), _) => Ok(Type::Int),
            (Op::Uint(_), _) => Ok(Type::Uint),
            (Op::Double(_), _) => Ok(Type::Double),
            (Op::String(_), _) => Ok(Type::String),
            (Op::Bytes(_), _) => Ok(Type::Bytes),
            (Op::Type(_), _) => Ok(Type::TypeName),
            (Op::Path(path), _) => self.path(path),
            (Op::Local(index), _) if let Some(local) = self.locals.get(*index) => Ok(*local),
            (Op::Select { field, is_optional }, [operand]) => {
                select(self.check(operand)?, field, *is_optional)
            }
            (Op::Has(field), [operand]) => {
                select(self.check(operand)?, field, false)?;
                Ok(Type::Bool)
            }
            (Op::IfPresent, [inner]) => inside_optional(self.check(inner)?),
            (Op::List, elements) => Ok(Type::list(self.common_type(elements.iter())?)),
            (Op::Map, keys_and_values) => self.map(keys_and_values),
            (Op::Message, fields) if self.is_manifest => {
                self.check_all(fields)?;
                Ok(Type::Dyn)
            }
            (Op::Message, _) => Err("there are no messages; use a map".into()),
            (Op::GuestFunction(name), args) => {
                let result = find(self.variables, name);
                let result = result.ok_or_else(|| format!("{name} is not supported here"))?;
                self.check_all(args)?;
                Ok(result)
            }
            (Op::Function(name), args) => self.function(name, args),
            (Op::Method(name), args) => self.method(name, args),
            (Op::Sum(zero), args) => {
                let result = self.method("sum", args)?;
                match result {
                    Type::Uint => zero.set(Zero::Uint),
                    Type::Double => zero.set(Zero::Double),
                    _ => {}
                }
                Ok(result)
            }
            (Op::Loop { kind, has_two_variables }, [range, filter @ .., body]) => {
                let [first, second] = loop_variables(self.check(range)?, *has_two_variables)?;
                self.locals.extend([first, second]);
                let result = self.loop_result(*kind, first, filter.first(), body);
                self.locals.truncate(self.locals.len() - 2);
                result
            }
            (Op::OptMap { is_flat }, [operand, body]) => {
                let inner = inside_optional(self.check(operand)?)?;
                self.locals.extend([inner, inner]);
                let mapped = self.check(body)?;
                self.locals.truncate(self.locals.len() - 2);
                Ok(Type::optional(if *is_flat { inside_optional(mapped)? } else { mapped }))
            }
            _ => Err("it is malformed".into()),
        }
    }

    fn path(&self, path: &Path) -> EvalResult<Type> {
        let Some(mut found) = find(self.variables, &path.variable) else {
            return Err(advice::unknown_variable(&path.variable, self.variables));
        };
        for key in &path.keys {
            found = if key.is_index {
                self.index(found, Type::String, false)?
            } else {
                select(found, &key.name, false)?
            };
        }
        Ok(found)
    }

    fn condition(&mut self, node: &Node) -> EvalResult<()> {
        self.check(node)?.require_bool().map_err(|error| error.at(node.position))
    }

    /// The type of a list's elements, a map's keys or a map's values.
    fn common_type<'n>(&mut self, nodes: impl Iterator<Item = &'n Node>) -> EvalResult<Type> {
        let mut common = Type::Unknown;
        for node in nodes {
            let next = self.check(node)?;
            if !self.may_mix_types && !is_same(common, next) {
                return Err(advice::mixed_types(common, next).at(node.position));
            }
            common = self.rules.unify(common, next).unwrap_or(Type::Dyn);
        }
        Ok(common)
    }

    fn map(&mut self, keys_and_values: &[Node]) -> EvalResult<Type> {
        let key = self.common_type(keys_and_values.iter().step_by(2))?;
        let value = self.common_type(keys_and_values.iter().skip(1).step_by(2))?;
        match key {
            Type::String | Type::Int | Type::Uint | Type::Bool | Type::Dyn | Type::Unknown => {
                Ok(Type::map(key, value))
            }
            _ => Err(advice::always_fails(key.mismatch("a map's key"))),
        }
    }

    fn loop_result(
        &mut self,
        kind: Loop,
        first_variable: Type,
        filter: Option<&Node>,
        body: &Node,
    ) -> EvalResult<Type> {
        if let Some(filter) = filter {
            self.condition(filter)?;
        }
        match kind {
            Loop::All | Loop::Exists | Loop::ExistsOne => {
                self.condition(body)?;
                Ok(Type::Bool)
            }
            Loop::Filter => {
                self.condition(body)?;
                Ok(Type::list(first_variable))
            }
            Loop::ToList => Ok(Type::list(self.check(body)?)),
            Loop::ToMap => Ok(Type::map(first_variable, self.check(body)?)),
            Loop::MergeMaps => match self.check(body)? {
                map @ Type::Map(..) => Ok(map),
                Type::Dyn | Type::Unknown => Ok(Type::Map(&Type::Dyn, &Type::Dyn)),
                other => Err(other.mismatch("a map").at(body.position)),
            },
        }
    }

    fn function(&mut self, name: &str, args: &[Node]) -> EvalResult<Type> {
        match (name, args) {
            (CONDITIONAL, [condition, if_true, if_false]) => {
                self.condition(condition)?;
                let if_true = self.check(if_true)?;
                let if_false = self.check(if_false)?;
                // Not even numbers may mix, because the result would be `dyn` and go unchecked.
                let common = Rules::Kubernetes.unify(if_true, if_false);
                common.ok_or_else(|| advice::different_branches(if_true, if_false))
            }
            (INDEX | OPT_INDEX, [operand, key]) => {
                let operand = self.check(operand)?;
                if name == INDEX && matches!((operand, &key.op), (Type::List(_), Op::Int(..0))) {
                    return Err(advice::always_fails(advice::NEGATIVE_INDEX.into()));
                }
                let key = self.check(key)?;
                self.index(operand, key, name == OPT_INDEX)
            }
            ("dyn", [inner]) if self.rules == Rules::ThroughDyn => self.check(inner),
            _ => {
                let signatures = signatures::of_function(name);
                if signatures.is_empty() {
                    return Err(advice::unknown_function(name, false));
                }
                let types = self.check_all(args)?;
                let mut result = self.rules.result_type(signatures, &types);
                if self.is_manifest {
                    result = result.or(untyped_result(name, &types));
                }
                result.ok_or_else(|| advice::wrong_arguments(name, false, args, &types))
            }
        }
    }

    fn method(&mut self, name: &str, args: &[Node]) -> EvalResult<Type> {
        let signatures = signatures::of_method(name);
        if signatures.is_empty() {
            // In `quantity(a).isLessThan(b)`, it is the receiver that says what is wrong.
            self.check_all(args.get(..1).unwrap_or_default())?;
            return Err(advice::unknown_function(name, true));
        }
        let is_format = name == "format";
        let could_mix_types = self.may_mix_types;
        self.may_mix_types |= is_format;
        let types = match args {
            [Node { op: Op::String(template), .. }, Node { op: Op::List, args: elements, .. }]
                if is_format =>
            {
                format::check(template, elements, &self.check_all(elements)?)?;
                vec![Type::String, Type::List(&Type::Dyn)]
            }
            _ => self.check_all(args)?,
        };
        self.may_mix_types = could_mix_types;
        let result = self.rules.result_type(signatures, &types);
        result.ok_or_else(|| advice::wrong_arguments(name, true, args, &types))
    }

    fn check_all(&mut self, nodes: &[Node]) -> EvalResult<Vec<Type>> {
        nodes.iter().map(|node| self.check(node)).collect()
    }

    /// `operand[key]`, or `operand[?key]` if it is optional.
    fn index(&self, operand: Type, key: Type, is_optional: bool) -> EvalResult<Type> {
        let (expected_key, element) = match operand {
            Type::Optional(inner) if !matches!(inner, Type::Optional(_)) => {
                return self.index(*inner, key, true);
            }
            Type::List(element) => (Type::Int, *element),
            Type::Map(key, value) => (*key, *value),
            Type::Dyn | Type::Unknown => (Type::Dyn, Type::Dyn),
            Type::Object(_) => return Err("an object has no index; write .field".into()),
            _ => return Err(operand.mismatch("a list or a map")),
        };
        if self.rules.unify(expected_key, key).is_none() {
            return Err(key.mismatch(&format!("the {expected_key} that indexes {operand}")));
        }
        Ok(if is_optional { Type::optional(element) } else { element })
    }
}

/// The calls that authors write because objects are `dyn` in Kubernetes, and that work as meant.
fn untyped_result(name: &str, types: &[Type]) -> Option<Type> {
    match (name, types) {
        (ADD, [Type::List(_), Type::List(_)]) => Some(Type::List(&Type::Dyn)),
        (EQUALS | NOT_EQUALS, [Type::Optional(_), _]) => None,
        (EQUALS | NOT_EQUALS, [_, Type::Null]) => Some(Type::Bool),
        _ => None,
    }
}

/// `operand.field`, or `operand.?field` if it is optional.
fn select(operand: Type, field: &str, is_optional: bool) -> EvalResult<Type> {
    let found = match operand {
        Type::Optional(inner) if !matches!(inner, Type::Optional(_)) => {
            return select(*inner, field, true);
        }
        Type::Map(_, value) => *value,
        Type::Dyn | Type::Unknown => Type::Dyn,
        Type::Object(fields) => {
            find(fields, field).ok_or_else(|| advice::unknown_field(field, fields))?
        }
        _ => return Err(advice::no_fields(operand, field)),
    };
    Ok(if is_optional { Type::optional(found) } else { found })
}

fn find(declarations: &[Declaration], name: &str) -> Option<Type> {
    let found = declarations.iter().find(|declaration| declaration.name == name)?;
    Some(found.value_type)
}

fn inside_optional(optional: Type) -> EvalResult<Type> {
    match optional {
        Type::Optional(inner) => Ok(*inner),
        Type::Dyn | Type::Unknown => Ok(optional),
        _ => Err(EvalError::from(format!(
            "it gives {optional}, not an optional; write [?key] or .?key"
        ))),
    }
}

fn loop_variables(range: Type, has_two_variables: bool) -> EvalResult<[Type; 2]> {
    match range {
        Type::List(element) if has_two_variables => Ok([Type::Int, *element]),
        Type::Map(key, value) => Ok([*key, *value]),
        _ => Ok([range.require_elements()?; 2]),
    }
}
