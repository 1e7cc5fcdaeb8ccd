//! The functions on strings. Each is charged before it runs. An index counts characters, not bytes.

use super::{format, regex};
use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::value::Value;
use cel::common::ast::operators::ADD;

/// Calls a function whose first argument is `text`. Returns `None` if it is not one of these.
pub fn call<'a>(
    text: &'a str,
    name: &str,
    args: &[Value<'a>],
    fuel: &Fuel,
) -> EvalResult<Option<Value<'a>>> {
    fuel.charge_bytes(bytes_read(text, name, args))?;
    let result = match (args, name) {
        (&[Value::String(prefix)], "startsWith") => Value::Bool(text.starts_with(prefix)),
        (&[Value::String(suffix)], "endsWith") => Value::Bool(text.ends_with(suffix)),
        (&[Value::String(part)], "contains") => Value::Bool(text.contains(part)),
        (&[Value::String(suffix)], ADD) => Value::String([text, suffix].concat().leak()),
        (&[Value::String(pattern)], "matches") => {
            let regex = regex::compile(pattern, fuel)?;
            Value::Bool(regex.is_match(text, fuel)?)
        }
        (&[Value::String(pattern)], "find") => {
            Value::String(regex::compile(pattern, fuel)?.find(text, fuel)?)
        }
        (&[Value::String(pattern), ref rest @ ..], "findAll") => {
            let Some(limit) = optional_limit(rest) else { return Ok(None) };
            Value::List(regex::compile(pattern, fuel)?.find_all(text, limit, fuel)?)
        }
        (&[Value::List(list)], "format") => format::format(text, list, fuel)?,
        (&[Value::Int(index)], "charAt") => {
            let rest = &text[byte_offset(text, index, fuel)?..];
            Value::String(&rest[..rest.ceil_char_boundary(1)])
        }
        (&[Value::Int(start)], "substring") => {
            Value::String(&text[byte_offset(text, start, fuel)?..])
        }
        (&[Value::Int(start), Value::Int(end)], "substring") => {
            let range = byte_offset(text, start, fuel)?..byte_offset(text, end, fuel)?;
            Value::String(text.get(range).ok_or("the substring ends before it starts")?)
        }
        (&[Value::String(part)], "indexOf") => {
            fuel.charge_bytes(text.len() + part.len())?;
            character_index(text, text.find(part))
        }
        (&[Value::String(part)], "lastIndexOf") => {
            fuel.charge_bytes(text.len() + part.len())?;
            character_index(text, text.rfind(part))
        }
        // Kubernetes answers in these two cases, where the specification has an error.
        (&[Value::String(""), start @ Value::Int(_)], "indexOf" | "lastIndexOf") => start,
        (&[Value::String(_), Value::Int(start)], "indexOf" | "lastIndexOf")
            if start >= text.chars().count() as i64 =>
        {
            Value::Int(-1)
        }
        (&[Value::String(part), Value::Int(start)], "indexOf") => {
            let start = byte_offset(text, start, fuel)?;
            character_index(text, text[start..].find(part).map(|offset| start + offset))
        }
        (&[Value::String(part), Value::Int(last_start)], "lastIndexOf") => {
            let end = byte_offset(text, last_start, fuel)? + part.len();
            character_index(text, text[..text.floor_char_boundary(end)].rfind(part))
        }
        ([], "reverse") => {
            fuel.charge_bytes(3 * text.len())?;
            Value::String(text.chars().rev().collect::<String>().leak())
        }
        ([], "strings.quote") => {
            fuel.charge_bytes(3 * text.len())?;
            Value::String(quote(text).leak())
        }
        ([], "size") => Value::from_count(text.chars().count()),
        ([], "trim") => Value::String(text.trim()),
        ([], "lowerAscii") => Value::String(text.to_ascii_lowercase().leak()),
        ([], "upperAscii") => Value::String(text.to_ascii_uppercase().leak()),
        (&[Value::String(separator), ref rest @ ..], "split") => {
            let Some(limit) = optional_limit(rest) else { return Ok(None) };
            split(text, separator, limit, fuel)?
        }
        (&[Value::String(old), Value::String(new), ref rest @ ..], "replace") => {
            let Some(limit) = optional_limit(rest) else { return Ok(None) };
            replace(text, old, new, limit, fuel)?
        }
        _ => return Ok(None),
    };
    Ok(Some(result))
}

pub fn join<'a>(list: &[Value], separator: &str, fuel: &Fuel) -> EvalResult<Value<'a>> {
    let mut parts = Vec::new();
    for element in list {
        let Value::String(text) = *element else {
            return Err(element.type_error("a string to join"));
        };
        fuel.charge_elements(1)?;
        fuel.charge_bytes(text.len() + separator.len())?;
        parts.push(text);
    }
    Ok(Value::String(parts.join(separator).leak()))
}

/// `startsWith` and `endsWith` read only as much of the text as their argument is long.
fn bytes_read(text: &str, name: &str, args: &[Value]) -> usize {
    let argument_length = match args.first() {
        Some(Value::String(argument)) => argument.len(),
        _ => 0,
    };
    match name {
        "startsWith" | "endsWith" => argument_length,
        _ => text.len() + argument_length,
    }
}

/// The last argument of `split`, `replace` and `findAll`. Absent or negative, it sets no limit. Returns
/// `None` if it is not an int.
fn optional_limit(args: &[Value]) -> Option<usize> {
    match args {
        [] => Some(usize::MAX),
        &[Value::Int(limit)] => Some(usize::try_from(limit).unwrap_or(usize::MAX)),
        _ => None,
    }
}

/// Splits into at most `limit` parts, of which the last holds the rest of the text.
fn split<'a>(text: &'a str, separator: &str, limit: usize, fuel: &Fuel) -> EvalResult<Value<'a>> {
    if limit == 0 || (text.is_empty() && separator.is_empty()) {
        return Ok(Value::List(&[]));
    }
    let separators = text
        .match_indices(separator)
        // Rust also finds an empty separator before the first character and after the last.
        .filter(|&(offset, _)| !separator.is_empty() || (0 < offset && offset < text.len()))
        .take(limit - 1);
    let mut parts = Vec::new();
    let mut start = 0;
    for (offset, _) in separators {
        fuel.charge_elements(2)?;
        parts.push(Value::String(&text[start..offset]));
        start = offset + separator.len();
    }
    parts.push(Value::String(&text[start..]));
    Ok(Value::List(parts.leak()))
}

fn replace<'a>(
    text: &str,
    old: &str,
    new: &str,
    limit: usize,
    fuel: &Fuel,
) -> EvalResult<Value<'a>> {
    for _ in text.matches(old).take(limit) {
        fuel.charge_elements(2)?;
        fuel.charge_bytes(new.len())?;
    }
    fuel.charge_bytes(text.len())?;
    Ok(Value::String(text.replacen(old, new, limit).leak()))
}

/// Where the character with this index starts. One past the last character is the text's end.
fn byte_offset(text: &str, index: i64, fuel: &Fuel) -> EvalResult<usize> {
    fuel.charge_bytes(text.len())?;
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let offset = usize::try_from(index).ok().and_then(|index| offsets.nth(index));
    offset.ok_or_else(|| format!("the index {index} is outside the string").into())
}

/// The index of the character at a byte offset, or -1 for none.
fn character_index<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    match offset {
        Some(offset) => Value::from_count(text[..offset].chars().count()),
        None => Value::Int(-1),
    }
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '\x07' => quoted.push_str("\\a"),
            '\x08' => quoted.push_str("\\b"),
            '\x0b' => quoted.push_str("\\v"),
            '\x0c' => quoted.push_str("\\f"),
            '\n' | '\r' | '\t' | '\\' | '"' => quoted.extend(character.escape_default()),
            _ => quoted.push(character),
        }
    }
    quoted.push('"');
    quoted
}
