//! Finds the `{{ }}` in text.
//!
//! `ci-{{ request.name }}` is the text `ci-` and then the variable `request.name`. A backslash
//! makes text of the braces: `\{{`.

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Text(&'a str),
    /// JMESPath, which may have more `{{ }}` in it.
    Variable(&'a str),
}

pub fn parse(mut text: &str) -> Result<Vec<Part<'_>>, String> {
    let mut parts = Vec::new();
    while let Some(start) = text.find("{{") {
        let (before, rest) = text.split_at(start);
        if let Some(before) = before.strip_suffix('\\') {
            parts.push(Part::Text(before));
            parts.push(Part::Text("{{"));
            text = &rest[2..];
            continue;
        }
        let Some((inner, after)) = split_variable(rest) else {
            return Err(format!("{rest:?} has no closing }}}}"));
        };
        // `{{-` asks that the value not be searched for more variables, which it never is.
        let expression = inner.strip_prefix('-').unwrap_or(inner).trim();
        parts.push(Part::Text(before));
        parts.push(Part::Variable(expression));
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| *part != Part::Text(""));
    Ok(parts)
}

/// Whether it has Kyverno's `$(path)`, which refers to another field of the rule. With a space in
/// it, as in `$(date +%s)`, or after a backslash, that is text.
pub fn has_reference(text: &str) -> bool {
    text.match_indices("$(").any(|(start, _)| {
        let (before, rest) = text.split_at(start);
        !before.ends_with('\\') && starts_with_reference(rest)
    })
}

/// Takes off the backslash that makes text of a reference.
pub fn unescape_references(text: &str) -> String {
    let mut pieces = text.split_inclusive('\\').peekable();
    let mut unescaped = String::new();
    while let Some(piece) = pieces.next() {
        let escapes = pieces.peek().is_some_and(|next| starts_with_reference(next));
        unescaped.push_str(if escapes { &piece[..piece.len() - 1] } else { piece });
    }
    unescaped
}

fn starts_with_reference(text: &str) -> bool {
    let Some(inside) = text.strip_prefix("$(") else { return false };
    inside.chars().skip(1).take_while(|character| *character != ' ').any(|last| last == ')')
}

/// Splits text that starts with `{{` into what is within those braces and what follows them.
fn split_variable(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (position, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            let (variable, after) = text.split_at(position + 1);
            let inner = variable.strip_prefix("{{")?.strip_suffix("}}")?;
            return Some((inner, after));
        }
    }
    None
}

/// Replaces each variable within an expression by what `value_of` gives for it. `value_of` is also
/// told whether the variable stands between single or double quotes.
pub fn fill_nested(
    expression: &str,
    mut value_of: impl FnMut(&str, bool) -> Result<String, String>,
) -> Result<String, String> {
    let mut filled = String::new();
    let mut quotes = QuoteTracker::default();
    for part in parse(expression)? {
        match part {
            Part::Variable(inner) => {
                let value = value_of(inner, quotes.is_in_string())?;
                filled.push_str(&value);
            }
            Part::Text(text) => {
                quotes.advance(text);
                filled.push_str(text);
            }
        }
    }
    Ok(filled)
}

/// Follows JMESPath's three kinds of quote through an expression.
#[derive(Default)]
struct QuoteTracker {
    open_quote: Option<char>,
    is_escaped: bool,
}

impl QuoteTracker {
    fn advance(&mut self, text: &str) {
        for character in text.chars() {
            match self.open_quote {
                None if matches!(character, '\'' | '"' | '`') => self.open_quote = Some(character),
                Some(quote) if quote == character && !self.is_escaped => self.open_quote = None,
                _ => {}
            }
            self.is_escaped = character == '\\' && !self.is_escaped;
        }
    }

    /// Backticks do not count, because what stands between them is JSON.
    fn is_in_string(&self) -> bool {
        matches!(self.open_quote, Some('\'' | '"'))
    }
}
