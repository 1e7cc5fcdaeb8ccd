//! What a rule's expressions read. One that reads what a policy is not told refuses its rule.

use crate::matching::Kind;
use crate::objects::{AUTOMOUNT, PULL_SECRETS};
use crate::template::{self, Part};
use crate::{Outcome, functions};
use jmespath::ast::Ast;
use sakeeper_guest::v2::{AccountInput, Glob, Inputs};
use serde_json::Value;
use std::collections::BTreeSet;

/// Stands for an inner variable, so that the outer expression can be parsed.
const INNER: &str = "__inner__";

/// Keys from the root. `None`: a value that is no part of the root, or all of which was read.
type Path = Option<Vec<String>>;

pub struct Reads {
    pub inputs: Inputs,
    pub trigger: Kind,
    /// The variables that the rule has, beside `request`.
    pub variables: Vec<String>,
    /// Each path's first two keys, such as `request.operation`.
    pub roots: BTreeSet<String>,
}

impl Default for Reads {
    fn default() -> Self {
        let (mut inputs, none) = (Inputs::namespace_only(), Some(BTreeSet::new()));
        (inputs.namespace_labels, inputs.namespace_annotations) = (none.clone(), none.clone());
        (inputs.account_labels, inputs.account_annotations) = (none.clone(), none);
        Self { inputs, trigger: Kind::Namespace, variables: Vec::new(), roots: BTreeSet::new() }
    }
}

impl Reads {
    pub fn begin_rule(&mut self, trigger: Kind) {
        (self.trigger, self.variables, self.roots) = (trigger, Vec::new(), BTreeSet::new());
    }

    pub fn accounts(&mut self, how: AccountInput) {
        if self.inputs.accounts != AccountInput::Together {
            self.inputs.accounts = how;
        }
    }

    /// A key with a wildcard or a variable in it may be any.
    pub fn key(&mut self, of: Kind, map: &str, key: &str) {
        let keys = match (of, map) {
            (Kind::Namespace, "labels") => &mut self.inputs.namespace_labels,
            (Kind::Namespace, _) => &mut self.inputs.namespace_annotations,
            (_, "labels") => &mut self.inputs.account_labels,
            _ => &mut self.inputs.account_annotations,
        };
        keys.take_if(|_| {
            key.contains(Glob::WILDCARDS) || key.contains(INNER) || key.contains("{{")
        });
        keys.iter_mut().for_each(|keys| _ = keys.insert(key.to_owned()));
    }

    /// The variables in any text of a value.
    pub fn value(&mut self, value: &Value) -> Outcome<()> {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter().try_for_each(|item| self.value(item)),
            Value::Object(map) => map
                .iter()
                .try_for_each(|(key, item)| self.text(key).and_then(|()| self.value(item))),
            _ => Ok(()),
        }
    }

    fn text(&mut self, text: &str) -> Outcome<()> {
        template::parts(text)?.into_iter().try_for_each(|part| match part {
            Part::Text(text) if text.contains("$(") => {
                Err(format!("the reference in {text:?} is not supported"))
            }
            Part::Text(_) => Ok(()),
            Part::Variable(expression) => self.expression(expression, true),
        })
    }

    /// Unless it is `on_root`, it is applied to some other value.
    pub fn expression(&mut self, expression: &str, on_root: bool) -> Outcome<()> {
        let filled = template::fill(expression, |inner, _| {
            self.expression(inner, true).map(|()| INNER.to_owned())
        })?;
        let filled =
            filled.replace(&format!("[{INNER}]"), "[0]").replace(&format!("`{INNER}`"), "`0`");
        let ast = jmespath::parse(&filled).map_err(|error| error.reason.to_string());
        let checked = ast.and_then(|ast| self.read(&ast, &on_root.then(Vec::new)));
        checked.map_err(|why| format!("in {{{{ {expression} }}}}, {why}"))
    }

    /// For a node whose value is used whole.
    fn read(&mut self, ast: &Ast, at: &Path) -> Outcome<()> {
        self.follow(ast, at)?.map_or(Ok(()), |path| self.note(&path))
    }

    fn follow(&mut self, ast: &Ast, at: &Path) -> Outcome<Path> {
        match ast {
            Ast::Identity { .. } => return Ok(at.clone()),
            Ast::Field { name, .. } => {
                return Ok(at.clone().map(|path| [path, vec![name.clone()]].concat()));
            }
            Ast::Subexpr { lhs, rhs, .. } => {
                let left = self.follow(lhs, at)?;
                // Even a literal on the right needs the left to exist.
                left.iter().filter(|path| !is_whole(path)).try_for_each(|path| self.allow(path))?;
                return self.follow(rhs, &left);
            }
            Ast::Literal { .. } => {}
            Ast::Index { .. } | Ast::Slice { .. } => {
                at.iter().try_for_each(|path| self.note(path))?
            }
            Ast::Comparison { lhs, rhs, .. }
            | Ast::And { lhs, rhs, .. }
            | Ast::Or { lhs, rhs, .. }
            | Ast::Condition { predicate: lhs, then: rhs, .. } => {
                self.read(lhs, at).and_then(|()| self.read(rhs, at))?;
            }
            Ast::Projection { lhs, rhs, .. } => {
                self.read(lhs, at).and_then(|()| self.read(rhs, &None))?
            }
            Ast::Flatten { node, .. } | Ast::Not { node, .. } | Ast::ObjectValues { node, .. } => {
                self.read(node, at)?
            }
            Ast::Expref { ast, .. } => self.read(ast, &None)?,
            Ast::MultiList { elements, .. } => {
                elements.iter().try_for_each(|it| self.read(it, at))?
            }
            Ast::MultiHash { elements, .. } => {
                elements.iter().try_for_each(|it| self.read(&it.value, at))?
            }
            Ast::Function { name, args, .. } => {
                functions::check(name, args)?;
                args.iter().try_for_each(|it| self.read(it, at))?;
            }
        }
        Ok(None)
    }

    /// The object that a path leads into, and the keys within it.
    fn within<'a>(&self, keys: &'a [&'a str]) -> Option<(Kind, &'a [&'a str])> {
        match keys {
            ["request", "object", rest @ ..] => Some((self.trigger, rest)),
            ["target", rest @ ..] if self.variables.iter().any(|it| it == "target") => {
                Some((Kind::ServiceAccount, rest))
            }
            _ => None,
        }
    }

    fn allow(&self, path: &[String]) -> Outcome<()> {
        let keys = Vec::from_iter(path.iter().map(String::as_str));
        let is_known = match (self.within(&keys), &keys[..]) {
            (
                Some((
                    _,
                    ["apiVersion" | "kind"]
                    | ["metadata", "name" | "namespace" | "labels" | "annotations", ..],
                )),
                _,
            ) => true,
            (Some((Kind::ServiceAccount, [AUTOMOUNT | PULL_SECRETS, ..])), _) => true,
            (Some(_), _) | (_, []) => false,
            (_, ["request", "operation" | "name" | "namespace"]) => true,
            (_, [root, ..]) => self.variables.iter().any(|it| it == root),
        };
        let shown = if path.is_empty() { "@".to_owned() } else { path.join(".") };
        is_known.then_some(()).ok_or(format!("{shown} is not known to sakeeper's policies"))
    }

    fn note(&mut self, path: &[String]) -> Outcome<()> {
        self.allow(path)?;
        let keys = Vec::from_iter(path.iter().map(String::as_str));
        self.roots.insert(keys[..keys.len().min(2)].join("."));
        match self.within(&keys) {
            Some((of, ["metadata", map @ ("labels" | "annotations"), rest @ ..])) => {
                self.key(of, map, rest.first().unwrap_or(&"*"))
            }
            Some((_, [AUTOMOUNT | PULL_SECRETS, ..])) => self.inputs.account_fields = true,
            _ => {}
        }
        Ok(())
    }
}

/// Whether it has parts that a policy is told, and parts that it is not.
fn is_whole(path: &[String]) -> bool {
    ["", "request", "request.object", "request.object.metadata", "target", "target.metadata"]
        .contains(&path.join(".").as_str())
}
