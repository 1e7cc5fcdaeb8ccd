//! The functions that can grow a value or that most rules use. Each pays before it works.

use super::tree::{Node, Op};
use super::value::Value::{self, *};
use super::value::abridged;
use super::{Outcome, library};
use crate::fuel::Fuel;
use cel::common::ast::operators::*;
use regex_lite::{Regex, RegexBuilder};

/// With the receiver.
pub const MOST_ARGUMENTS: usize = 4;
const LARGEST_REGEX: usize = 256 << 10;

/// Each name with the numbers of arguments that it takes.
const FUNCTIONS: &str = "bool/1 bytes/1 double/1 dyn/1 int/1 matches/2 optional.none/0 \
    optional.of/1 optional.ofNonZeroValue/1 size/1 string/1 strings.quote/1 type/1 uint/1";
const METHODS: &str = "charAt/1 contains/1 endsWith/1 format/1 hasValue/0 indexOf/12 join/01 \
    lastIndexOf/12 lowerAscii/0 matches/1 or/1 orValue/1 replace/23 reverse/0 size/0 split/12 \
    startsWith/1 substring/12 trim/0 upperAscii/0 value/0";

/// Refuses a call that could never succeed.
pub fn check(name: &str, is_method: bool, args: &[Node]) -> Result<(), String> {
    if name.starts_with(['_', '@', '!', '-'])
        && name.contains(|c: char| "?[&|=<>+-*/%!@".contains(c))
    {
        return Ok(());
    }
    let counts = |table: &'static str| {
        table.split(' ').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('/'))
    };
    let (own, other) = if is_method { (METHODS, FUNCTIONS) } else { (FUNCTIONS, METHODS) };
    let given = args.len() - usize::from(is_method);
    match (counts(own), counts(other)) {
        (Some(counts), _) if given > 9 || !counts.contains(&given.to_string()) => {
            let counts = Vec::from_iter(counts.chars().map(String::from)).join(" or ");
            Err(format!("{name} takes {counts} arguments, not {given}"))
        }
        (Some(_), _) => match args.last().map(|last| &last.op) {
            Some(Op::Text(pattern)) if name == "matches" => {
                regex(pattern, &Fuel::new(u64::MAX)).map(drop).map_err(|failure| failure.why)
            }
            _ => Ok(()),
        },
        (None, Some(_)) if is_method => Err(format!("{name} is no method; write {name}(…)")),
        (None, Some(_)) => Err(format!("{name} is a method; write value.{name}(…)")),
        (None, None) => {
            Err(format!("unknown function {name:?}; the manual lists those that exist"))
        }
    }
}

pub fn call<'a>(
    name: &str,
    is_method: bool,
    args: &[Value<'a>],
    fuel: &Fuel,
) -> Outcome<Value<'a>> {
    let length = |count: usize| Int(count.try_into().unwrap_or(i64::MAX));
    Ok(match (args, name) {
        (&[Bool(value)], LOGICAL_NOT) => Bool(!value),
        (&[a, b], EQUALS) => Bool(a.equals(b, fuel)?),
        (&[a, b], NOT_EQUALS) => Bool(!a.equals(b, fuel)?),
        (&[key, map @ (Map(_) | Keys(..))], IN) => Bool(map.get(key, fuel)?.is_some()),
        (&[wanted, List(list)], IN) => {
            let mut hits = list.iter().map(|element| element.equals(wanted, fuel));
            Bool(hits.find(|hit| !matches!(hit, Ok(false))).unwrap_or(Ok(false))?)
        }
        (&[Int(a), Int(b)], LESS) => Bool(a < b),
        (&[Int(a), Int(b)], LESS_EQUALS) => Bool(a <= b),
        (&[Int(a), Int(b)], GREATER) => Bool(a > b),
        (&[Int(a), Int(b)], GREATER_EQUALS) => Bool(a >= b),
        (&[Int(a), Int(b)], ADD) => Int(a.checked_add(b).ok_or("the sum overflows")?),
        (&[List(a), List(b)], ADD) => {
            fuel.for_elements(a.len() + b.len())?;
            List([a, b].concat().leak())
        }
        (&[List(list)], "join") => join(list, "", fuel)?,
        (&[List(list), Text(separator)], "join") => join(list, separator, fuel)?,
        (&[value], "size") if let Some(count) = value.count() => length(count),
        (&[value], "type") => Type(value.type_name()),
        (&[value], "dyn") | (&[value @ Text(_)], "string") => value,
        (&[], "optional.none") => Optional(None),
        (&[value], "optional.of") => Value::optional(Some(value)),
        (&[value], "optional.ofNonZeroValue") => {
            let is_zero =
                matches!(value, Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Text(""));
            Value::optional((!is_zero && value.count() != Some(0)).then_some(value))
        }
        (&[Optional(inner)], "hasValue") => Bool(inner.is_some()),
        (&[Optional(inner)], "value") => *inner.ok_or("the optional has no value")?,
        (&[Text(text), ref rest @ ..], _)
            if let Some(result) = on_text(text, name, rest, fuel)? =>
        {
            result
        }
        _ => library::call(name, is_method, args, fuel)?,
    })
}

/// `None` for one that is the library's.
fn on_text<'a>(
    text: &'a str,
    name: &str,
    args: &[Value<'a>],
    fuel: &Fuel,
) -> Outcome<Option<Value<'a>>> {
    let other = if let Some(Text(other)) = args.first() { other.len() } else { 0 };
    let is_at_an_end = matches!(name, "startsWith" | "endsWith");
    fuel.for_bytes(if is_at_an_end { other } else { text.len() + other })?;
    let most = |limit: &[Value]| match limit {
        [] => Some(usize::MAX),
        &[Int(limit)] => Some(usize::try_from(limit).unwrap_or(usize::MAX)),
        _ => None,
    };
    Ok(Some(match (args, name) {
        (&[Text(part)], "startsWith") => Bool(text.starts_with(part)),
        (&[Text(part)], "endsWith") => Bool(text.ends_with(part)),
        (&[Text(part)], "contains") => Bool(text.contains(part)),
        (&[Text(more)], ADD) => Text([text, more].concat().leak()),
        (&[Text(pattern)], "matches") => {
            let (regex, size) = regex(pattern, fuel)?;
            // At worst every state of the expression is alive at every byte.
            fuel.for_bytes((text.len() + 1).saturating_mul(size / 16))?;
            Bool(regex.is_match(text))
        }
        ([], "size") => Int(text.chars().count().try_into().unwrap_or(i64::MAX)),
        ([], "trim") => Text(text.trim()),
        ([], "lowerAscii") => Text(text.to_ascii_lowercase().leak()),
        ([], "upperAscii") => Text(text.to_ascii_uppercase().leak()),
        (&[Text(separator), ref limit @ ..], "split") if let Some(most) = most(limit) => {
            // Rust sees an empty separator before the first character and after the last too.
            let between =
                |&(at, _): &(usize, _)| !separator.is_empty() || (0 < at && at < text.len());
            let (mut parts, mut start) = (Vec::new(), 0);
            for (at, _) in
                text.match_indices(separator).filter(between).take(most.saturating_sub(1))
            {
                fuel.for_elements(2)?;
                parts.push(Text(&text[start..at]));
                start = at + separator.len();
            }
            let has_rest = most > 0 && !(text.is_empty() && separator.is_empty());
            parts.extend(has_rest.then(|| Text(&text[start..])));
            List(parts.leak())
        }
        (&[Text(old), Text(new), ref limit @ ..], "replace") if let Some(most) = most(limit) => {
            for _ in text.matches(old).take(most) {
                fuel.for_elements(2).and(fuel.for_bytes(new.len()))?;
            }
            fuel.for_bytes(text.len())?;
            Text(text.replacen(old, new, most).leak())
        }
        _ => return Ok(None),
    }))
}

fn join<'a>(list: &[Value], separator: &str, fuel: &Fuel) -> Outcome<Value<'a>> {
    let parts = list.iter().map(|element| match element {
        Text(text) => {
            fuel.for_elements(1).and(fuel.for_bytes(text.len() + separator.len())).map(|()| *text)
        }
        other => Err(other.is_not("a string to join")),
    });
    Ok(Text(parts.collect::<Outcome<Vec<_>>>()?.join(separator).leak()))
}

/// Also returns a bound on its size, which is found by trying because the library does not tell.
fn regex(pattern: &str, fuel: &Fuel) -> Outcome<(Regex, usize)> {
    let mut size = 256 + pattern.len().saturating_mul(24);
    loop {
        fuel.for_bytes(size.saturating_mul(2))?;
        match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => return Ok((regex, size)),
            Err(_) if size < LARGEST_REGEX => size *= 2,
            Err(why) => {
                return Err(
                    format!("{:?} is no regular expression: {why}", abridged(pattern)).into()
                );
            }
        }
    }
}
