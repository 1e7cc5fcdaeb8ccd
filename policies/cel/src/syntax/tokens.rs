//! Works around two limits of the `cel` crate's parser, by reading the tokens first.
//!
//! The parser refuses a reserved word as a variable, and turns a macro into a loop that is costly
//! to run. So those words get another first letter: `namespace.labels.all(k, …)` is parsed as
//! `_amespace.labels._ll(k, …)`. Its tree also has no positions, so they are found by going through
//! the tokens in step with the tree.

use crate::error::Position;
use cel::parser::pratt_parser::{Lexer, Token, TokenKind};
use std::ops::Range;

const PARSER_MACROS: &[&str] = &["all", "exists", "exists_one", "existsOne", "filter", "map"];
const FIRST_LETTERS: &str = "_ZYXWVUTSRQPONMLKJIHGFEDCBA";

pub struct Tokens<'a> {
    field_text: &'a str,
    /// Where the expression starts in the field's text.
    start: usize,
    source: &'a str,
    tokens: Vec<Token>,
    /// The first token that the conversion has not passed.
    next: usize,
    /// The position of the token that was passed last.
    pub position: Position,
    /// The same place, as an offset in `source`.
    offset: usize,
    /// The text for the parser.
    pub disguised_source: String,
    disguises: Vec<Disguise<'a>>,
}

struct Disguise<'a> {
    written: &'a str,
    parsed: String,
    is_reserved: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(field_text: &'a str, range: Range<usize>) -> Self {
        let source = &field_text[range.clone()];
        let mut tokens = Self {
            field_text,
            start: range.start,
            source,
            tokens: lex(source).collect(),
            next: 0,
            position: Position::of(field_text, range.start),
            offset: 0,
            disguised_source: source.to_owned(),
            disguises: Vec::new(),
        };
        tokens.disguise_words();
        tokens
    }

    /// The word that was written where the parser saw `name`.
    pub fn written<'n>(&self, name: &'n str) -> &'n str
    where
        'a: 'n,
    {
        match self.disguises.iter().find(|disguise| disguise.parsed == name) {
            Some(disguise) => disguise.written,
            None => name,
        }
    }

    pub fn is_reserved(&self, written: &str) -> bool {
        self.disguises.iter().any(|disguise| disguise.is_reserved && disguise.written == written)
    }

    /// A message of the parser, with the words that were written.
    pub fn restore_words(&self, message: &str) -> String {
        let mut restored = message.to_owned();
        for Disguise { written, parsed, .. } in &self.disguises {
            restored = restored.replace(&format!("'{parsed}'"), &format!("'{written}'"));
        }
        restored
    }

    /// Moves to the next token with this text, if there is one.
    pub fn pass(&mut self, text: &str) {
        let source = self.source.as_bytes();
        self.pass_first(|token| source.get(token.start..token.end) == Some(text.as_bytes()));
    }

    pub fn pass_literal(&mut self) {
        use TokenKind::*;
        self.pass_first(|token| {
            matches!(token.kind, TokNull | TokTrue | TokFalse | TokString | TokBytes)
                || matches!(token.kind, TokInt | TokUint | TokFloat)
        });
    }

    /// The position in the field of the parser's line and column, which count from 1.
    pub fn position_at(&self, line: isize, column: isize) -> Position {
        let lines_before = usize::try_from(line - 1).unwrap_or(0);
        let columns_before = usize::try_from(column - 1).unwrap_or(0);
        let lines = self.source.split_inclusive('\n');
        let line_start: usize = lines.take(lines_before).map(str::len).sum();
        Position::of(self.field_text, self.start + line_start + columns_before)
    }

    fn pass_first(&mut self, is_wanted: impl Fn(&Token) -> bool) {
        if let Some(skipped) = self.tokens[self.next..].iter().position(is_wanted) {
            let offset = self.tokens[self.next + skipped].start;
            self.position = self.position.after(&self.source.as_bytes()[self.offset..offset]);
            self.offset = offset;
            self.next += skipped + 1;
        }
    }

    fn disguise_words(&mut self) {
        let first_letter = self.unused_first_letter();
        for (index, token) in self.tokens.iter().enumerate() {
            if !matches!(token.kind, TokenKind::TokIdent | TokenKind::TokReservedWord) {
                continue;
            }
            let written = text_of(self.source, token);
            let is_call = self.kind_at(index + 1) == Some(TokenKind::TokLeftParen);
            let is_reserved = token.kind == TokenKind::TokReservedWord;
            let needs_disguise = if self.is_after_dot(index) {
                is_call && PARSER_MACROS.contains(&written)
            } else {
                is_reserved && !is_call
            };
            if !needs_disguise {
                continue;
            }
            let mut parsed = String::from(first_letter);
            parsed.push_str(&written[1..]);
            self.disguised_source.replace_range(token.start..token.end, &parsed);
            if !self.disguises.iter().any(|disguise| disguise.written == written) {
                self.disguises.push(Disguise { written, parsed, is_reserved });
            }
        }
    }

    /// A letter that starts no word, so that no disguise is a word of the author's.
    fn unused_first_letter(&self) -> char {
        // Most expressions have no `_` at all.
        if !self.source.contains('_') {
            return '_';
        }
        let is_unused = |letter: &char| {
            let mut words = self.tokens.iter().map(|token| text_of(self.source, token));
            !words.any(|word| word.trim_start_matches('`').starts_with(*letter))
        };
        FIRST_LETTERS.chars().find(is_unused).unwrap_or('_')
    }

    /// Whether the token follows `.` or `.?`.
    fn is_after_dot(&self, index: usize) -> bool {
        match &self.tokens[..index] {
            [.., dot, last] if last.kind == TokenKind::TokQuestion => dot.kind == TokenKind::TokDot,
            [.., last] => last.kind == TokenKind::TokDot,
            [] => false,
        }
    }

    fn kind_at(&self, index: usize) -> Option<TokenKind> {
        self.tokens.get(index).map(|token| token.kind)
    }
}

/// The offset of the `}` that ends the expression at the start of `source`.
pub fn closing_brace(source: &str) -> Option<usize> {
    let mut open_braces = 0;
    for token in lex(source) {
        match token.kind {
            TokenKind::TokLeftBrace => open_braces += 1,
            TokenKind::TokRightBrace if open_braces == 0 => return Some(token.start),
            TokenKind::TokRightBrace => open_braces -= 1,
            _ => {}
        }
    }
    None
}

fn lex(source: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(source);
    std::iter::repeat_with(move || lexer.lex())
        .take_while(|token| token.kind != TokenKind::TokEnd && token.end > token.start)
        .filter(|token| !matches!(token.kind, TokenKind::TokWhitespace | TokenKind::TokComment))
}

/// A token that is an error may end inside a character.
fn text_of<'a>(source: &'a str, token: &Token) -> &'a str {
    source.get(token.start..token.end).unwrap_or_default()
}
