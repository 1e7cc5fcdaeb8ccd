//! `preconditions`. They hold if one of `any` does, where there are any, and each of `all`.

use crate::json::{self, into_text};
use crate::object::Object;
use crate::operators::Operator;
use crate::reads::Reads;
use crate::variables::Variables;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NOT_FOR_CREATE: &str = "a precondition needs request.operation to be other than CREATE, \
                              and an object is judged as if it were being created";

#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Conditions {
    any: Vec<Condition>,
    all: Vec<Condition>,
}

/// The usual way to write preconditions: a map that may have both lists.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Both {
    any: Vec<Condition>,
    all: Vec<Condition>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    key: Value,
    operator: String,
    #[serde(default)]
    value: Value,
    /// Accepted and ignored.
    #[serde(default, skip_serializing, rename = "message")]
    _message: Value,
}

impl TryFrom<Value> for Conditions {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        // The older form is a bare list, all of which must hold.
        let written = if written.is_array() { json!({"all": written}) } else { written };
        let Both { any, all } = json::deserialize(&written)?;
        Ok(Self { any, all })
    }
}

impl Conditions {
    /// Also refuses conditions that rule out CREATE, which is the only operation that a rule sees.
    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let any_on_create = check_list(&self.any, reads)?;
        if any_on_create.contains(&false) && !any_on_create.contains(&true) {
            return Err(NOT_FOR_CREATE.into());
        }
        let all_on_create = check_list(&self.all, reads)?;
        if all_on_create.contains(&false) {
            return Err(NOT_FOR_CREATE.into());
        }
        Ok(())
    }

    /// Why they do not hold. `None`: they do. As in Kyverno, it stops once the answer is known.
    pub fn unmet(&self, variables: &Variables) -> Result<Option<String>, String> {
        if !self.any.is_empty() && !any_holds(&self.any, variables)? {
            let reasons: Vec<String> = self.any.iter().map(Condition::unmet_message).collect();
            return Ok(Some(reasons.join(", and ")));
        }
        for condition in &self.all {
            if !condition.holds(variables)? {
                return Ok(Some(condition.unmet_message()));
            }
        }
        Ok(None)
    }
}

/// Checks each condition. For each that reads only `request.operation`, returns whether it holds
/// on CREATE.
fn check_list(conditions: &[Condition], reads: &mut Reads) -> Result<Vec<bool>, String> {
    let mut on_create = Vec::new();
    for condition in conditions {
        // The earlier reads are set aside, to see what this condition reads by itself.
        let earlier = std::mem::take(&mut reads.path_prefixes);
        reads.add_value(&condition.key)?;
        reads.add_value(&condition.value)?;
        Operator::parse(&condition.operator)?;
        if reads.path_prefixes.iter().eq(["request.operation"]) {
            let variables = Variables::for_trigger(&Object::default(), "");
            on_create.push(condition.holds(&variables)?);
        }
        reads.path_prefixes.extend(earlier);
    }
    Ok(on_create)
}

fn any_holds(conditions: &[Condition], variables: &Variables) -> Result<bool, String> {
    for condition in conditions {
        if condition.holds(variables)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Condition {
    fn holds(&self, variables: &Variables) -> Result<bool, String> {
        let key = variables.render(&self.key)?;
        let value = variables.render(&self.value)?;
        let operator = Operator::parse(&self.operator)?;
        Ok(operator.holds(&key, &value))
    }

    fn unmet_message(&self) -> String {
        format!("`{} {} {}` is false", into_text(self.key.clone()), self.operator, self.value)
    }
}
