//! The variables that a rule has, and their evaluation.
//!
//! The `jmespath` crate does most of that. Only the nodes that Kyverno treats differently are
//! walked here: outside a projection a missing key is an error, unless `||` catches it.

use crate::objects::{ANY, Object, Reader};
use crate::reads::Reads;
use crate::template::{self, Part};
use crate::{Outcome, functions};
use jmespath::ast::Ast;
use jmespath::{Rcvar, Variable};
use sakeeper_guest::v2::Kept;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const OWN_NAMESPACE: [&str; 2] = ["request.namespace", "request.object.metadata.namespace"];

#[derive(Default, Serialize, Deserialize)]
pub struct Context(Vec<Entry>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    variable: Definition,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Definition {
    value: Value,
    jmes_path: String,
    default: Value,
}

impl Context {
    pub fn check(&self, reads: &mut Reads) -> Outcome<()> {
        for Entry { name, variable: Definition { value, jmes_path, default } } in &self.0 {
            if name.contains('.') || ["request", "target"].contains(&name.as_str()) {
                return Err(format!("a context variable named {name} is not supported"));
            }
            reads.value(value).and_then(|()| reads.value(default))?;
            if !jmes_path.is_empty() {
                reads.expression(jmes_path, value.is_null())?;
            }
            reads.variables.push(name.clone());
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Scope {
    values: BTreeMap<String, Rcvar>,
    /// As in Kyverno, a variable that fails is an error only where it is used.
    failures: BTreeMap<String, String>,
    /// For a sketch, which has [`ANY`] for whatever varies: its namespace, and more ways to spell that.
    sketched: Option<(String, &'static [&'static str])>,
    /// What is rendered in place of a variable that fails. `None`: rendering fails.
    stand_in: Option<&'static str>,
}

enum Failure {
    Missing(String),
    Other(String),
}

impl Scope {
    pub fn new(trigger: &Object, namespace: &str) -> Self {
        let request = json!({"operation": "CREATE", "name": trigger.name, "namespace": namespace, "object": trigger.to_json(namespace)});
        Self::default().with("request", Ok(request))
    }

    /// One in which nothing is known of the trigger but its namespace.
    pub fn sketch(trigger: crate::matching::Kind, namespace: &str) -> Self {
        let is_namespace = trigger == crate::matching::Kind::Namespace;
        let names: &[&str] =
            if is_namespace { &["request.name", "request.object.metadata.name"] } else { &[] };
        Self {
            sketched: Some((namespace.to_owned(), names)),
            stand_in: Some(ANY),
            ..Self::default()
        }
        .with("request", Err(String::new()))
    }

    /// The same, but going on past a variable that fails, to find what can be computed without it.
    pub fn salvaging(&self) -> Self {
        Self { stand_in: Some(Kept::UNKNOWN), ..self.clone() }
    }

    pub fn reader(&self) -> Reader {
        Reader { is_sketch: self.sketched.is_some() }
    }

    pub fn with(mut self, name: &str, value: Outcome<Value>) -> Self {
        self.values.remove(name);
        self.failures.remove(name);
        match value.and_then(variable) {
            Ok(value) => _ = self.values.insert(name.to_owned(), value),
            Err(why) => _ = self.failures.insert(name.to_owned(), why),
        }
        self
    }

    pub fn with_context(self, context: &Context) -> Self {
        context.0.iter().fold(self, |scope, Entry { name, variable }| {
            let value = scope.define(variable).map_err(|why| format!("variable {name}: {why}"));
            scope.with(name, value)
        })
    }

    fn define(&self, Definition { value, jmes_path, default }: &Definition) -> Outcome<Value> {
        let found = match (self.fill(value, false)?, jmes_path.is_empty()) {
            (value, true) => Ok(value),
            (Value::Null, false) => self.evaluate(jmes_path),
            (value, false) => self.search(jmes_path, Some(variable(value)?)),
        };
        match found {
            Err(why) if default.is_null() || self.sketched.is_some() => Err(why),
            Ok(Value::Null) if default.is_null() => Err("it is null".to_owned()),
            Err(_) | Ok(Value::Null) => self.fill(default, false),
            found => found,
        }
    }

    /// Fills in the variables in every text of a value.
    pub fn render(&self, value: &Value) -> Outcome<Value> {
        self.fill(value, self.stand_in.is_some())
    }

    fn fill(&self, value: &Value, guesses: bool) -> Outcome<Value> {
        match value {
            Value::String(text) => self.fill_text(text, guesses),
            Value::Array(items) => items.iter().map(|item| self.fill(item, guesses)).collect(),
            Value::Object(map) => {
                let entry = |(key, item): (&String, &Value)| {
                    Ok((as_text(self.fill_text(key, guesses)?), self.fill(item, guesses)?))
                };
                map.iter().map(entry).collect::<Outcome<_>>().map(Value::Object)
            }
            other => Ok(other.clone()),
        }
    }

    /// A text that is one variable keeps that one's type.
    fn fill_text(&self, text: &str, guesses: bool) -> Outcome<Value> {
        let guess = |why| if guesses { self.stand_in.ok_or(why) } else { Err(why) };
        let value =
            |expression| self.evaluate(expression).or_else(|why| guess(why).map(Value::from));
        match template::parts(text)?[..] {
            [Part::Variable(only)] => value(only),
            ref parts => {
                let piece = |part: &Part<'_>| match *part {
                    Part::Text(text) => Ok(text.to_owned()),
                    Part::Variable(inner) => {
                        match self.fill_text(&format!("{{{{ {inner} }}}}"), guesses)? {
                            Value::Null => {
                                guess(format!("{{{{ {inner} }}}} is null")).map(str::to_owned)
                            }
                            value => Ok(as_text(value)),
                        }
                    }
                };
                parts.iter().map(piece).collect::<Outcome<String>>().map(Value::from)
            }
        }
    }

    pub fn evaluate(&self, expression: &str) -> Outcome<Value> {
        match &self.sketched {
            Some((namespace, more))
                if OWN_NAMESPACE.iter().chain(*more).any(|it| *it == expression) =>
            {
                Ok(json!(namespace))
            }
            _ => self.search(expression, None),
        }
    }

    fn search(&self, expression: &str, within: Option<Rcvar>) -> Outcome<Value> {
        // Text from a tenant must stay text, where Kyverno would let it change the expression.
        let filled = template::fill(expression, |inner, is_quoted| {
            let text = as_text(self.evaluate(inner)?);
            let is_safe = |c: char| {
                c.is_ascii_alphanumeric() || c == '_' || (is_quoted && !"'\"`\\".contains(c))
            };
            text.chars().all(is_safe).then_some(text).ok_or(format!(
                "{{{{ {inner} }}}} has a character that would change the expression around it"
            ))
        })?;
        let explained = |why| format!("in {{{{ {expression} }}}}, {why}");
        let ast = jmespath::parse(&filled).map_err(|error| explained(error.reason.to_string()))?;
        if within.is_none() && !self.failures.is_empty() {
            let mut reads =
                Reads { trigger: crate::matching::Kind::ServiceAccount, ..Reads::default() };
            reads.variables.extend(
                self.values
                    .keys()
                    .chain(self.failures.keys())
                    .filter(|it| *it != "request")
                    .cloned(),
            );
            reads.expression(&filled, true)?;
            if let Some(why) =
                reads.roots.iter().find_map(|path| self.failures.get(path.split('.').next()?))
            {
                return Err(why.clone());
            }
        }
        let root = within.unwrap_or_else(|| Rcvar::new(Variable::Object(self.values.clone())));
        match walk(&root, &ast) {
            Ok(found) => serde_json::to_value(&*found).map_err(|why| explained(why.to_string())),
            Err(Failure::Missing(key)) => {
                Err(explained(format!("there is no key {key:?}; give a default with ||")))
            }
            Err(Failure::Other(why)) => Err(explained(why)),
        }
    }
}

pub fn variable(value: Value) -> Outcome<Rcvar> {
    Variable::try_from(value).map(Rcvar::new).map_err(|error| error.reason.to_string())
}

pub fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn walk(data: &Rcvar, ast: &Ast) -> Result<Rcvar, Failure> {
    let known = |ast| walk(data, ast).map(|value| Ast::Literal { offset: 0, value });
    let reduced = match ast {
        Ast::Field { name, .. } if data.as_object().is_some_and(|it| !it.contains_key(name)) => {
            return Err(Failure::Missing(name.clone()));
        }
        Ast::Field { name, .. } => return Ok(data.get_field(name)),
        Ast::Literal { value, .. } => return Ok(value.clone()),
        Ast::Subexpr { lhs, rhs, .. } => return walk(&walk(data, lhs)?, rhs),
        Ast::Or { lhs, rhs, .. } => match walk(data, lhs) {
            Ok(left) if left.is_truthy() => return Ok(left),
            Ok(_) | Err(Failure::Missing(_)) => return walk(data, rhs),
            failure => return failure,
        },
        Ast::And { lhs, rhs, .. } => {
            return walk(data, lhs)
                .and_then(|left| if left.is_truthy() { walk(data, rhs) } else { Ok(left) });
        }
        Ast::Not { offset, node } => &Ast::Not { offset: *offset, node: known(node)?.into() },
        Ast::Comparison { offset, comparator, lhs, rhs } => &Ast::Comparison {
            offset: *offset,
            comparator: comparator.clone(),
            lhs: known(lhs)?.into(),
            rhs: known(rhs)?.into(),
        },
        Ast::Function { offset, name, args } => &Ast::Function {
            offset: *offset,
            name: name.clone(),
            args: args.iter().map(known).collect::<Result<_, _>>()?,
        },
        Ast::MultiList { offset, elements } => &Ast::MultiList {
            offset: *offset,
            elements: elements.iter().map(known).collect::<Result<_, _>>()?,
        },
        other => other,
    };
    functions::interpret(data, reduced).map_err(Failure::Other)
}
