//! What an expression can read: `namespace`, `account` and `item`.

use sakeeper_cel::{Declaration, EvalResult, Expression, Fuel, Map, MapOrigin, Type, Value};
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{ExistingAccount, Namespace};

pub const NAMESPACE: &str = "namespace";
pub const ACCOUNT: &str = "account";
pub const ITEM: &str = "item";

/// The type of `namespace` and of `account`.
pub const OBJECT_TYPE: Type = Type::Object(&[
    Declaration::new("name", Type::String),
    Declaration::new("labels", Type::STRING_MAP),
    Declaration::new("annotations", Type::STRING_MAP),
]);

pub const NAMESPACE_LABELS: &MapOrigin = &MapOrigin { variable: NAMESPACE, noun: "label" };
pub const NAMESPACE_ANNOTATIONS: &MapOrigin =
    &MapOrigin { variable: NAMESPACE, noun: "annotation" };
const ACCOUNT_LABELS: &MapOrigin = &MapOrigin { variable: ACCOUNT, noun: "label" };
const ACCOUNT_ANNOTATIONS: &MapOrigin = &MapOrigin { variable: ACCOUNT, noun: "annotation" };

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
}

impl<'a> sakeeper_cel::Variables<'a> for Variables<'a> {
    fn value(&self, variable: &str, fuel: &Fuel) -> EvalResult<Value<'a>> {
        if variable == ITEM {
            return Ok(self.item.unwrap_or(Value::Null));
        }
        fuel.charge_elements(6)?;
        let mut entries = Vec::new();
        for name in ["annotations", "labels", "name"] {
            if let Some(value) = self.field(variable, name) {
                entries.push((Value::String(name), value));
            }
        }
        Ok(Value::Map(Map::Fields(entries.leak())))
    }

    fn field(&self, variable: &str, field: &str) -> Option<Value<'a>> {
        let (object, labels, annotations) = match variable {
            NAMESPACE => (self.namespace, NAMESPACE_LABELS, NAMESPACE_ANNOTATIONS),
            ACCOUNT => (self.account?, ACCOUNT_LABELS, ACCOUNT_ANNOTATIONS),
            _ => return None,
        };
        match field {
            "name" => Some(Value::String(object.name)),
            "labels" => Some(Value::Map(Map::Strings(object.labels, labels))),
            "annotations" => Some(Value::Map(Map::Strings(object.annotations, annotations))),
            _ => None,
        }
    }

    fn describe(&self, variable: &str) -> String {
        match self.account {
            Some(account) if variable == ACCOUNT => format!("account {}", account.name),
            _ => format!("the {variable}"),
        }
    }
}

pub fn reads_account(expression: &Expression) -> bool {
    expression.reads_variable(ACCOUNT)
}
