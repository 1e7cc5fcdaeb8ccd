//! Checks each expression against the variables that it has, and records what it reads.
//!
//! In Kubernetes `object` is `dyn`, so `object.metadata.labels.frozen != true` loads and is always
//! true. Here it is declared with the fields that a policy is told, so that is refused, and so is
//! any other field.

use super::library;
use super::program::{Field, Variable};
use crate::kind::Kind;
use crate::object::{AUTOMOUNT, DELETION_TIMESTAMP, NAME_LABEL, PULL_SECRETS};
use crate::reads::Reads;
use sakeeper_cel::{Declaration, EvalError, Type};

const API_VERSION: Declaration = Declaration::new("apiVersion", Type::String);
const KIND: Declaration = Declaration::new("kind", Type::String);
const NAME: Declaration = Declaration::new("name", Type::String);
const NAMESPACE: Declaration = Declaration::new("namespace", Type::String);
const LABELS: Declaration = Declaration::new("labels", Type::STRING_MAP);
const ANNOTATIONS: Declaration = Declaration::new("annotations", Type::STRING_MAP);
const DELETION: Declaration = Declaration::new(DELETION_TIMESTAMP, Type::String);

const NAMESPACE_TYPE: Type = Type::Object(&[
    API_VERSION,
    KIND,
    Declaration::new("metadata", Type::Object(&[NAME, LABELS, ANNOTATIONS, DELETION])),
    Declaration::new("status", Type::Object(&[Declaration::new("phase", Type::String)])),
]);
const ACCOUNT_TYPE: Type = Type::Object(&[
    API_VERSION,
    KIND,
    Declaration::new("metadata", Type::Object(&[NAME, NAMESPACE, LABELS, ANNOTATIONS, DELETION])),
    Declaration::new(AUTOMOUNT, Type::Bool),
    Declaration::new(PULL_SECRETS, Type::List(&Type::Object(&[NAME]))),
]);
const REQUEST_TYPE: Type =
    Type::Object(&[Declaration::new("operation", Type::String), NAME, NAMESPACE]);
const OLD_OBJECT: Declaration = Declaration::new("oldObject", Type::Dyn);

pub struct Declarations {
    object_type: Type,
    /// The fields of `variables`, so far.
    variables: Vec<Declaration>,
}

impl Declarations {
    pub fn new(trigger_kind: Kind) -> Self {
        let object_type = match trigger_kind {
            Kind::Namespace => NAMESPACE_TYPE,
            Kind::ServiceAccount => ACCOUNT_TYPE,
        };
        Self { object_type, variables: Vec::new() }
    }

    /// A variable sees only those before it.
    pub fn add_variable(&mut self, variable: &Variable, reads: &mut Reads) -> Result<(), String> {
        let Variable { name, definition } = variable;
        if self.variables.iter().any(|earlier| earlier.name == name) {
            return Err(format!("variable {name} is defined twice"));
        }
        let value_type = self.check(definition, &[], reads)?;
        self.variables.push(Declaration::new(name.clone().leak(), value_type));
        Ok(())
    }

    pub fn check_condition(&self, condition: &Field, reads: &mut Reads) -> Result<(), String> {
        let all = [&self.objects()[..], &[OLD_OBJECT]].concat();
        let checked = condition.expression.check_as_manifest(&all).and_then(Type::require_bool);
        checked.map_err(|error| condition.describe(error))?;
        add_reads(condition, reads)
    }

    /// For any other expression. It may call `functions`, beside those that all may call.
    pub fn check(
        &self,
        field: &Field,
        functions: &[Declaration],
        reads: &mut Reads,
    ) -> Result<Type, String> {
        let all = [&self.objects()[..], &library::FUNCTIONS, functions].concat();
        let checked = field.expression.check_as_manifest(&all);
        let value_type = checked.map_err(|error| field.describe(error))?;
        add_reads(field, reads)?;
        Ok(value_type)
    }

    fn objects(&self) -> [Declaration; 4] {
        [
            Declaration::new("object", self.object_type),
            Declaration::new("namespaceObject", NAMESPACE_TYPE),
            Declaration::new("request", REQUEST_TYPE),
            Declaration::new("variables", Type::Object(self.variables.clone().leak())),
        ]
    }
}

fn add_reads(field: &Field, reads: &mut Reads) -> Result<(), String> {
    for read in field.expression.reads() {
        let added = match read.path.as_slice() {
            ["object", keys @ ..] => add_object_read(reads.trigger_kind, keys, reads),
            ["namespaceObject", keys @ ..] => add_object_read(Kind::Namespace, keys, reads),
            ["request", ..] => reads.add_keys(&read.path),
            ["variables"] => Err("write variables.NAME".to_owned()),
            _ => Ok(()),
        };
        added.map_err(|why| field.describe(EvalError::from(why).at(read.position)))?;
    }
    Ok(())
}

/// An object without labels has no `labels`, and to read from those is an error. So one key is not
/// enough to ask for: the map must be there exactly if the object has it.
fn add_object_read(kind: Kind, mut keys: &[&str], reads: &mut Reads) -> Result<(), String> {
    match keys {
        // Every namespace has this label.
        ["metadata", "labels", _, ..] if kind == Kind::Namespace => {
            reads.add_label(Kind::Namespace, NAME_LABEL);
        }
        ["metadata", "labels" | "annotations", ..] => keys = &keys[..2],
        _ => {}
    }
    reads.add_object_keys(kind, keys)
}
