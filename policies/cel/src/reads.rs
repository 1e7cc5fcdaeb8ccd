//! Finds what an expression reads, so that a guest can ask the host for no more than that.
//!
//! For example, `has(object.labels.team)` reads `object`, `labels`, `team`, while
//! `object.labels.size()` reads `object`, `labels` and so all that is under it.

use crate::error::Position;
use crate::tree::{Node, Op};
use cel::common::ast::operators::{EQUALS, IN, INDEX, NOT_EQUALS, OPT_INDEX};

/// The result may depend on whether this path exists, and on all that is under it.
pub struct Read<'a> {
    /// The variable, and then the keys.
    pub path: Vec<&'a str>,
    pub position: Position,
}

pub fn collect<'a>(node: &'a Node, reads: &mut Vec<Read<'a>>) {
    if compares_variable_with_null(node) {
        return;
    }
    if let Some(read) = as_read(node) {
        reads.push(read);
        return;
    }
    for argument in &node.args {
        collect(argument, reads);
    }
}

pub fn reads_variable(node: &Node, variable: &str) -> bool {
    match &node.op {
        Op::Path(path) => path.variable == variable,
        _ => node.args.iter().any(|argument| reads_variable(argument, variable)),
    }
}

/// `object != null` depends on nothing in the object.
fn compares_variable_with_null(node: &Node) -> bool {
    match (&node.op, node.args.as_slice()) {
        (Op::Function(name), [Node { op: Op::Path(path), .. }, Node { op: Op::Null, .. }]) => {
            (name == EQUALS || name == NOT_EQUALS) && path.keys.is_empty()
        }
        _ => false,
    }
}

/// `has(map.key)`, `map.?key`, `map[?'key']` and `'key' in map` read no more than `map.key` does.
fn as_read(node: &Node) -> Option<Read<'_>> {
    let (operand, key) = match (&node.op, node.args.as_slice()) {
        (Op::Path(path), _) => {
            let mut names = vec![path.variable.as_str()];
            names.extend(path.keys.iter().map(|key| key.name.as_str()));
            return Some(Read { path: names, position: node.position });
        }
        (Op::Has(field) | Op::Select { field, .. }, [operand]) => (operand, field),
        (Op::Function(name), [operand, Node { op: Op::String(key), .. }])
            if name == INDEX || name == OPT_INDEX =>
        {
            (operand, key)
        }
        (Op::Function(name), [Node { op: Op::String(key), .. }, operand]) if name == IN => {
            (operand, key)
        }
        _ => return None,
    };
    let mut read = as_read(operand)?;
    read.path.push(key);
    Some(read)
}
