//! `preconditions`. They hold if one of `any` does, where there are any, and each of `all`.

use crate::json::{self, into_text};
use crate::object::Object;
use crate::operators::Operator;
use crate::reads::{DELETION, OPERATION, Reads};
use crate::variables::Variables;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const NOT_FOR_CREATE: &str = "is for an update or a deletion, but request.operation is always \
                                  CREATE: an object is judged as if it were being created";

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
    pub fn is_empty(&self) -> bool {
        self.any.is_empty() && self.all.is_empty()
    }

    /// Also refuses conditions that rule out CREATE, which is the only operation that a rule sees.
    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let mut rules_out_create = false;
        for condition in &self.any {
            match condition.check(reads)? {
                // The rest are never reached, so they may read what is not known, as `oldObject`.
                Some(true) => {
                    rules_out_create = false;
                    break;
                }
                Some(false) => rules_out_create = true,
                None => {}
            }
        }
        for condition in &self.all {
            rules_out_create |= condition.check(reads)? == Some(false);
        }
        if rules_out_create {
            return Err(format!("a precondition {NOT_FOR_CREATE}"));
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

fn any_holds(conditions: &[Condition], variables: &Variables) -> Result<bool, String> {
    for condition in conditions {
        if condition.holds(variables)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Condition {
    /// Whether it holds, if it reads only what is the same on every CREATE.
    fn check(&self, reads: &mut Reads) -> Result<Option<bool>, String> {
        // The earlier reads are set aside, to see what this condition reads by itself.
        let earlier = std::mem::take(&mut reads.path_prefixes);
        reads.add_value(&self.key)?;
        reads.add_value(&self.value)?;
        Operator::parse(&self.operator)?;
        let own = &reads.path_prefixes;
        let is_constant =
            !own.is_empty() && own.iter().all(|prefix| prefix == OPERATION || prefix == DELETION);
        reads.path_prefixes.extend(earlier);
        if !is_constant {
            return Ok(None);
        }
        self.holds(&Variables::for_trigger(&Object::default(), "")).map(Some)
    }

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
