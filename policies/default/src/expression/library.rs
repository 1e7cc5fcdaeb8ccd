//! The functions that the `cel` crate runs: arithmetic, ordering, conversions, and the part of
//! the strings extension whose cost is known from its arguments.

use super::signatures::MAX_ARGUMENTS;
use super::value::Value;
use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use cel::common::ast::{CallExpr, Expr};
use cel::objects::Key;
use cel::{Context, Env, ExecutionError, IdedExpr};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

const ARGUMENT_NAMES: [&str; MAX_ARGUMENTS] = ["a", "b", "c", "d"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::default().with_stdlib();
    // It fails only on a name that is taken.
    let _ = cel::extensions::strings(&mut environment);
    Arc::new(environment)
});

/// Binds the arguments to variables, and has the crate evaluate `name(a, b)` or `a.name(b)`.
pub fn call<'a>(name: &str, is_method: bool, args: &[Value], fuel: &Fuel) -> EvalResult<Value<'a>> {
    fuel.charge_elements(60)?;
    if matches!(name, "indexOf" | "lastIndexOf")
        && let [Value::String(text), Value::String(part), ..] = args
    {
        fuel.charge_bytes(text.len().saturating_mul(part.len()))?;
    }

    // An operator needs no environment, which is costly to set up.
    let is_operator = !name.starts_with(char::is_alphabetic);
    let mut context =
        if is_operator { Context::empty() } else { Context::with_env(ENVIRONMENT.clone()) };
    let mut variables = Vec::new();
    for (&value, variable) in args.iter().zip(ARGUMENT_NAMES) {
        context.add_variable_from_value(variable, to_cel(value, fuel)?);
        variables.push(IdedExpr { id: 0, expr: Expr::Ident(variable.into()) });
    }
    let target = if is_method { Some(Box::new(variables.remove(0))) } else { None };
    let expr = Expr::Call(CallExpr { func_name: name.into(), target, args: variables });

    match context.resolve(&IdedExpr { id: 0, expr }) {
        Ok(result) => from_cel(result).ok_or_else(|| wrong_types_error(name, args)),
        Err(error) => Err(call_error(error, name, args)),
    }
}

fn call_error(error: ExecutionError, name: &str, args: &[Value]) -> EvalError {
    match error {
        ExecutionError::FunctionError { function, message } => {
            format!("{function}: {}", abridged(&message)).into()
        }
        ExecutionError::Overflow(..)
        | ExecutionError::DivisionByZero(_)
        | ExecutionError::RemainderByZero(_) => error.to_string().into(),
        _ => wrong_types_error(name, args),
    }
}

fn wrong_types_error(name: &str, args: &[Value]) -> EvalError {
    let name_as_written = name.trim_matches(['_', '@']);
    let types: Vec<&str> = args.iter().map(Value::type_name).collect();
    format!("{name_as_written} does not apply to ({})", types.join(", ")).into()
}

/// Returns `None` for anything but a scalar.
fn from_cel<'a>(value: cel::Value) -> Option<Value<'a>> {
    match value {
        cel::Value::Bool(value) => Some(Value::Bool(value)),
        cel::Value::Int(value) => Some(Value::Int(value)),
        cel::Value::UInt(value) => Some(Value::Uint(value)),
        cel::Value::Float(value) => Some(Value::Double(value)),
        cel::Value::String(text) => Some(Value::String(Arc::unwrap_or_clone(text).leak())),
        cel::Value::Bytes(bytes) => Some(Value::Bytes(Arc::unwrap_or_clone(bytes).leak())),
        _ => None,
    }
}

fn to_cel(value: Value, fuel: &Fuel) -> EvalResult<cel::Value> {
    // The crate may copy the value several times, and decode it.
    fuel.charge_elements(15)?;
    match value {
        Value::Null => Ok(cel::Value::Null),
        Value::Bool(value) => Ok(value.into()),
        Value::Int(value) => Ok(value.into()),
        Value::Uint(value) => Ok(value.into()),
        Value::Double(value) => Ok(value.into()),
        Value::String(text) | Value::Type(text) => {
            fuel.charge_bytes(4 * text.len())?;
            Ok(text.into())
        }
        Value::Bytes(bytes) => {
            fuel.charge_bytes(4 * bytes.len())?;
            Ok(bytes.to_vec().into())
        }
        Value::List(list) => {
            let mut elements = Vec::new();
            for &element in list {
                elements.push(element_to_cel(element, fuel)?);
            }
            Ok(elements.into())
        }
        Value::Map(_) | Value::Metadata(..) => {
            let mut map: HashMap<Key, cel::Value> = HashMap::new();
            for &(key, element) in value.entries(fuel)? {
                let Ok(cel_key) = to_cel(key, fuel)?.try_into() else {
                    return Err(key.type_error("a map's key"));
                };
                map.insert(cel_key, element_to_cel(element, fuel)?);
            }
            Ok(map.into())
        }
        Value::Optional(_) => Err(value.type_error("a value")),
    }
}

/// An element of a list or a map costs more, because `format` may print a number in 400 digits.
fn element_to_cel(element: Value, fuel: &Fuel) -> EvalResult<cel::Value> {
    let cost = if matches!(element, Value::Double(_)) { 4000 } else { 100 };
    fuel.charge_elements(cost)?;
    to_cel(element, fuel)
}
