//! What `item` stands for in each turn of a `forEach`.

use sakeeper_cel::{Type, Value};

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Value(Value<'a>),
    /// When the settings are validated, the type stands for all items.
    OfType(Type),
}

pub enum Items<'a> {
    /// Those that are left.
    Values(&'a [Value<'a>]),
    /// A single turn, which has no item if there is no `forEach`.
    Once(Option<Item<'a>>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Option<Item<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        match *self {
            Self::Values([]) => None,
            Self::Values([first, rest @ ..]) => {
                *self = Self::Values(rest);
                Some(Some(Item::Value(*first)))
            }
            Self::Once(item) => {
                *self = Self::Values(&[]);
                Some(item)
            }
        }
    }
}
