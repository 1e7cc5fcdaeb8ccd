//! Works out what the rules read, without running them.
//!
//! sakeeper tells a policy only a part of each object, and only the keys that it asks for. So
//! `{{ request.object.metadata.labels.team }}` adds the label `team` to what this module asks for,
//! and `{{ request.userInfo }}`, which no policy is told, refuses its rule.

use crate::expression;
use crate::kind::Kind;
use crate::object::{AUTOMOUNT, DELETION_TIMESTAMP, PULL_SECRETS};
use crate::template::{self, Part};
use jmespath::ast::Ast;
use sakeeper_guest::v2::{AccountInput, Glob, Inputs, Keys};
use serde_json::Value;
use std::collections::BTreeSet;

/// Stands for a nested variable, so that the expression around it can be parsed.
const NESTED: &str = "__inner__";

pub const OPERATION: &str = "request.operation";
/// Among the path prefixes, it stands for the fields that tell whether the trigger is being deleted.
pub const DELETION: &str = "(deletion)";

/// A policy is told some of what is under each of these, and not the rest.
const PARTLY_KNOWN: [&str; 7] = [
    "",
    "request",
    "request.object",
    "request.object.metadata",
    "request.object.status",
    "target",
    "target.metadata",
];

/// The keys that lead from the variables to a value, such as `request`, `object`, `kind`.
type Path = [String];

pub struct Reads {
    /// What the rules so far need from sakeeper.
    pub inputs: Inputs,
    /// The kind that the current rule matches.
    pub trigger_kind: Kind,
    /// The variables that the current rule has, beside `request`.
    pub variable_names: Vec<String>,
    /// The first two keys of each path that the current rule reads, such as `request.operation`.
    pub path_prefixes: BTreeSet<String>,
}

/// A path that leads into the trigger or a target.
struct ObjectPath<'a> {
    kind: Kind,
    /// The keys within that object.
    keys: &'a [&'a str],
}

impl Default for Reads {
    fn default() -> Self {
        let mut inputs = Inputs::namespace_only();
        inputs.namespace_labels = Some(BTreeSet::new());
        inputs.namespace_annotations = Some(BTreeSet::new());
        inputs.account_labels = Some(BTreeSet::new());
        inputs.account_annotations = Some(BTreeSet::new());
        Self {
            inputs,
            trigger_kind: Kind::Namespace,
            variable_names: Vec::new(),
            path_prefixes: BTreeSet::new(),
        }
    }
}

impl Reads {
    pub fn begin_rule(&mut self, trigger_kind: Kind) {
        self.trigger_kind = trigger_kind;
        self.variable_names.clear();
        self.path_prefixes.clear();
    }

    /// Once a rule needs all accounts together, no other rule can have them batched.
    pub fn add_accounts(&mut self, how: AccountInput) {
        if self.inputs.accounts != AccountInput::Together {
            self.inputs.accounts = how;
        }
    }

    pub fn add_label(&mut self, kind: Kind, key: &str) {
        match kind {
            Kind::Namespace => add_key(&mut self.inputs.namespace_labels, key),
            Kind::ServiceAccount => add_key(&mut self.inputs.account_labels, key),
        }
    }

    pub fn add_annotation(&mut self, kind: Kind, key: &str) {
        match kind {
            Kind::Namespace => add_key(&mut self.inputs.namespace_annotations, key),
            Kind::ServiceAccount => add_key(&mut self.inputs.account_annotations, key),
        }
    }

    /// Adds what the variables in a value read, also those in the keys of its maps.
    pub fn add_value(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::String(text) => self.add_text(text)?,
            Value::Array(items) => {
                for item in items {
                    self.add_value(item)?;
                }
            }
            Value::Object(map) => {
                for (key, item) in map {
                    self.add_text(key)?;
                    self.add_value(item)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn add_text(&mut self, text: &str) -> Result<(), String> {
        let has_reference = template::has_reference(text);
        for part in template::parse(text)? {
            match part {
                Part::Text(part) if has_reference && part.contains("$(") => {
                    return Err(format!("the reference in {text:?} is not supported"));
                }
                Part::Text(_) => {}
                Part::Variable(expression) => self.add_expression(expression)?,
            }
        }
        Ok(())
    }

    /// `keys` lead from the variables to a value.
    pub fn add_keys(&mut self, keys: &[&str]) -> Result<(), String> {
        let path: Vec<String> = keys.iter().map(|key| key.to_string()).collect();
        self.add_path(&path)
    }

    /// `keys` lead into the trigger, or into its namespace, whichever is of this kind.
    pub fn add_object_keys(&mut self, kind: Kind, keys: &[&str]) -> Result<(), String> {
        let trigger_kind = std::mem::replace(&mut self.trigger_kind, kind);
        let added = self.add_keys(&[&["request", "object"], keys].concat());
        self.trigger_kind = trigger_kind;
        added
    }

    /// For an expression that starts from the variables, as most do.
    pub fn add_expression(&mut self, expression: &str) -> Result<(), String> {
        self.add_expression_at(expression, Some(&[]))
    }

    /// For an expression that is applied to a given value. Only its nested variables read anything.
    pub fn add_expression_on_value(&mut self, expression: &str) -> Result<(), String> {
        self.add_expression_at(expression, None)
    }

    fn add_expression_at(&mut self, written: &str, current: Option<&Path>) -> Result<(), String> {
        let filled = template::fill_nested(written, |nested, _is_quoted| {
            self.add_expression(nested)?;
            Ok(NESTED.to_owned())
        })?;
        // A name does not parse as an index or as a JSON literal, and a number does.
        let filled = filled.replace(&format!("[{NESTED}]"), "[0]");
        let filled = filled.replace(&format!("`{NESTED}`"), "`0`");
        let ast = expression::parse(&filled).map_err(|why| expression::error_in(written, why))?;
        self.add_node(&ast, current).map_err(|why| expression::error_in(written, why))
    }

    /// For a node whose whole value is used.
    fn add_node(&mut self, ast: &Ast, current: Option<&Path>) -> Result<(), String> {
        match self.follow(ast, current)? {
            Some(path) => self.add_path(&path),
            None => Ok(()),
        }
    }

    /// The path that a node leads to from `current`, which is JMESPath's `@`.
    ///
    /// `None` is a value that was computed. All that went into it has been added already.
    fn follow(&mut self, ast: &Ast, current: Option<&Path>) -> Result<Option<Vec<String>>, String> {
        match ast {
            Ast::Identity { .. } => return Ok(current.map(Path::to_vec)),
            Ast::Field { name, .. } => {
                let Some(current) = current else { return Ok(None) };
                let mut path = current.to_vec();
                path.push(name.clone());
                return Ok(Some(path));
            }
            Ast::Subexpr { lhs, rhs, .. } => {
                let left = self.follow(lhs, current)?;
                // Even a literal on the right needs the left to exist.
                if let Some(path) = &left
                    && !PARTLY_KNOWN.contains(&path.join(".").as_str())
                {
                    self.check_known(path)?;
                }
                return self.follow(rhs, left.as_deref());
            }
            Ast::Literal { .. } => {}
            Ast::Index { .. } | Ast::Slice { .. } => {
                if let Some(path) = current {
                    self.add_path(path)?;
                }
            }
            Ast::Comparison { lhs, rhs, .. }
            | Ast::And { lhs, rhs, .. }
            | Ast::Or { lhs, rhs, .. }
            | Ast::Condition { predicate: lhs, then: rhs, .. } => {
                self.add_node(lhs, current)?;
                self.add_node(rhs, current)?;
            }
            Ast::Projection { lhs, rhs, .. } => {
                self.add_node(lhs, current)?;
                self.add_node(rhs, None)?;
            }
            Ast::Flatten { node, .. } | Ast::Not { node, .. } | Ast::ObjectValues { node, .. } => {
                self.add_node(node, current)?;
            }
            Ast::Expref { ast, .. } => self.add_node(ast, None)?,
            Ast::MultiList { elements, .. } => {
                for element in elements {
                    self.add_node(element, current)?;
                }
            }
            Ast::MultiHash { elements, .. } => {
                for element in elements {
                    self.add_node(&element.value, current)?;
                }
            }
            Ast::Function { name, args, .. } => {
                expression::check_call(name, args)?;
                for argument in args {
                    self.add_node(argument, current)?;
                }
            }
        }
        Ok(None)
    }

    fn add_path(&mut self, path: &Path) -> Result<(), String> {
        self.check_known(path)?;
        let keys: Vec<&str> = path.iter().map(String::as_str).collect();
        let prefix = match keys[..] {
            ["request", "object", "metadata", DELETION_TIMESTAMP]
            | ["request", "object", "status", "phase"] => DELETION.to_owned(),
            _ => keys.get(..2).unwrap_or(&keys).join("."),
        };
        self.path_prefixes.insert(prefix);

        let Some(ObjectPath { kind, keys }) = self.object_path(&keys) else { return Ok(()) };
        match keys {
            ["metadata", "labels"] => self.add_label(kind, "*"),
            ["metadata", "labels", key, ..] => self.add_label(kind, key),
            ["metadata", "annotations"] => self.add_annotation(kind, "*"),
            ["metadata", "annotations", key, ..] => self.add_annotation(kind, key),
            [AUTOMOUNT | PULL_SECRETS, ..] => self.inputs.account_fields = true,
            _ => {}
        }
        Ok(())
    }

    /// Refuses a path unless a policy is told all that is under it.
    fn check_known(&self, path: &Path) -> Result<(), String> {
        let keys: Vec<&str> = path.iter().map(String::as_str).collect();
        if self.is_known(&keys) {
            return Ok(());
        }
        let shown = if path.is_empty() { "@".to_owned() } else { path.join(".") };
        Err(format!("{shown} is not known to sakeeper's policies"))
    }

    fn is_known(&self, keys: &[&str]) -> bool {
        if let Some(path) = self.object_path(keys) {
            return path.is_known();
        }
        match keys {
            [] => false,
            ["request", "operation" | "name" | "namespace"] => true,
            [variable, ..] => self.has_variable(variable),
        }
    }

    fn object_path<'a>(&self, keys: &'a [&'a str]) -> Option<ObjectPath<'a>> {
        match keys {
            ["request", "object", keys @ ..] => Some(ObjectPath { kind: self.trigger_kind, keys }),
            ["target", keys @ ..] if self.has_variable("target") => {
                Some(ObjectPath { kind: Kind::ServiceAccount, keys })
            }
            _ => None,
        }
    }

    fn has_variable(&self, name: &str) -> bool {
        self.variable_names.iter().any(|defined| defined == name)
    }
}

impl ObjectPath<'_> {
    fn is_known(&self) -> bool {
        match self.keys {
            ["apiVersion" | "kind"] => true,
            ["metadata", "name" | "namespace" | "labels" | "annotations", ..] => true,
            ["metadata", DELETION_TIMESTAMP] => true,
            ["status", "phase"] => self.kind == Kind::Namespace,
            [AUTOMOUNT | PULL_SECRETS, ..] => self.kind == Kind::ServiceAccount,
            _ => false,
        }
    }
}

/// A key with a wildcard or a variable in it could be any key, so all of them are asked for.
fn add_key(keys: &mut Keys, key: &str) {
    if key.contains(Glob::WILDCARDS) || key.contains(NESTED) || key.contains("{{") {
        *keys = None;
    } else if let Some(keys) = keys {
        keys.insert(key.to_owned());
    }
}
