//! The functions that the `cel` crate runs: arithmetic, ordering, conversions, and the part of
//! the strings extension whose cost is known from its arguments.

use super::Outcome;
use super::value::{Value, abridged};
use crate::fuel::Fuel;
use cel::common::ast::{CallExpr, Expr};
use cel::objects::Key;
use cel::{Context, Env, IdedExpr};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut functions = Env::default().with_stdlib();
    // It fails only on a name that is taken.
    let _ = cel::extensions::strings(&mut functions);
    Arc::new(functions)
});

pub fn call<'a>(name: &str, is_method: bool, args: &[Value], fuel: &Fuel) -> Outcome<Value<'a>> {
    fuel.for_elements(60)?;
    if let ("indexOf" | "lastIndexOf", [Value::Text(text), Value::Text(part), ..]) = (name, args) {
        fuel.for_bytes(text.len().saturating_mul(part.len()))?;
    }
    let is_operator = !name.starts_with(char::is_alphabetic);
    let mut context =
        if is_operator { Context::empty() } else { Context::with_env(FUNCTIONS.clone()) };
    let mut variables = Vec::new();
    for (&value, variable) in args.iter().zip(["a", "b", "c", "d"]) {
        context.add_variable_from_value(variable, exported(value, fuel)?);
        variables.push(IdedExpr { id: 0, expr: Expr::Ident(variable.into()) });
    }
    let target = is_method.then(|| Box::new(variables.remove(0)));
    let expr = Expr::Call(CallExpr { func_name: name.into(), target, args: variables });
    Ok(match context.resolve(&IdedExpr { id: 0, expr }) {
        Ok(cel::Value::Bool(value)) => Value::Bool(value),
        Ok(cel::Value::Int(value)) => Value::Int(value),
        Ok(cel::Value::UInt(value)) => Value::Uint(value),
        Ok(cel::Value::Float(value)) => Value::Double(value),
        Ok(cel::Value::String(text)) => Value::Text(Arc::unwrap_or_clone(text).leak()),
        Ok(cel::Value::Bytes(bytes)) => Value::Bytes(Arc::unwrap_or_clone(bytes).leak()),
        Err(cel::ExecutionError::FunctionError { function, message }) => {
            return Err(format!("{function}: {}", abridged(&message)).into());
        }
        Err(
            error @ (cel::ExecutionError::Overflow(..)
            | cel::ExecutionError::DivisionByZero(_)
            | cel::ExecutionError::RemainderByZero(_)),
        ) => {
            return Err(error.to_string().into());
        }
        _ => {
            let types = Vec::from_iter(args.iter().map(Value::type_name)).join(", ");
            return Err(
                format!("{} does not apply to ({types})", name.trim_matches(['_', '@'])).into()
            );
        }
    })
}

/// An element of the list that `format` takes, which may print a number in 400 digits.
fn printed(value: Value, fuel: &Fuel) -> Outcome<cel::Value> {
    fuel.for_elements(if matches!(value, Value::Double(_)) { 4000 } else { 100 })?;
    exported(value, fuel)
}

fn exported(value: Value, fuel: &Fuel) -> Outcome<cel::Value> {
    // It may be copied several times, and decoded.
    fuel.for_elements(15)?;
    Ok(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => value.into(),
        Value::Int(value) => value.into(),
        Value::Uint(value) => value.into(),
        Value::Double(value) => value.into(),
        Value::Text(text) | Value::Type(text) => {
            fuel.for_bytes(4 * text.len()).map(|()| text.into())?
        }
        Value::Bytes(bytes) => fuel.for_bytes(4 * bytes.len()).map(|()| bytes.to_vec().into())?,
        Value::List(list) => {
            list.iter().map(|it| printed(*it, fuel)).collect::<Outcome<Vec<_>>>()?.into()
        }
        Value::Map(_) | Value::Keys(..) => {
            let mut map: HashMap<Key, cel::Value> = HashMap::new();
            for &(key, value) in value.entries(fuel)? {
                let key = exported(key, fuel)?.try_into().map_err(|_| key.is_not("a map's key"))?;
                map.insert(key, printed(value, fuel)?);
            }
            map.into()
        }
        Value::Optional(_) => return Err(value.is_not("a value")),
    })
}
