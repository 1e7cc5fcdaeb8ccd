//! Parses an expression with the `cel` crate.
//!
//! CEL reserves the word `namespace`, so it is swapped for a word of the same length first:
//! `namespace.name` is parsed as `_amespace.name`, and every position stays right.

use super::convert::{Converter, Identifier, NAMESPACE_ALIAS};
use super::tree::Node;
use cel::parser::PrattParser;
use cel::parser::pratt_parser::{Lexer, Token, TokenKind};
use std::ops::Range;

/// Parses a range of a field's text. An error becomes an [`Op::Invalid`](super::tree::Op::Invalid).
pub fn parse(field_text: &str, range: Range<usize>) -> Node {
    let start = range.start;
    let original = &field_text[range];
    let mut source = original.to_owned();
    let mut identifiers = Vec::new();
    for token in tokens(original) {
        if !matches!(token.kind, TokenKind::TokIdent | TokenKind::TokReservedWord) {
            continue;
        }
        let mut name = &original[token.start..token.end];
        if name == "namespace" {
            name = NAMESPACE_ALIAS;
            source.replace_range(token.start..token.end, name);
        }
        identifiers.push(Identifier { name, offset: start + token.start });
    }

    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    let errors = match parser.parse(&source) {
        Ok(expression) => {
            return Converter::new(field_text, identifiers, start).convert(&expression);
        }
        Err(errors) => errors.errors,
    };
    let Some(error) = errors.first() else {
        return Converter::new(field_text, identifiers, start).invalid("it does not parse");
    };
    let (line, column) = error.pos;
    let offset = start + offset_of(&source, line, column);
    Converter::new(field_text, identifiers, offset).invalid(&error.msg)
}

/// The offset of the `}` that ends the expression at the start of `source`.
pub fn closing_brace(source: &str) -> Option<usize> {
    let mut open_braces = 0;
    for token in tokens(source) {
        match token.kind {
            TokenKind::TokLeftBrace => open_braces += 1,
            TokenKind::TokRightBrace if open_braces == 0 => return Some(token.start),
            TokenKind::TokRightBrace => open_braces -= 1,
            _ => {}
        }
    }
    None
}

fn tokens(source: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(source);
    std::iter::repeat_with(move || lexer.lex())
        .take_while(|token| token.kind != TokenKind::TokEnd && token.end > token.start)
}

/// The parser counts lines and columns from 1.
fn offset_of(source: &str, line: isize, column: isize) -> usize {
    let lines_before = usize::try_from(line - 1).unwrap_or(0);
    let columns_before = usize::try_from(column - 1).unwrap_or(0);
    let line_start: usize = source.split_inclusive('\n').take(lines_before).map(str::len).sum();
    line_start + columns_before
}
