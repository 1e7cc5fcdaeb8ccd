//! The values of an expression's variables, for one trigger.
//!
//! As in Kyverno, each of a policy's `variables` is computed when it is first used. So one that
//! reads a missing label does no harm until then.

use super::library::{self, Applied};
use super::program::{Field, Variable};
use crate::object::Object;
use sakeeper_cel::{EvalError, EvalResult, Fuel, Value, Variables};
use serde_json::{Value as Json, json};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

/// A request to create an object.
pub struct Trigger<'a> {
    object: Json,
    request: Json,
    namespace: &'a Json,
}

impl<'a> Trigger<'a> {
    pub fn new(object: &Object, namespace: &'a Json) -> Self {
        let namespace_name = namespace["metadata"]["name"].as_str().unwrap_or_default();
        Self {
            object: object.to_json(namespace_name),
            request: json!({"operation": "CREATE", "name": object.name, "namespace": namespace_name}),
            namespace,
        }
    }
}

pub struct Scope<'a> {
    definitions: &'a [Variable],
    trigger: Option<&'a Trigger<'a>>,
    fuel: &'a Fuel,
    computed: RefCell<BTreeMap<&'a str, Result<Value<'a>, String>>>,
    /// Why the variable that was just asked for has no value.
    failure: Cell<Option<String>>,
    applied: RefCell<Vec<Applied>>,
}

impl<'a> Scope<'a> {
    pub fn new(definitions: &'a [Variable], trigger: &'a Trigger, fuel: &'a Fuel) -> Self {
        Self { trigger: Some(trigger), ..Self::without_trigger(definitions, fuel) }
    }

    /// It knows only what all triggers share: `request.operation` and `oldObject`.
    pub fn without_trigger(definitions: &'a [Variable], fuel: &'a Fuel) -> Self {
        Self {
            definitions,
            trigger: None,
            fuel,
            computed: RefCell::default(),
            failure: Cell::default(),
            applied: RefCell::default(),
        }
    }

    pub fn evaluate(&self, field: &'a Field) -> Result<Json, String> {
        let value = field.expression.evaluate(self, self.fuel);
        value.and_then(|value| value.to_json(self.fuel)).map_err(|error| field.describe(error))
    }

    /// What `generator.Apply` was given since this was last called.
    pub fn take_applied(&self) -> Vec<Applied> {
        self.applied.take()
    }

    fn variable(&self, name: &str) -> Option<Result<Value<'a>, String>> {
        if let Some(result) = self.computed.borrow().get(name) {
            return Some(result.clone());
        }
        let Variable { name, definition } =
            self.definitions.iter().find(|variable| variable.name == name)?;
        let result = definition.expression.evaluate(self, self.fuel);
        let result = result.map_err(|error| definition.describe(error));
        self.computed.borrow_mut().insert(name, result.clone());
        Some(result)
    }
}

impl<'a> Variables<'a> for Scope<'a> {
    fn field(&self, variable: &str, field: &str) -> Option<Value<'a>> {
        match (variable, field) {
            ("request", "operation") => Some(Value::String("CREATE")),
            ("variables", _) => match self.variable(field)? {
                Ok(value) => Some(value),
                // The evaluator now asks for all of `variables`, and gets this error.
                Err(why) => {
                    self.failure.set(Some(why));
                    None
                }
            },
            _ => None,
        }
    }

    fn value(&self, variable: &str, fuel: &Fuel) -> EvalResult<Value<'a>> {
        match (variable, self.trigger) {
            ("variables", _) => {
                Err(self.failure.take().unwrap_or_else(|| "write variables.NAME".to_owned()).into())
            }
            ("oldObject", _) => Ok(Value::Null),
            ("namespaceObject", Some(trigger)) => Value::from_json(trigger.namespace, fuel),
            ("request", Some(trigger)) => Value::from_json(&trigger.request, fuel),
            (_, Some(trigger)) => Value::from_json(&trigger.object, fuel),
            (_, None) => Err("there is no trigger".into()),
        }
    }

    fn call(&self, name: &str, arguments: &[Value<'a>], fuel: &Fuel) -> EvalResult<Value<'a>> {
        let mut as_json = Vec::new();
        for argument in arguments {
            as_json.push(argument.to_json(fuel)?);
        }
        let result = library::call(name, &as_json, &mut self.applied.borrow_mut());
        Value::from_json(Box::leak(Box::new(result.map_err(EvalError::from)?)), fuel)
    }
}
