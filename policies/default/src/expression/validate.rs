//! Checks an expression against the variables that exist where it stands, and records what it reads.
//!
//! The host sends only the keys that are recorded. For example, `has(namespace.labels.team)`
//! asks for the label `team`, while `namespace.labels.size()` asks for all labels.

use super::variables::{ACCOUNT, ITEM, NAMESPACE, OBJECT_TYPE};
use sakeeper_cel::{Declaration, EvalResult, Expression, Type};
use sakeeper_guest::names;
use sakeeper_guest::v2::{Inputs, Keys};

const NO_ACCOUNT: &str = "it cannot read `account`, which is known only in an account's `when` \
    and in the fields that it sets";

pub struct Validation<'a> {
    pub has_account: bool,
    /// `None` outside a `forEach`.
    pub item_type: Option<Type>,
    pub inputs: &'a mut Inputs,
}

impl Validation<'_> {
    /// `require` refuses a result of the wrong type, such as a `when` that gives a string.
    pub fn check<T>(
        &mut self,
        expression: &Expression,
        require: fn(Type) -> EvalResult<T>,
    ) -> EvalResult<T> {
        let result_type = expression.check(&[
            Declaration::new(NAMESPACE, OBJECT_TYPE),
            Declaration::new(ACCOUNT, OBJECT_TYPE),
            Declaration::new(ITEM, self.item_type.unwrap_or(Type::Dyn)),
        ])?;
        for read in expression.reads() {
            self.add_read(&read.path).map_err(|error| error.at(read.position))?;
        }
        require(result_type).map_err(|error| error.at(expression.position()))
    }

    /// `path` is a variable and the keys under it.
    pub fn add_read(&mut self, path: &[&str]) -> EvalResult<()> {
        let inputs = &mut *self.inputs;
        let (labels, annotations, keys) = match path {
            [ITEM, ..] if self.item_type.is_none() => {
                return Err("there is no `item` here; add a forEach".into());
            }
            [ACCOUNT, ..] if !self.has_account => return Err(NO_ACCOUNT.into()),
            [ACCOUNT, keys @ ..] => {
                (&mut inputs.account_labels, &mut inputs.account_annotations, keys)
            }
            [NAMESPACE, keys @ ..] => {
                (&mut inputs.namespace_labels, &mut inputs.namespace_annotations, keys)
            }
            _ => return Ok(()),
        };
        // `None` stands for all keys.
        match keys {
            [] => {
                *labels = None;
                *annotations = None;
            }
            ["labels"] => *labels = None,
            ["annotations"] => *annotations = None,
            ["labels", key, ..] => {
                names::check_label_key(key)?;
                add_key(labels, key);
            }
            ["annotations", key, ..] => {
                names::check_annotation_key(key)?;
                add_key(annotations, key);
            }
            _ => {}
        }
        Ok(())
    }
}

fn add_key(keys: &mut Keys, key: &str) {
    if let Some(keys) = keys {
        keys.insert(key.to_owned());
    }
}
