//! An expression in the form that is stored with the settings.
//!
//! A read of a known field is a single node. For example, `namespace.labels['team'] == 'web'` is
//! the function `_==_` with two arguments: an [`Op::MetadataValue`] and an [`Op::String`].

use crate::error::Position;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Node>,
    pub position: Position,
}

/// What a node does with its arguments.
#[derive(Clone, Serialize, Deserialize)]
pub enum Op {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(String),
    /// `namespace` or `account`, whole.
    Object(ObjectKind),
    /// `namespace.name` or `account.name`.
    Name(ObjectKind),
    /// All labels, or all annotations.
    Metadata(MetadataField),
    /// The label or the annotation with this key.
    MetadataValue(MetadataField, String),
    /// The `item` of a `forEach`.
    Item,
    /// A macro's variable, counted from the outermost.
    Local(usize),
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
    /// `map` and `filter`. The arguments are the range, the condition and the element.
    Collect,
    /// `all`, `exists` and `exists_one`. The arguments are the range, start, condition, step and
    /// result.
    Fold,
    /// `optMap`, or `optFlatMap` if it is flat.
    OptMap {
        is_flat: bool,
    },
    /// An error's message. It is reported by validation, where the rule's name is known.
    Invalid(String),
}

/// The two objects that an expression can read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ObjectKind {
    Namespace,
    Account,
}

/// The labels or the annotations of one of those objects.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum MetadataField {
    Labels(ObjectKind),
    Annotations(ObjectKind),
}

impl Node {
    pub fn reads_account(&self) -> bool {
        self.op.reads_account() || self.args.iter().any(Self::reads_account)
    }
}

impl Op {
    pub fn reads_account(&self) -> bool {
        let kind = match self {
            Self::Object(kind) | Self::Name(kind) => *kind,
            Self::Metadata(field) | Self::MetadataValue(field, _) => field.object_kind(),
            _ => return false,
        };
        kind == ObjectKind::Account
    }
}

impl MetadataField {
    pub fn object_kind(self) -> ObjectKind {
        match self {
            Self::Labels(kind) | Self::Annotations(kind) => kind,
        }
    }

    /// What a message calls one of its entries.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Labels(_) => "label",
            Self::Annotations(_) => "annotation",
        }
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Namespace => f.write_str("namespace"),
            Self::Account => f.write_str("account"),
        }
    }
}
