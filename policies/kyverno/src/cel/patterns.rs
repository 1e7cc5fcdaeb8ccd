//! Works out what a policy's expressions could give in a namespace, as [patterns](crate::pattern).

use super::library::{self, Applied};
use super::program::{Field, Variable};
use crate::kind::Kind;
use crate::object::NAME_LABEL;
use crate::pattern::ANY;
use sakeeper_cel::{EvalResult, PatternVariables};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Patterns<'a> {
    trigger_kind: Kind,
    namespace: &'a str,
    variables: BTreeMap<&'a str, Vec<Value>>,
    /// All that `generator.Apply` could be given.
    pub applied: Vec<Applied>,
}

impl<'a> Patterns<'a> {
    pub fn new(
        definitions: &'a [Variable],
        trigger_kind: Kind,
        namespace: &'a str,
    ) -> Result<Self, String> {
        let mut patterns =
            Self { trigger_kind, namespace, variables: BTreeMap::new(), applied: Vec::new() };
        for Variable { name, definition } in definitions {
            let alternatives = patterns.of(definition)?;
            patterns.variables.insert(name, alternatives);
        }
        Ok(patterns)
    }

    /// The result fits one of these.
    pub fn of(&mut self, field: &Field) -> Result<Vec<Value>, String> {
        field.expression.patterns(self).map_err(|error| field.describe(error))
    }
}

impl PatternVariables for Patterns<'_> {
    fn value(&self, variable: &str) -> Vec<Value> {
        let name = self.namespace;
        let is_namespace = self.trigger_kind == Kind::Namespace;
        let labels = json!({NAME_LABEL: name, ANY: ANY});
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        vec![match variable {
            "namespaceObject" => namespace,
            "object" if is_namespace => namespace,
            "object" => json!({"metadata": {"namespace": name}}),
            "request" if is_namespace => json!({"name": name, "namespace": name}),
            "request" => json!({"namespace": name}),
            _ => json!(ANY),
        }]
    }

    fn field(&self, variable: &str, field: &str) -> Option<Vec<Value>> {
        if variable != "variables" {
            return None;
        }
        self.variables.get(field).cloned()
    }

    fn call(&mut self, name: &str, arguments: &[Value]) -> EvalResult<Value> {
        Ok(library::call(name, arguments, &mut self.applied)?)
    }
}
