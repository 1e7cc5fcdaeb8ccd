//! What an expression can read: `namespace`, `account` and `item`.

use super::tree::{MetadataField, ObjectKind, Op};
use super::value::Value;
use crate::error::{EvalError, EvalResult, abridged};
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{ExistingAccount, Namespace};

/// The metadata of a namespace or an account.
#[derive(Clone, Copy)]
pub struct ObjectMeta<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    pub annotations: &'a StringMap,
}

impl<'a> ObjectMeta<'a> {
    /// An object without labels or annotations.
    pub fn named(name: &'a str) -> Self {
        static EMPTY: StringMap = StringMap::new();
        Self { name, labels: &EMPTY, annotations: &EMPTY }
    }

    pub fn of_namespace(namespace: &'a Namespace) -> Self {
        Self {
            name: &namespace.name,
            labels: &namespace.labels,
            annotations: &namespace.annotations,
        }
    }

    pub fn of_account(account: &'a ExistingAccount) -> Self {
        Self { name: &account.name, labels: &account.labels, annotations: &account.annotations }
    }
}

#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub namespace: ObjectMeta<'a>,
    pub account: Option<ObjectMeta<'a>>,
    pub item: Option<Value<'a>>,
}

impl<'a> Variables<'a> {
    pub fn new(namespace: ObjectMeta<'a>) -> Self {
        Self { namespace, account: None, item: None }
    }

    /// The value of an operation that has no arguments: a literal, or a read of a variable.
    pub(super) fn read(&self, op: &'a Op) -> EvalResult<Value<'a>> {
        let value = match op {
            Op::Null => Value::Null,
            Op::Bool(value) => Value::Bool(*value),
            Op::Int(value) => Value::Int(*value),
            Op::Uint(value) => Value::Uint(*value),
            Op::Double(value) => Value::Double(*value),
            Op::String(value) => Value::String(value),
            Op::Bytes(value) => Value::Bytes(value),
            Op::Type(name) => Value::Type(name),
            Op::Item => self.item.unwrap_or(Value::Null),
            Op::Name(kind) => Value::String(self.object(*kind).name),
            Op::Metadata(field) => Value::Metadata(self.metadata(*field), *field),
            Op::MetadataValue(field, key) => match self.metadata(*field).get(key) {
                Some(value) => Value::String(value),
                None => return Err(self.missing_key_error(*field, key)),
            },
            Op::Object(kind) => self.object_as_map(*kind),
            _ => return Err("it is malformed".into()),
        };
        Ok(value)
    }

    /// What a message calls the object.
    pub(super) fn describe(&self, kind: ObjectKind) -> String {
        match kind {
            ObjectKind::Namespace => "the namespace".to_owned(),
            ObjectKind::Account => format!("account {}", self.object(kind).name),
        }
    }

    pub(super) fn missing_key_error(&self, field: MetadataField, key: &str) -> EvalError {
        let object = self.describe(field.object_kind());
        format!("{object} has no {} {:?}", field.noun(), abridged(key)).into()
    }

    fn object(&self, kind: ObjectKind) -> ObjectMeta<'a> {
        match kind {
            ObjectKind::Namespace => self.namespace,
            ObjectKind::Account => self.account.unwrap_or(ObjectMeta::named("")),
        }
    }

    fn metadata(&self, field: MetadataField) -> &'a StringMap {
        match field {
            MetadataField::Labels(kind) => self.object(kind).labels,
            MetadataField::Annotations(kind) => self.object(kind).annotations,
        }
    }

    fn object_as_map(&self, kind: ObjectKind) -> Value<'a> {
        let object = self.object(kind);
        let annotations = Value::Metadata(object.annotations, MetadataField::Annotations(kind));
        let labels = Value::Metadata(object.labels, MetadataField::Labels(kind));
        let entries = Box::new([
            (Value::String("annotations"), annotations),
            (Value::String("labels"), labels),
            (Value::String("name"), Value::String(object.name)),
        ]);
        Value::Map(Box::leak(entries))
    }
}
