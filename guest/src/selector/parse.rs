//! The string form, with the grammar and the quirks of Kubernetes 1.34.

use super::{Requirement, Test};
use crate::names;

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
// Longer symbols first, so that `!=` is not read as `!`.
const SYMBOLS: [&str; 9] = ["!=", "==", "=", "!", "(", ")", ",", ">", "<"];

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    /// A key, a value, or `in` or `notin`; only its place says which.
    Word(&'a str),
    Symbol(&'static str),
    End,
}
use Token::{End, Symbol, Word};

#[derive(Clone, Copy)]
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn take(&mut self) -> Token<'a> {
        let text = self.0.trim_start_matches(SPACE);
        let (token, length) = match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => (Symbol(symbol), symbol.len()),
            None if text.is_empty() => (End, 0),
            None => {
                let ends_word = |c: char| SPACE.contains(&c) || "!=(),><".contains(c);
                let length = text.find(ends_word).unwrap_or(text.len());
                (Word(&text[..length]), length)
            }
        };
        self.0 = &text[length..];
        token
    }

    fn peek(mut self) -> Token<'a> {
        self.take()
    }

    fn skip(&mut self, symbol: &'static str) -> bool {
        let found = self.peek() == Symbol(symbol);
        if found {
            self.take();
        }
        found
    }

    fn at_end_of_requirement(self) -> bool {
        matches!(self.peek(), End | Symbol(","))
    }

    fn word(&mut self, what: &str) -> Result<&'a str, String> {
        match self.take() {
            Word(word) => Ok(word),
            other => Err(expected(what, other)),
        }
    }
}

fn expected(what: &str, found: Token) -> String {
    match found {
        Word(text) | Symbol(text) => format!("expected {what}, found {text:?}"),
        End => format!("expected {what}, found the end"),
    }
}

pub(super) fn requirements(text: &str) -> Result<Vec<Requirement>, String> {
    let mut tokens = Tokens(text);
    let mut all = Vec::new();
    if tokens.peek() == End {
        return Ok(all);
    }
    loop {
        all.push(requirement(&mut tokens)?);
        match tokens.take() {
            End => return Ok(all),
            Symbol(",") => {}
            other => return Err(expected("a comma or the end", other)),
        }
    }
}

fn requirement(tokens: &mut Tokens) -> Result<Requirement, String> {
    let negated = tokens.skip("!");
    let key = tokens.word("a label key")?;
    let test = if negated {
        Test::DoesNotExist
    } else if tokens.at_end_of_requirement() {
        Test::Exists
    } else {
        match tokens.take() {
            Symbol("=" | "==") => Test::In(vec![value(tokens)?]),
            Symbol("!=") => Test::NotIn(vec![value(tokens)?]),
            Symbol(">") => Test::GreaterThan(number(tokens)?),
            Symbol("<") => Test::LessThan(number(tokens)?),
            Word("in") => Test::In(set(tokens)?),
            Word("notin") => Test::NotIn(set(tokens)?),
            other => return Err(expected("one of =, ==, !=, in, notin, > and <", other)),
        }
    };
    Requirement::new(key, test)
}

fn value(tokens: &mut Tokens) -> Result<String, String> {
    if tokens.at_end_of_requirement() {
        return Ok(String::new());
    }
    tokens.word("a value").map(str::to_owned)
}

fn number(tokens: &mut Tokens) -> Result<i64, String> {
    let text = value(tokens)?;
    let number = names::check_label_value(&text).ok().and_then(|()| text.parse().ok());
    number.ok_or_else(|| format!("> and < need a whole number without a sign, found {text:?}"))
}

/// A parenthesised list, in which a gap between commas is the empty value.
fn set(tokens: &mut Tokens) -> Result<Vec<String>, String> {
    if !tokens.skip("(") {
        return Err(expected("a list in parentheses", tokens.peek()));
    }
    if tokens.skip(")") {
        return Ok(vec![String::new()]);
    }
    let mut values = Vec::new();
    loop {
        match tokens.take() {
            Word(word) => {
                values.push(word.to_owned());
                match tokens.peek() {
                    Symbol("," | ")") => {}
                    other => return Err(expected("a comma or \")\"", other)),
                }
                if tokens.skip(")") {
                    return Ok(values);
                }
            }
            Symbol(",") => {
                let closed = tokens.skip(")");
                // Kubernetes takes commas in pairs, so `(v,,)` is an error while `(v,,,)` is not.
                let gap = closed || tokens.skip(",");
                if gap || values.is_empty() {
                    values.push(String::new());
                }
                if closed {
                    return Ok(values);
                }
            }
            other => return Err(expected("a value", other)),
        }
    }
}
