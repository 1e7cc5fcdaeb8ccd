//! Checks `'…'.format([…])` where both are written out, as Kubernetes does.

use crate::error::EvalResult;
use crate::functions::format::{self, Piece};
use crate::tree::Node;
use crate::types::Type;

/// `types` are those of the `elements`.
pub fn check(template: &str, elements: &[Node], types: &[Type]) -> EvalResult<()> {
    let mut verbs = Vec::new();
    for piece in format::parse(template)? {
        if let Piece::Clause { verb, .. } = piece {
            verbs.push(verb);
        }
    }
    if verbs.len() != elements.len() {
        let message = format!("the format takes {} values, not {}", verbs.len(), elements.len());
        return Err(message.into());
    }
    for (index, verb) in verbs.into_iter().enumerate() {
        if !fits(verb, types[index]) {
            let error = types[index].mismatch(&format!("a value for %{verb}"));
            return Err(error.at(elements[index].position));
        }
    }
    Ok(())
}

fn fits(verb: char, given: Type) -> bool {
    match (verb, given) {
        (_, Type::Dyn | Type::Unknown) => true,
        ('s', Type::List(inner) | Type::Map(_, inner)) => fits(verb, *inner),
        ('s', _) => !matches!(given, Type::Optional(_) | Type::Object(_)),
        ('d' | 'b' | 'o' | 'x' | 'X', Type::Int | Type::Uint) => true,
        ('f' | 'e', Type::Double) | ('b', Type::Bool) => true,
        ('x' | 'X', Type::String | Type::Bytes) => true,
        _ => false,
    }
}
