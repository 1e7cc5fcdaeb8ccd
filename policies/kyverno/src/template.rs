//! Finds the `{{ }}` in text.

use crate::Outcome;

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Text(&'a str),
    /// JMESPath, which may have more `{{ }}` in it.
    Variable(&'a str),
}

pub fn parts(mut text: &str) -> Outcome<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some(start) = text.find("{{") {
        let (before, rest) = text.split_at(start);
        if let Some(before) = before.strip_suffix('\\') {
            parts.extend([Part::Text(before), Part::Text("{{")]);
            text = &rest[2..];
            continue;
        }
        let mut depth = 0;
        let closes = |(_, c): &(usize, char)| {
            depth += i32::from(*c == '{') - i32::from(*c == '}');
            depth == 0
        };
        let end = rest.char_indices().find(closes).map(|(at, _)| at + 1);
        let inner = end.and_then(|end| rest[2..end].strip_suffix("}}"));
        let (end, inner) = end.zip(inner).ok_or(format!("{rest:?} has no closing }}}}"))?;
        // `{{-` asks that the value not be searched for more variables, which it never is.
        parts.extend([
            Part::Text(before),
            Part::Variable(inner.strip_prefix('-').unwrap_or(inner).trim()),
        ]);
        text = &rest[end..];
    }
    parts.push(Part::Text(text));
    parts.retain(|part| *part != Part::Text(""));
    Ok(parts)
}

/// An expression with its inner variables filled in. `value` also hears whether it is quoted there.
pub fn fill(
    expression: &str,
    mut value: impl FnMut(&str, bool) -> Outcome<String>,
) -> Outcome<String> {
    let (mut filled, mut quote, mut is_escaped) = (String::new(), None, false);
    for part in parts(expression)? {
        match part {
            Part::Variable(inner) => filled += &value(inner, matches!(quote, Some('\'' | '"')))?,
            Part::Text(text) => {
                for c in text.chars() {
                    match quote {
                        None if "'\"`".contains(c) => quote = Some(c),
                        Some(open) if open == c && !is_escaped => quote = None,
                        _ => {}
                    }
                    is_escaped = c == '\\' && !is_escaped;
                }
                filled += text;
            }
        }
    }
    Ok(filled)
}
