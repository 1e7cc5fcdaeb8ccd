//! An expression in the form that is stored with the settings.

use super::{Failure, Outcome};
use sakeeper_guest::v2::{Inputs, Keys};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Node>,
    pub at: Position,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Op {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Type(String),
    /// `namespace` or `account`, whole.
    Object(Owner),
    Name(Owner),
    /// All labels, or all annotations.
    Keys(Source),
    /// One of them.
    Key(Source, String),
    Item,
    /// A macro's variable, counted from the outermost.
    Local(usize),
    Has(String),
    List,
    /// Keys and values in turn.
    Map,
    /// `?element` in a list or a map.
    IfPresent,
    /// Also an operator.
    Function(String),
    /// The first argument is the receiver.
    Method(String),
    /// `map` and `filter`: the range, the condition and the element.
    Collect,
    /// `all`, `exists` and `exists_one`: the range, start, condition, step and result.
    Fold,
    /// `optMap`, and `optFlatMap` if it is flat.
    OptMap {
        is_flat: bool,
    },
    /// It is reported by [`Node::check`], where the rule's name is known.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    Namespace,
    Account,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Source {
    Labels(Owner),
    Annotations(Owner),
}

impl Source {
    pub fn owner(self) -> Owner {
        let (Self::Labels(owner) | Self::Annotations(owner)) = self;
        owner
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Labels(_) => "label",
            Self::Annotations(_) => "annotation",
        }
    }

    fn within(self, inputs: &mut Inputs) -> &mut Keys {
        match self {
            Self::Labels(Owner::Namespace) => &mut inputs.namespace_labels,
            Self::Labels(Owner::Account) => &mut inputs.account_labels,
            Self::Annotations(Owner::Namespace) => &mut inputs.namespace_annotations,
            Self::Annotations(Owner::Account) => &mut inputs.account_annotations,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Account { "account" } else { "namespace" })
    }
}

/// Within the text of one field.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    line: usize,
    column: usize,
}

impl Position {
    pub fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self { line: before.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

impl Op {
    fn owner(&self) -> Option<Owner> {
        match self {
            Self::Object(owner) | Self::Name(owner) => Some(*owner),
            Self::Keys(source) | Self::Key(source, _) => Some(source.owner()),
            _ => None,
        }
    }

    /// Refuses what can have no value here, and adds what it reads to `inputs`.
    pub fn check(&self, has_account: bool, has_item: bool, inputs: &mut Inputs) -> Outcome<()> {
        match self {
            Self::Invalid(why) => return Err(why.into()),
            Self::Item if !has_item => return Err("there is no `item` here; add a forEach".into()),
            _ if self.owner() == Some(Owner::Account) && !has_account => {
                return Err(
                    "it cannot read `account`, which is known only in an account's `when` \
                            and in the fields that it sets"
                        .into(),
                );
            }
            Self::Object(owner) => {
                *Source::Labels(*owner).within(inputs) = None;
                *Source::Annotations(*owner).within(inputs) = None;
            }
            Self::Keys(source) => *source.within(inputs) = None,
            Self::Key(source, key) => {
                source.within(inputs).iter_mut().for_each(|keys| _ = keys.insert(key.clone()));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Node {
    /// [`Op::check`] for the whole tree.
    pub fn check(&self, has_account: bool, has_item: bool, inputs: &mut Inputs) -> Outcome<()> {
        let check = |op: &Op, inputs: &mut Inputs| {
            op.check(has_account, has_item, inputs).map_err(|why: Failure| why.at(self.at))
        };
        if let Some((source, key)) = self.one_key() {
            return check(&Op::Key(source, key.to_owned()), inputs);
        }
        check(&self.op, inputs)?;
        self.args.iter().try_for_each(|node| node.check(has_account, has_item, inputs))
    }

    pub fn reads_account(&self) -> bool {
        self.op.owner() == Some(Owner::Account) || self.args.iter().any(Self::reads_account)
    }

    /// For `has(labels.key)`, `labels[?'key']` and `'key' in labels`, which read no other.
    fn one_key(&self) -> Option<(Source, &str)> {
        use cel::common::ast::operators::{IN, OPT_INDEX};
        let mut ops = self.args.iter().map(|node| &node.op);
        match (&self.op, ops.next()?, ops.next()) {
            (Op::Has(key), Op::Keys(source), _) => Some((*source, key)),
            (Op::Function(name), Op::Keys(source), Some(Op::Text(key))) if name == OPT_INDEX => {
                Some((*source, key))
            }
            (Op::Function(name), Op::Text(key), Some(Op::Keys(source))) if name == IN => {
                Some((*source, key))
            }
            _ => None,
        }
    }
}
