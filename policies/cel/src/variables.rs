//! How a guest supplies the values of its variables.

use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use crate::value::{MapOrigin, Value};

pub trait Variables<'a> {
    /// The value of a variable that was declared. An object is given as a map.
    fn value(&self, variable: &str, fuel: &Fuel) -> EvalResult<Value<'a>>;

    /// `variable.field`, where that is cheaper to give than the whole variable.
    fn field(&self, _variable: &str, _field: &str) -> Option<Value<'a>> {
        None
    }

    /// The result of a function that was declared.
    fn call(&self, name: &str, _arguments: &[Value<'a>], _fuel: &Fuel) -> EvalResult<Value<'a>> {
        Err(format!("{name} is not supplied").into())
    }

    /// What a message calls the variable.
    fn describe(&self, variable: &str) -> String {
        variable.to_owned()
    }
}

/// For example, `account ci has no label "team"`.
pub fn missing_key_error(variables: &dyn Variables, origin: &MapOrigin, key: &str) -> EvalError {
    let owner = variables.describe(origin.variable);
    format!("{owner} has no {} {:?}", origin.noun, abridged(key)).into()
}
