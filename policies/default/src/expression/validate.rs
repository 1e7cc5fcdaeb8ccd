//! Refuses an expression that can have a value in no namespace, and records what it reads.
//!
//! The host sends only the keys that are recorded. For example, `has(namespace.labels.team)`
//! asks for the label `team`, while `namespace.labels.size()` asks for all labels.

use super::tree::{MetadataField, Node, ObjectKind, Op};
use crate::error::EvalResult;
use cel::common::ast::operators::{IN, OPT_INDEX};
use sakeeper_guest::v2::{Inputs, Keys};

const NO_ACCOUNT: &str = "it cannot read `account`, which is known only in an account's `when` \
    and in the fields that it sets";

/// The variables that exist where an expression stands, and the inputs that it adds to.
pub struct Validation<'a> {
    pub has_account: bool,
    pub has_item: bool,
    pub inputs: &'a mut Inputs,
}

impl Validation<'_> {
    pub fn check_tree(&mut self, node: &Node) -> EvalResult<()> {
        if let Some(lookup) = as_single_lookup(node) {
            return self.check_op(&lookup).map_err(|error| error.at(node.position));
        }
        self.check_op(&node.op).map_err(|error| error.at(node.position))?;
        for argument in &node.args {
            self.check_tree(argument)?;
        }
        Ok(())
    }

    pub fn check_op(&mut self, op: &Op) -> EvalResult<()> {
        if op.reads_account() && !self.has_account {
            return Err(NO_ACCOUNT.into());
        }
        match op {
            Op::Invalid(message) => return Err(message.into()),
            Op::Item if !self.has_item => {
                return Err("there is no `item` here; add a forEach".into());
            }
            Op::Object(kind) => {
                self.request_all_keys(MetadataField::Labels(*kind));
                self.request_all_keys(MetadataField::Annotations(*kind));
            }
            Op::Metadata(field) => self.request_all_keys(*field),
            Op::MetadataValue(field, key) => {
                if let Some(keys) = self.requested_keys(*field) {
                    keys.insert(key.clone());
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn request_all_keys(&mut self, field: MetadataField) {
        *self.requested_keys(field) = None;
    }

    /// `None` stands for all keys.
    fn requested_keys(&mut self, field: MetadataField) -> &mut Keys {
        let inputs = &mut *self.inputs;
        match field {
            MetadataField::Labels(ObjectKind::Namespace) => &mut inputs.namespace_labels,
            MetadataField::Labels(ObjectKind::Account) => &mut inputs.account_labels,
            MetadataField::Annotations(ObjectKind::Namespace) => &mut inputs.namespace_annotations,
            MetadataField::Annotations(ObjectKind::Account) => &mut inputs.account_annotations,
        }
    }
}

/// `has(labels.key)`, `labels[?'key']` and `'key' in labels` read no more than `labels['key']`
/// does, so they are checked as that.
fn as_single_lookup(node: &Node) -> Option<Op> {
    let first = &node.args.first()?.op;
    let second = node.args.get(1).map(|argument| &argument.op);
    match (&node.op, first, second) {
        (Op::Has(key), Op::Metadata(field), _) => Some(Op::MetadataValue(*field, key.clone())),
        (Op::Function(name), Op::Metadata(field), Some(Op::String(key))) if name == OPT_INDEX => {
            Some(Op::MetadataValue(*field, key.clone()))
        }
        (Op::Function(name), Op::String(key), Some(Op::Metadata(field))) if name == IN => {
            Some(Op::MetadataValue(*field, key.clone()))
        }
        _ => None,
    }
}
