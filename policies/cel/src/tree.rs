//! An expression in the form that is stored with the settings.
//!
//! A variable and the fixed keys after it are a single node. For example,
//! `object.labels['team'] == 'web'` is the function `_==_` with two arguments: an [`Op::Path`] and
//! an [`Op::String`].

use crate::error::Position;
use serde::{Deserialize, Serialize};
use std::cell::Cell;

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Node>,
    pub position: Position,
}

/// What a node does with its arguments.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum Op {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(String),
    Path(Path),
    /// A macro's variable, as an index into the evaluator's `locals`. Each macro pushes two slots
    /// onto `locals`, even if it names one variable.
    Local(usize),
    /// `argument.field`, or `argument.?field` if it is optional.
    Select {
        field: String,
        is_optional: bool,
    },
    /// `has(argument.field)`.
    Has(String),
    List,
    /// The arguments are keys and values in turn.
    Map,
    /// `?element` in a list or a map.
    IfPresent,
    /// A function or an operator.
    Function(String),
    /// The first argument is the receiver.
    Method(String),
    /// The arguments are the range, a filter if there is one, and the body.
    Loop {
        kind: Loop,
        has_two_variables: bool,
    },
    /// `optMap`, or `optFlatMap` if it is flat.
    OptMap {
        is_flat: bool,
    },
    /// `argument.sum()`. Only the check knows what an empty list sums to, and it notes that here.
    Sum(Cell<Zero>),
    /// An error's message. The check reports it, because only its caller knows the field's name.
    Invalid(String),
    /// `Name{field: value}`, which is taken as a map. The arguments are those of [`Op::Map`].
    Message,
    /// A function that the guest declares and supplies, such as `resource.Get`.
    GuestFunction(String),
}

/// One of the guest's variables, and the fixed keys that follow it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Path {
    pub variable: String,
    pub keys: Vec<Key>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    /// Whether it was written `['name']`, and not `.name`.
    pub is_index: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// `map` and `transformList`.
    ToList,
    /// `transformMap`.
    ToMap,
    /// `transformMapEntry`.
    MergeMaps,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Zero {
    Int,
    Uint,
    Double,
}
