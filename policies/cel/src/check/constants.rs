//! Refuses a part of an expression that fails whatever the variables hold.
//!
//! A part that reads no variable is simply evaluated. For example, `int('ten')` is refused, and so
//! is the pattern in `name.matches('(')`.

use super::advice::always_fails;
use crate::error::EvalResult;
use crate::evaluate::evaluate;
use crate::fuel::{Fuel, FuelBudget};
use crate::functions::regex;
use crate::tree::{Node, Op};
use crate::value::Value;
use crate::variables::Variables;
use cel::common::ast::operators::{DIVIDE, MODULO};

/// Each part has this much, so that a costly one cannot hide a slip in the next.
const FUEL_PER_PART: u64 = 20_000;
/// For all parts of one expression. A part that needs more is left to run in each namespace.
const SHARED_FUEL: u64 = 1_000_000;

struct NoVariables;

impl<'a> Variables<'a> for NoVariables {
    fn value(&self, _variable: &str, _fuel: &Fuel) -> EvalResult<Value<'a>> {
        Err("it reads a variable".into())
    }
}

pub fn check(root: &Node) -> EvalResult<()> {
    constant_value(root, 0, &mut FuelBudget::with_minimum(FUEL_PER_PART, SHARED_FUEL))?;
    Ok(())
}

/// Checks a node that has `local_count` locals around it, and gives its value if that is constant.
fn constant_value<'a>(
    node: &'a Node,
    local_count: usize,
    budget: &mut FuelBudget,
) -> EvalResult<Option<Value<'a>>> {
    let is_macro = matches!(node.op, Op::Loop { .. } | Op::OptMap { .. });
    let mut args = Vec::new();
    for (index, argument) in node.args.iter().enumerate() {
        let added_locals = if is_macro && index > 0 { 2 } else { 0 };
        args.push(constant_value(argument, local_count + added_locals, budget)?);
    }
    let checked = budget.spend(|fuel| check_arguments(&node.op, &args, fuel));
    checked.map_err(|error| error.at(node.position))?;
    if !is_constant(node, local_count) {
        return Ok(None);
    }
    budget.spend(|fuel| match evaluate(node, &NoVariables, vec![Value::Null; local_count], fuel) {
        _ if fuel.has_run_out() => Ok(None),
        Ok(value) => Ok(Some(value)),
        Err(error) => Err(always_fails(error)),
    })
}

/// Refuses the constant arguments with which a call fails, whatever the others are.
fn check_arguments(op: &Op, args: &[Option<Value>], fuel: &Fuel) -> EvalResult<()> {
    let name = match op {
        Op::Function(name) | Op::Method(name) => name.as_str(),
        Op::Map if has_repeated_key(args, fuel) => {
            return Err(always_fails("a map has the same key twice".into()));
        }
        _ => return Ok(()),
    };
    match (name, args) {
        ("matches" | "find" | "findAll", [_, Some(Value::String(pattern)), ..]) => {
            regex::compile(pattern, &Fuel::new(u64::MAX))?;
            Ok(())
        }
        (DIVIDE | MODULO, [_, Some(Value::Int(0) | Value::Uint(0))]) => {
            Err(always_fails("it divides by zero".into()))
        }
        ("charAt" | "substring", [_, Some(Value::Int(..0)), ..])
        | ("substring" | "indexOf" | "lastIndexOf", [_, _, Some(Value::Int(..0))]) => {
            Err(always_fails("an index cannot be negative".into()))
        }
        ("substring", [_, Some(Value::Int(start)), Some(Value::Int(end))]) if end < start => {
            Err(always_fails("the substring ends before it starts".into()))
        }
        _ => Ok(()),
    }
}

fn has_repeated_key(keys_and_values: &[Option<Value>], fuel: &Fuel) -> bool {
    let mut earlier: Vec<Value> = Vec::new();
    for key in keys_and_values.iter().step_by(2).flatten() {
        for other in &earlier {
            match other.equals(*key, fuel) {
                Ok(true) => return true,
                Ok(false) => {}
                Err(_out_of_fuel) => return false,
            }
        }
        earlier.push(*key);
    }
    false
}

/// Whether it reads no variable, and none of the locals around it.
fn is_constant(node: &Node, local_count: usize) -> bool {
    match node.op {
        Op::Path(_) | Op::GuestFunction(_) => false,
        Op::Local(index) => index >= local_count,
        _ => node.args.iter().all(|argument| is_constant(argument, local_count)),
    }
}
