//! Parses an expression with the `cel` crate.

use super::convert::Converter;
use super::tokens::Tokens;
use crate::tree::{Node, Op};
use cel::parser::PrattParser;
use std::ops::Range;

/// Parses a range of a field's text. An error becomes an [`Op::Invalid`].
pub fn parse(field_text: &str, range: Range<usize>) -> Node {
    let tokens = Tokens::new(field_text, range);
    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    let errors = match parser.parse(&tokens.disguised_source) {
        Ok(expression) => return Converter::new(tokens).convert(&expression),
        Err(errors) => errors.errors,
    };
    let mut message = "it does not parse".to_owned();
    let mut position = tokens.position;
    if let Some(error) = errors.first() {
        let (line, column) = error.pos;
        message = tokens.restore_words(&error.msg);
        position = tokens.position_at(line, column);
    }
    Node { op: Op::Invalid(message), args: Vec::new(), position }
}
