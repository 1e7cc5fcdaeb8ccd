//! `context`, in which a rule defines variables of its own. Each entry sees those before it.

use crate::json::into_jmespath;
use crate::reads::Reads;
use crate::variables::Variables;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// Applied to `value` if there is one, and otherwise to the variables so far.
    jmes_path: String,
    /// Used if the result is null, or if `jmesPath` fails.
    default: Value,
}

impl Context {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let Self(entries) = self;
        for Entry { name, variable } in entries {
            if name.contains('.') || name == "request" || name == "target" {
                return Err(format!("a context variable named {name} is not supported"));
            }
            variable.check(reads)?;
            reads.variable_names.push(name.clone());
        }
        Ok(())
    }

    pub fn add_to(&self, variables: &mut Variables) {
        let Self(entries) = self;
        for Entry { name, variable } in entries {
            match variable.evaluate(variables) {
                Ok(value) => variables.set(name, value),
                Err(why) => variables.set_error(name, format!("variable {name}: {why}")),
            }
        }
    }
}

impl Definition {
    fn check(&self, reads: &mut Reads) -> Result<(), String> {
        reads.add_value(&self.value)?;
        reads.add_value(&self.default)?;
        if self.jmes_path.is_empty() {
            Ok(())
        } else if self.value.is_null() {
            reads.add_expression(&self.jmes_path)
        } else {
            reads.add_expression_on_value(&self.jmes_path)
        }
    }

    fn evaluate(&self, variables: &Variables) -> Result<Value, String> {
        let value = variables.render_strictly(&self.value)?;
        let result = if self.jmes_path.is_empty() {
            Ok(value)
        } else if value.is_null() {
            variables.evaluate(&self.jmes_path)
        } else {
            variables.evaluate_on(&self.jmes_path, &into_jmespath(value)?)
        };
        let has_default = !self.default.is_null();
        match result {
            // In a pattern the error means "not known", and the default is only one possibility.
            Err(why) if !has_default || variables.is_for_pattern() => Err(why),
            Ok(Value::Null) if !has_default => Err("it is null".to_owned()),
            Err(_) | Ok(Value::Null) => variables.render_strictly(&self.default),
            Ok(value) => Ok(value),
        }
    }
}
