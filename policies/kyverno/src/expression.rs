//! Evaluates JMESPath as Kyverno does.
//!
//! In plain JMESPath a missing key gives null. In Kyverno it is an error, unless it is within a
//! projection or `||` catches it. So `labels.team` fails where there is no such label, and
//! `labels.team || 'none'` does not.
//!
//! Only the nodes that this rule touches are walked here. The `jmespath` crate does the rest.

use crate::functions::{FUNCTIONS, compile_regex};
use jmespath::ast::Ast;
use jmespath::{ErrorReason, JmespathError, Rcvar, Runtime};
use std::fmt;
use std::sync::LazyLock;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(new_runtime);

pub enum ExpressionError {
    MissingKey(String),
    Other(String),
}

impl fmt::Display for ExpressionError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingKey(key) => write!(f, "there is no key {key:?}; give a default with ||"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

pub fn parse(expression: &str) -> Result<Ast, String> {
    jmespath::parse(expression).map_err(|error| error.reason.to_string())
}

/// Puts the expression before a message about it.
pub fn error_in(expression: &str, why: impl fmt::Display) -> String {
    format!("in {{{{ {expression} }}}}, {why}")
}

/// Refuses a call that could never work.
pub fn check_call(name: &str, arguments: &[Ast]) -> Result<(), String> {
    if RUNTIME.get_function(name).is_none() {
        return Err(format!("the function {name} is not supported"));
    }
    if let Some(function) = FUNCTIONS.iter().find(|function| function.name == name)
        && function.parameters.len() != arguments.len()
    {
        return Err(format!("{name}() takes {} arguments", function.parameters.len()));
    }
    if name.starts_with("regex_")
        && let Some(Ast::Literal { value, .. }) = arguments.first()
        && let Some(pattern) = value.as_string()
    {
        compile_regex(pattern)?;
    }
    Ok(())
}

pub fn evaluate(data: &Rcvar, ast: &Ast) -> Result<Rcvar, ExpressionError> {
    match ast {
        Ast::Field { name, .. } => {
            if data.as_object().is_some_and(|fields| !fields.contains_key(name)) {
                return Err(ExpressionError::MissingKey(name.clone()));
            }
            Ok(data.get_field(name))
        }
        Ast::Literal { value, .. } => Ok(value.clone()),
        Ast::Subexpr { lhs, rhs, .. } => {
            let left = evaluate(data, lhs)?;
            evaluate(&left, rhs)
        }
        Ast::Or { lhs, rhs, .. } => match evaluate(data, lhs) {
            Ok(left) if left.is_truthy() => Ok(left),
            Ok(_) | Err(ExpressionError::MissingKey(_)) => evaluate(data, rhs),
            Err(error) => Err(error),
        },
        Ast::And { lhs, rhs, .. } => {
            let left = evaluate(data, lhs)?;
            if left.is_truthy() { evaluate(data, rhs) } else { Ok(left) }
        }
        Ast::Not { offset, node } => {
            let node = Box::new(to_literal(data, node)?);
            interpret(data, &Ast::Not { offset: *offset, node })
        }
        Ast::Comparison { offset, comparator, lhs, rhs } => {
            let comparison = Ast::Comparison {
                offset: *offset,
                comparator: comparator.clone(),
                lhs: Box::new(to_literal(data, lhs)?),
                rhs: Box::new(to_literal(data, rhs)?),
            };
            interpret(data, &comparison)
        }
        Ast::Function { offset, name, args } => {
            let args = to_literals(data, args)?;
            interpret(data, &Ast::Function { offset: *offset, name: name.clone(), args })
        }
        Ast::MultiList { offset, elements } => {
            let elements = to_literals(data, elements)?;
            interpret(data, &Ast::MultiList { offset: *offset, elements })
        }
        other => interpret(data, other),
    }
}

/// Evaluates an operand here, so that the crate gets its value and never looks up its keys.
fn to_literal(data: &Rcvar, operand: &Ast) -> Result<Ast, ExpressionError> {
    let value = evaluate(data, operand)?;
    Ok(Ast::Literal { offset: 0, value })
}

fn to_literals(data: &Rcvar, operands: &[Ast]) -> Result<Vec<Ast>, ExpressionError> {
    operands.iter().map(|operand| to_literal(data, operand)).collect()
}

/// Hands a node to the `jmespath` crate.
fn interpret(data: &Rcvar, ast: &Ast) -> Result<Rcvar, ExpressionError> {
    let mut context = jmespath::Context::new("", &RUNTIME);
    jmespath::interpret(data, ast, &mut context).map_err(|error| match error.reason {
        ErrorReason::Parse(why) => ExpressionError::Other(why),
        ErrorReason::Runtime(why) => ExpressionError::Other(why.to_string()),
    })
}

fn new_runtime() -> Runtime {
    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    for function in FUNCTIONS {
        let call = move |arguments: &[Rcvar], _: &mut jmespath::Context| {
            function.call(arguments).map_err(|why| function_error(function.name, &why))
        };
        runtime.register_function(function.name, Box::new(call));
    }
    runtime
}

/// `Parse` is the crate's only kind of error that takes free text.
fn function_error(name: &str, why: &str) -> JmespathError {
    JmespathError::new("", 0, ErrorReason::Parse(format!("{name}(): {why}")))
}
