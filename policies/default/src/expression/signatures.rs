//! The functions and methods that exist, so that a call that can never succeed is refused with the
//! settings.

use super::regex;
use super::tree::{Node, Op};
use crate::fuel::Fuel;

/// The most arguments that any call takes, counting a method's receiver.
pub const MAX_ARGUMENTS: usize = 4;

struct Signature {
    name: &'static str,
    /// Each number of arguments that it accepts, not counting a method's receiver.
    argument_counts: &'static [usize],
}

const FUNCTIONS: &[Signature] = &[
    Signature { name: "bool", argument_counts: &[1] },
    Signature { name: "bytes", argument_counts: &[1] },
    Signature { name: "double", argument_counts: &[1] },
    Signature { name: "dyn", argument_counts: &[1] },
    Signature { name: "int", argument_counts: &[1] },
    Signature { name: "matches", argument_counts: &[2] },
    Signature { name: "optional.none", argument_counts: &[0] },
    Signature { name: "optional.of", argument_counts: &[1] },
    Signature { name: "optional.ofNonZeroValue", argument_counts: &[1] },
    Signature { name: "size", argument_counts: &[1] },
    Signature { name: "string", argument_counts: &[1] },
    Signature { name: "strings.quote", argument_counts: &[1] },
    Signature { name: "type", argument_counts: &[1] },
    Signature { name: "uint", argument_counts: &[1] },
];

const METHODS: &[Signature] = &[
    Signature { name: "charAt", argument_counts: &[1] },
    Signature { name: "contains", argument_counts: &[1] },
    Signature { name: "endsWith", argument_counts: &[1] },
    Signature { name: "format", argument_counts: &[1] },
    Signature { name: "hasValue", argument_counts: &[0] },
    Signature { name: "indexOf", argument_counts: &[1, 2] },
    Signature { name: "join", argument_counts: &[0, 1] },
    Signature { name: "lastIndexOf", argument_counts: &[1, 2] },
    Signature { name: "lowerAscii", argument_counts: &[0] },
    Signature { name: "matches", argument_counts: &[1] },
    Signature { name: "or", argument_counts: &[1] },
    Signature { name: "orValue", argument_counts: &[1] },
    Signature { name: "replace", argument_counts: &[2, 3] },
    Signature { name: "reverse", argument_counts: &[0] },
    Signature { name: "size", argument_counts: &[0] },
    Signature { name: "split", argument_counts: &[1, 2] },
    Signature { name: "startsWith", argument_counts: &[1] },
    Signature { name: "substring", argument_counts: &[1, 2] },
    Signature { name: "trim", argument_counts: &[0] },
    Signature { name: "upperAscii", argument_counts: &[0] },
    Signature { name: "value", argument_counts: &[0] },
];

/// For a method, the first of `args` is the receiver.
pub fn check_call(name: &str, is_method: bool, args: &[Node]) -> Result<(), String> {
    if is_operator(name) {
        return Ok(());
    }
    let signatures = if is_method { METHODS } else { FUNCTIONS };
    let Some(signature) = find(signatures, name) else {
        return Err(not_found_message(name, is_method));
    };

    let given = if is_method { args.len() - 1 } else { args.len() };
    if !signature.argument_counts.contains(&given) {
        let counts: Vec<String> = signature.argument_counts.iter().map(usize::to_string).collect();
        return Err(format!("{name} takes {} arguments, not {given}", counts.join(" or ")));
    }

    if name == "matches"
        && let Some(last) = args.last()
        && let Op::String(pattern) = &last.op
    {
        let unlimited = Fuel::new(u64::MAX);
        regex::compile(pattern, &unlimited).map_err(|error| error.message)?;
    }
    Ok(())
}

/// The parser gives operators names such as `_+_`, `!_` and `@in`.
fn is_operator(name: &str) -> bool {
    const SYMBOLS: &str = "?[&|=<>+-*/%!@";
    name.starts_with(['_', '@', '!', '-']) && name.contains(|character| SYMBOLS.contains(character))
}

fn find(signatures: &'static [Signature], name: &str) -> Option<&'static Signature> {
    signatures.iter().find(|signature| signature.name == name)
}

fn not_found_message(name: &str, is_method: bool) -> String {
    if is_method && find(FUNCTIONS, name).is_some() {
        format!("{name} is no method; write {name}(…)")
    } else if !is_method && find(METHODS, name).is_some() {
        format!("{name} is a method; write value.{name}(…)")
    } else {
        format!("unknown function {name:?}; the manual lists those that exist")
    }
}
