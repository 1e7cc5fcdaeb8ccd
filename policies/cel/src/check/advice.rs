//! The messages of the check. Each says what is wrong, and the likely fix where there is one.

use super::signatures::{self, Signature};
use super::unify::Rules;
use crate::error::EvalError;
use crate::tree::{Node, Op};
use crate::types::{Declaration, Type};
use cel::common::ast::operators::{
    ADD, EQUALS, IN, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_EQUALS,
};

pub const NEGATIVE_INDEX: &str = "an index cannot be negative; write .last().value() for the last";

pub fn always_fails(mut cause: EvalError) -> EvalError {
    cause.message.insert_str(0, "this always fails: ");
    cause
}

pub fn unknown_variable(name: &str, variables: &[Declaration]) -> EvalError {
    let mut message = format!("unknown variable {name:?}; {}", suggest(name, variables));
    // `team` for the label of that name is the usual slip.
    if !variables.iter().any(|variable| is_near(name, variable.name))
        && let Some(Declaration { name: variable, value_type: Type::Object(fields) }) =
            variables.first()
        && let Some(map) = fields.iter().find(|field| field.value_type == Type::STRING_MAP)
    {
        message += &format!(", as in {variable}.{}['key']", map.name);
    }
    message.into()
}

pub fn unknown_field(name: &str, fields: &[Declaration]) -> EvalError {
    if fields.is_empty() {
        return format!("unknown field {name:?}; this has none that can be read").into();
    }
    format!("unknown field {name:?}; {}", suggest(name, fields)).into()
}

pub fn no_fields(operand: Type, field: &str) -> EvalError {
    let advice = if !signatures::of_method(field).is_empty() {
        format!("; write .{field}()")
    } else if operand == Type::String {
        "; write a key that has a dot in brackets, as in ['example.com/team']".to_owned()
    } else {
        String::new()
    };
    format!("{operand} has no field {field:?}{advice}").into()
}

pub fn mixed_types(first: Type, second: Type) -> EvalError {
    format!("a list or a map cannot mix {first} and {second}; {}", make_alike(first, second)).into()
}

pub fn different_branches(first: Type, second: Type) -> EvalError {
    format!("the two sides of ?: give {first} and {second}; {}", make_alike(first, second)).into()
}

pub fn unknown_function(name: &str, is_method: bool) -> EvalError {
    let message = if let Some(library) = signatures::missing_library(name) {
        format!("{name} belongs to Kubernetes' {library}, which sakeeper does not have")
    } else if let Some(arguments) = macro_arguments(name) {
        format!("write {name} as value.{name}({arguments})")
    } else if name == "has" {
        "write has as has(map.key), or write 'key' in map".to_owned()
    } else if is_method && !signatures::of_function(name).is_empty() {
        format!("{name} is no method; write {name}(…)")
    } else if !is_method && !signatures::of_method(name).is_empty() {
        format!("{name} is a method; write value.{name}(…)")
    } else {
        format!("unknown function {name:?}; the manual lists those that exist")
    };
    message.into()
}

/// For a call that no signature fits. `types` are those of the `args`.
pub fn wrong_arguments(name: &str, is_method: bool, args: &[Node], types: &[Type]) -> EvalError {
    let signatures =
        if is_method { signatures::of_method(name) } else { signatures::of_function(name) };
    if !signatures.iter().any(|signature| signature.args.len() == args.len()) {
        return wrong_count(name, is_method, signatures, args.len());
    }
    let name_as_written = name.trim_matches(['_', '@']);
    let mut message = format!("{name_as_written} does not apply to {}", type_list(types));
    if let Some(fix) = likely_fix(name, signatures, args, types) {
        message = format!("{message}; {fix}");
    } else if name == name_as_written {
        let accepted: Vec<String> =
            signatures.iter().map(|signature| type_list(signature.args)).collect();
        message = format!("{message}, only to {}", alternatives(&accepted));
    }
    message.into()
}

fn wrong_count(name: &str, is_method: bool, signatures: &[Signature], given: usize) -> EvalError {
    let receivers = usize::from(is_method);
    let mut counts: Vec<String> = Vec::new();
    for signature in signatures {
        let count = (signature.args.len() - receivers).to_string();
        if !counts.contains(&count) {
            counts.push(count);
        }
    }
    format!("{name} takes {} arguments, not {}", alternatives(&counts), given - receivers).into()
}

fn likely_fix(
    name: &str,
    signatures: &[Signature],
    args: &[Node],
    types: &[Type],
) -> Option<String> {
    if let Some(fix) = fix_for_optional(signatures, types) {
        return Some(fix);
    }
    let symbol = name.trim_matches('_');
    let fix = match (name, types) {
        (EQUALS | NOT_EQUALS, [_, Type::Null] | [Type::Null, _]) => {
            "what is missing is not null, so test with has(…), `in` or .hasValue()"
        }
        (EQUALS | NOT_EQUALS, [Type::String, _] | [_, Type::String])
            if let Some(literal) = args.iter().find_map(unquoted_literal) =>
        {
            return Some(format!("write {symbol} '{literal}'"));
        }
        (EQUALS | NOT_EQUALS, [Type::Optional(Type::String), _])
            if let Some(literal) = args.iter().find_map(unquoted_literal) =>
        {
            return Some(format!("write .orValue('') {symbol} '{literal}'"));
        }
        (EQUALS | NOT_EQUALS, [Type::String, Type::List(_)]) => "write value in list",
        (LOGICAL_NOT | LOGICAL_AND | LOGICAL_OR, _) if types.contains(&Type::String) => {
            "compare the string, as in == 'true'"
        }
        (IN, [Type::String, Type::String]) => "write text.contains(part)",
        (IN, [Type::String, Type::List(_)]) => "put the list's elements in quotes",
        ("contains", [Type::List(_) | Type::Map(..), _]) => "write value in list",
        ("orValue" | "or" | "hasValue" | "value", [Type::Optional(inner), ..]) => {
            return Some(format!("the optional holds {inner}"));
        }
        ("orValue" | "or" | "hasValue" | "value", _) => "write [?key] or .?key to get an optional",
        (ADD, [Type::String, other] | [other, Type::String]) if other.is_number() => {
            "convert one side with string(…) or int(…)"
        }
        (_, [Type::String, other] | [other, Type::String])
            if name != symbol && other.is_number() =>
        {
            return Some(format!("convert the string with {other}(…)"));
        }
        (_, [left, right]) if left.is_number() && right.is_number() && left != right => {
            return Some(format!("convert one side, as with {left}(…)"));
        }
        _ => return None,
    };
    Some(fix.to_owned())
}

/// The advice to unwrap the optionals, if the call would fit then.
fn fix_for_optional(signatures: &[Signature], types: &[Type]) -> Option<String> {
    let mut unwrapped = types.to_vec();
    let mut last_inner = None;
    for given in &mut unwrapped {
        if let Type::Optional(inner) = *given {
            *given = *inner;
            last_inner = Some(inner);
        }
    }
    let result = Rules::Kubernetes.result_type(signatures, &unwrapped)?;
    Some(last_inner?.or_value_advice(result))
}

fn unquoted_literal(node: &Node) -> Option<String> {
    match node.op {
        Op::Bool(value) => Some(value.to_string()),
        Op::Int(value) => Some(value.to_string()),
        Op::Double(value) => Some(format!("{value:?}")),
        _ => None,
    }
}

fn make_alike(first: Type, second: Type) -> String {
    match (first, second) {
        (Type::Optional(inner), other) | (other, Type::Optional(inner)) if *inner == other => {
            inner.or_value_advice(other)
        }
        _ => "give them one type".to_owned(),
    }
}

fn macro_arguments(name: &str) -> Option<&'static str> {
    match name {
        "all" | "exists" | "exists_one" | "existsOne" | "filter" => Some("x, condition"),
        "map" | "optMap" | "optFlatMap" => Some("x, result"),
        "transformList" | "transformMap" | "transformMapEntry" => Some("key, value, result"),
        _ => None,
    }
}

/// The name that was probably meant, or else all of them.
fn suggest(written: &str, declarations: &[Declaration]) -> String {
    let names: Vec<String> = declarations.iter().map(|known| known.name.to_owned()).collect();
    match names.iter().find(|name| is_near(written, name)) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("use {}", alternatives(&names)),
    }
}

/// Whether they differ only in one place, by at most two letters.
fn is_near(written: &str, name: &str) -> bool {
    let is_equal = |(left, right): &(u8, u8)| left.eq_ignore_ascii_case(right);
    let same_start = written.bytes().zip(name.bytes()).take_while(is_equal).count();
    let same_end = written.bytes().rev().zip(name.bytes().rev()).take_while(is_equal).count();
    same_start + same_end + 2 >= written.len().max(name.len())
}

fn type_list(types: &[Type]) -> String {
    let names: Vec<String> = types.iter().map(Type::to_string).collect();
    format!("({})", names.join(", "))
}

/// `a, b or c`.
fn alternatives(words: &[String]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}
