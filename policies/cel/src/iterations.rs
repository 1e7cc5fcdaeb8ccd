//! What the variables of a loop such as `all` stand for, in each iteration.
//!
//! For example, `['a'].all(i, v, …)` has one iteration, with `0` and `'a'`.

use crate::error::EvalResult;
use crate::fuel::Fuel;
use crate::value::Value;

/// The first and the second variable. With two variables, they are an index and an element, or a
/// key and a value. A single variable is the element or the key.
pub type LoopVariables<'a> = (Value<'a>, Value<'a>);

pub struct Iterations<'a> {
    range: Range<'a>,
    next_index: usize,
}

enum Range<'a> {
    Elements(&'a [Value<'a>]),
    IndexedElements(&'a [Value<'a>]),
    Entries(&'a [(Value<'a>, Value<'a>)]),
}

impl<'a> Iterations<'a> {
    pub fn new(range: Value<'a>, has_two_variables: bool, fuel: &Fuel) -> EvalResult<Self> {
        let range = match range {
            Value::List(elements) if has_two_variables => Range::IndexedElements(elements),
            Value::List(elements) => Range::Elements(elements),
            Value::Map(_) => Range::Entries(range.entries(fuel)?),
            _ => return Err(range.type_error("a list")),
        };
        Ok(Self { range, next_index: 0 })
    }
}

impl<'a> Iterator for Iterations<'a> {
    type Item = LoopVariables<'a>;

    fn next(&mut self) -> Option<LoopVariables<'a>> {
        let index = self.next_index;
        self.next_index += 1;
        match self.range {
            Range::Elements(elements) => Some((*elements.get(index)?, Value::Null)),
            Range::IndexedElements(elements) => {
                Some((Value::from_count(index), *elements.get(index)?))
            }
            Range::Entries(entries) => entries.get(index).copied(),
        }
    }
}
