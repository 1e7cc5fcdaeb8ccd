//! The string form, with the grammar and the quirks of Kubernetes 1.34.
//!
//! Commas separate requirements, and a value that is left out is the empty one. For example,
//! `env in (dev,),tier=` asks that `env` be `dev` or empty, and that `tier` be empty.

use super::requirement::{Condition, Requirement};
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
struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    fn take(&mut self) -> Token<'a> {
        self.rest = self.rest.trim_start_matches(SPACE);
        if self.rest.is_empty() {
            return End;
        }
        for symbol in SYMBOLS {
            if let Some(rest) = self.rest.strip_prefix(symbol) {
                self.rest = rest;
                return Symbol(symbol);
            }
        }
        let length = self.rest.find(ends_word).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        Word(word)
    }

    /// Takes the next token from a copy, so the caller's position stays.
    fn peek(mut self) -> Token<'a> {
        self.take()
    }

    /// Takes the next token only if it is `symbol`, and says whether it did.
    fn take_if(&mut self, symbol: &'static str) -> bool {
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

fn ends_word(character: char) -> bool {
    SPACE.contains(&character) || "!=(),><".contains(character)
}

fn expected(what: &str, found: Token) -> String {
    match found {
        Word(text) | Symbol(text) => format!("expected {what}, found {text:?}"),
        End => format!("expected {what}, found the end"),
    }
}

pub(super) fn requirements(text: &str) -> Result<Vec<Requirement>, String> {
    let mut tokens = Tokens { rest: text };
    let mut requirements = Vec::new();
    if tokens.peek() == End {
        return Ok(requirements);
    }
    loop {
        requirements.push(requirement(&mut tokens)?);
        match tokens.take() {
            End => return Ok(requirements),
            Symbol(",") => {}
            other => return Err(expected("a comma or the end", other)),
        }
    }
}

fn requirement(tokens: &mut Tokens) -> Result<Requirement, String> {
    let negated = tokens.take_if("!");
    let key = tokens.word("a label key")?;
    let condition = if negated {
        Condition::DoesNotExist
    } else if tokens.at_end_of_requirement() {
        Condition::Exists
    } else {
        match tokens.take() {
            Symbol("=" | "==") => Condition::In(vec![value(tokens)?]),
            Symbol("!=") => Condition::NotIn(vec![value(tokens)?]),
            Symbol(">") => Condition::GreaterThan(number(tokens)?),
            Symbol("<") => Condition::LessThan(number(tokens)?),
            Word("in") => Condition::In(value_list(tokens)?),
            Word("notin") => Condition::NotIn(value_list(tokens)?),
            other => return Err(expected("one of =, ==, !=, in, notin, > and <", other)),
        }
    };
    Requirement::new(key, condition)
}

fn value(tokens: &mut Tokens) -> Result<String, String> {
    if tokens.at_end_of_requirement() {
        return Ok(String::new());
    }
    tokens.word("a value").map(str::to_owned)
}

fn number(tokens: &mut Tokens) -> Result<i64, String> {
    let text = value(tokens)?;
    if names::check_label_value(&text).is_ok()
        && let Ok(number) = text.parse()
    {
        return Ok(number);
    }
    Err(format!("> and < need a whole number without a sign, found {text:?}"))
}

/// A parenthesised list, in which a gap between commas is the empty value.
fn value_list(tokens: &mut Tokens) -> Result<Vec<String>, String> {
    if !tokens.take_if("(") {
        return Err(expected("a list in parentheses", tokens.peek()));
    }
    if tokens.take_if(")") {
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
                if tokens.take_if(")") {
                    return Ok(values);
                }
            }
            Symbol(",") => {
                let is_closed = tokens.take_if(")");
                // Kubernetes takes commas in pairs, so `(v,,)` is an error while `(v,,,)` is not.
                let has_gap = is_closed || tokens.take_if(",");
                if has_gap || values.is_empty() {
                    values.push(String::new());
                }
                if is_closed {
                    return Ok(values);
                }
            }
            other => return Err(expected("a value", other)),
        }
    }
}
