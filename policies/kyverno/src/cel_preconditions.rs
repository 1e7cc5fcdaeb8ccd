//! `celPreconditions`: CEL expressions over `object`, the trigger, which must all be true.
//!
//! In Kubernetes `object` is `dyn`, so `object.metadata.labels.frozen != true` loads and is always
//! true. Here it is declared with the fields that a policy is told, so that is refused, and so is
//! any other field.

use crate::kind::Kind;
use crate::object::{AUTOMOUNT, Object, PULL_SECRETS};
use crate::reads::Reads;
use sakeeper_cel::{Declaration, EvalError, EvalResult, Expression, Fuel, Type, Value, Variables};
use serde::{Deserialize, Serialize};

const API_VERSION: Declaration = Declaration::new("apiVersion", Type::String);
const KIND: Declaration = Declaration::new("kind", Type::String);
const NAME: Declaration = Declaration::new("name", Type::String);
const NAMESPACE: Declaration = Declaration::new("namespace", Type::String);
const LABELS: Declaration = Declaration::new("labels", Type::STRING_MAP);
const ANNOTATIONS: Declaration = Declaration::new("annotations", Type::STRING_MAP);

const NAMESPACE_TYPE: Type = Type::Object(&[
    API_VERSION,
    KIND,
    Declaration::new("metadata", Type::Object(&[NAME, LABELS, ANNOTATIONS])),
]);
const ACCOUNT_TYPE: Type = Type::Object(&[
    API_VERSION,
    KIND,
    Declaration::new("metadata", Type::Object(&[NAME, NAMESPACE, LABELS, ANNOTATIONS])),
    Declaration::new(AUTOMOUNT, Type::Bool),
    Declaration::new(PULL_SECRETS, Type::List(&Type::Object(&[NAME]))),
]);

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CelPreconditions(Vec<CelPrecondition>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CelPrecondition {
    name: String,
    expression: Expression,
}

/// The value of `object`, which is the only variable.
struct Trigger<'a>(&'a serde_json::Value);

impl<'a> Variables<'a> for Trigger<'a> {
    fn value(&self, _variable: &str, fuel: &Fuel) -> EvalResult<Value<'a>> {
        Value::from_json(self.0, fuel)
    }
}

impl CelPreconditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        for condition in &self.0 {
            condition.check(reads).map_err(|error| condition.describe(error))?;
        }
        Ok(())
    }

    /// Why they do not hold. `None`: they do. As with Kubernetes' `matchConditions`, one that is
    /// false hides the failure of another.
    pub fn unmet(
        &self,
        trigger: &Object,
        namespace: &str,
        fuel: &Fuel,
    ) -> Result<Option<String>, String> {
        if self.is_empty() {
            return Ok(None);
        }
        let json = trigger.to_json(namespace);
        let mut result = Ok(None);
        for condition in &self.0 {
            match condition.expression.evaluate(&Trigger(&json), fuel).and_then(Value::to_bool) {
                Ok(false) => {
                    return Ok(Some(format!("celPrecondition {} is false", condition.name)));
                }
                Err(error) if result.is_ok() => result = Err(condition.describe(error)),
                _ => {}
            }
        }
        result
    }
}

impl CelPrecondition {
    fn check(&self, reads: &mut Reads) -> EvalResult<()> {
        let object_type = match reads.trigger_kind {
            Kind::Namespace => NAMESPACE_TYPE,
            Kind::ServiceAccount => ACCOUNT_TYPE,
        };
        self.expression.check(&[Declaration::new("object", object_type)])?.require_bool()?;
        for read in self.expression.reads() {
            add_read(&read.path, reads).map_err(|why| EvalError::from(why).at(read.position))?;
        }
        Ok(())
    }

    fn describe(&self, error: EvalError) -> String {
        let position = error.position.unwrap_or(self.expression.position());
        format!("celPrecondition {}: {} ({position})", self.name, error.message)
    }
}

/// An object without labels has no `labels`, and to read from those is an error. So one key is not
/// enough to ask for: the map must be there exactly if the object has it.
fn add_read(path: &[&str], reads: &mut Reads) -> Result<(), String> {
    let mut keys = path.get(1..).unwrap_or_default();
    match keys {
        ["metadata", "labels", _, ..] if reads.trigger_kind == Kind::Namespace => {
            // Every namespace has this one.
            reads.add_label(Kind::Namespace, "kubernetes.io/metadata.name");
        }
        ["metadata", "labels" | "annotations", ..] => keys = &keys[..2],
        _ => {}
    }
    reads.add_trigger_path(keys)
}
