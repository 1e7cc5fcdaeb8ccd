//! The checks, in the order in which they run.
//!
//! Types are first checked as Kubernetes does it, where `dyn(x)` goes with everything. That would
//! let `dyn(label) != true` through, which is true for every label. So they are checked again with
//! `dyn(x)` as what `x` is.

use super::checker::Checker;
use super::constants;
use super::unify::Rules;
use crate::error::EvalResult;
use crate::tree::{Node, Op};
use crate::types::{Declaration, Type};

pub fn check(root: &Node, variables: &[Declaration]) -> EvalResult<Type> {
    let mut result_type = Checker::new(variables, Rules::Kubernetes).check(root)?;
    if calls_dyn(root) {
        result_type =
            Checker::new(variables, Rules::ThroughDyn).check(root).map_err(|mut error| {
                error.message.push_str("; dyn(…) does not change that");
                error
            })?;
    }
    constants::check(root)?;
    Ok(result_type)
}

/// There is no second pass, because in a manifest `dyn(x)` only serves to mix types.
pub fn check_as_manifest(root: &Node, variables: &[Declaration]) -> EvalResult<Type> {
    let result_type = Checker::for_manifest(variables).check(root)?;
    constants::check(root)?;
    Ok(result_type)
}

fn calls_dyn(node: &Node) -> bool {
    matches!(&node.op, Op::Function(name) if name == "dyn") || node.args.iter().any(calls_dyn)
}
