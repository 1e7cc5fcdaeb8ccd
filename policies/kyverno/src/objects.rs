//! Objects as rules see them, and as rules write them.

use crate::Outcome;
use crate::matching::Kind;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::*;
use serde_json::{Map, Value, json};

/// What a sketch has in place of a value that depends on the namespace.
pub const ANY: &str = "*";
pub const AUTOMOUNT: &str = "automountServiceAccountToken";
pub const PULL_SECRETS: &str = "imagePullSecrets";

/// A Namespace or a ServiceAccount.
#[derive(Clone, Default)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
}

impl Object {
    pub fn named(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), ..Self::default() }
    }

    pub fn of_namespace(Namespace { name, labels, annotations }: Namespace) -> Self {
        Self { name, labels, annotations, ..Self::default() }
    }

    pub fn of_account(account: ExistingAccount) -> Self {
        let ExistingAccount {
            name, labels, annotations, image_pull_secrets, automount_token, ..
        } = account;
        Self {
            kind: Kind::ServiceAccount,
            name,
            labels,
            annotations,
            pull_secrets: image_pull_secrets,
            automount: automount_token,
        }
    }

    /// Later rules see what earlier ones did.
    pub fn amend(&mut self, wanted: &Account) {
        self.labels.extend(wanted.labels.clone());
        self.annotations.extend(wanted.annotations.clone());
        self.pull_secrets.extend(wanted.image_pull_secrets.clone());
        self.automount = wanted.automount_token.or(self.automount);
    }

    /// As the API server has it, without what is empty.
    pub fn to_json(&self, namespace: &str) -> Value {
        let mut json = json!({"apiVersion": "v1", "kind": format!("{:?}", self.kind), "metadata": {"name": self.name}});
        if self.kind == Kind::ServiceAccount {
            json["metadata"]["namespace"] = namespace.into();
        }
        for (field, map) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !map.is_empty() {
                json["metadata"][field] = json!(map);
            }
        }
        if !self.pull_secrets.is_empty() {
            json[PULL_SECRETS] =
                self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        self.automount.inspect(|automount| json[AUTOMOUNT] = json!(automount));
        json
    }
}

/// Reads a rule's `data` or patch once its variables are filled in. In a sketch, [`ANY`] may
/// stand for a value of any type.
#[derive(Clone, Copy)]
pub struct Reader {
    pub is_sketch: bool,
}

impl Reader {
    fn is_any(self, value: &Value) -> bool {
        self.is_sketch && value == ANY
    }

    pub fn text(self, value: &Value, field: &str) -> Outcome<String> {
        match value {
            Value::String(text) if !text.is_empty() => Ok(text.clone()),
            Value::Null | Value::String(_) => Err(format!("{field} is missing or empty")),
            other => Err(format!("{field} is {other}, which is not text")),
        }
    }

    /// A map that may have only these keys.
    pub fn fields(self, value: &Value, field: &str, known: &[&str]) -> Outcome<Map<String, Value>> {
        match value {
            Value::Object(map) => match map.keys().find(|key| !known.contains(&key.as_str())) {
                Some(key) => Err(format!("{field}.{key} is not supported")),
                None => Ok(map.clone()),
            },
            _ if self.is_any(value) => {
                Ok(known.iter().map(|key| (key.to_string(), value.clone())).collect())
            }
            Value::Null => Ok(Map::new()),
            other => Err(format!("{field} is {other}, which is not a map")),
        }
    }

    fn items(self, value: &Value, field: &str) -> Outcome<Vec<Value>> {
        match value {
            Value::Array(items) => Ok(items.clone()),
            _ if self.is_any(value) => Ok(vec![value.clone()]),
            Value::Null => Ok(Vec::new()),
            other => Err(format!("{field} is {other}, which is not a list")),
        }
    }

    fn strings(self, value: &Value, field: &str) -> Outcome<StringMap> {
        let text = |(key, value): (&String, &Value)| match value {
            _ if key.contains(['(', '$']) => Err(format!("{field}.{key} is not supported")),
            Value::String(text) => Ok((key.clone(), text.clone())),
            other => Err(format!("{field}.{key} is {other}, which is not text")),
        };
        match value {
            Value::Object(map) => map.iter().map(text).collect(),
            _ => Ok(self
                .fields(value, field, &[ANY])?
                .into_iter()
                .map(|(key, _)| (key, ANY.to_owned()))
                .collect()),
        }
    }

    /// `more` are the other keys that may be there, which mean nothing.
    fn metadata(self, value: &Value, field: &str, more: &[&str]) -> Outcome<[StringMap; 2]> {
        let field = format!("{field}.metadata");
        let metadata = Value::from(self.fields(
            value,
            &field,
            &[&["labels", "annotations"], more].concat(),
        )?);
        let map = |key| self.strings(&metadata[key], &format!("{field}.{key}"));
        Ok([map("labels")?, map("annotations")?])
    }

    pub fn account(self, mut account: Account, data: &Value, field: &str) -> Outcome<Account> {
        let data = Value::from(self.fields(
            data,
            field,
            &["apiVersion", "kind", "metadata", PULL_SECRETS, AUTOMOUNT],
        )?);
        let overridden: &[&str] = if account.create { &OVERRIDDEN } else { &[] };
        [account.labels, account.annotations] =
            self.metadata(&data["metadata"], field, overridden)?;
        let list = format!("{field}.{PULL_SECRETS}");
        for entry in self.items(&data[PULL_SECRETS], &list)? {
            let entry = Value::from(self.fields(&entry, &list, &["name"])?);
            account = account.pull_secret(self.text(&entry["name"], &format!("{list}.name"))?);
        }
        account.automount_token = match &data[AUTOMOUNT] {
            Value::Bool(automount) => Some(*automount),
            Value::Null => None,
            other if self.is_any(other) => Some(true),
            other => return Err(format!("{field}.{AUTOMOUNT} is {other}, not true or false")),
        };
        Ok(account)
    }

    /// Only a sketch whose role may be of either kind gives two.
    pub fn bindings(self, name: &str, data: &Value, field: &str) -> Outcome<Vec<Binding>> {
        let data = Value::from(self.fields(
            data,
            field,
            &["apiVersion", "kind", "metadata", "roleRef", "subjects"],
        )?);
        let mut binding = Binding::to_role(name, "");
        [binding.labels, binding.annotations] =
            self.metadata(&data["metadata"], field, &OVERRIDDEN)?;
        let at = format!("{field}.subjects");
        for subject in self.items(&data["subjects"], &at)? {
            let (subject, name) = self.reference(&subject, &at)?;
            let namespace =
                subject["namespace"].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            let all = [
                ("User", Subject::User(name.clone())),
                ("Group", Subject::Group(name.clone())),
                ("ServiceAccount", Subject::Account { namespace, name }),
            ];
            binding.subjects.extend(self.of_kind(all, &subject, &at)?);
        }
        let at = format!("{field}.roleRef");
        let (reference, name) = self.reference(&data["roleRef"], &at)?;
        let roles = self.of_kind(
            [("ClusterRole", Role::ClusterRole(name.clone())), ("Role", Role::Role(name))],
            &reference,
            &at,
        )?;
        let with_role = |role| {
            binding.role = role;
            binding.clone()
        };
        Ok(roles.into_iter().map(with_role).collect())
    }

    fn reference(self, value: &Value, field: &str) -> Outcome<(Value, String)> {
        let reference =
            Value::from(self.fields(value, field, &["apiGroup", "kind", "name", "namespace"])?);
        let name = self.text(&reference["name"], &format!("{field}.name"))?;
        Ok((reference, name))
    }

    fn of_kind<T>(
        self,
        all: impl IntoIterator<Item = (&'static str, T)>,
        reference: &Value,
        field: &str,
    ) -> Outcome<Vec<T>> {
        let kind = &reference["kind"];
        let found = Vec::from_iter(
            all.into_iter().filter(|(it, _)| kind == it || self.is_any(kind)).map(|(_, it)| it),
        );
        if found.is_empty() {
            Err(format!("{field}.kind is {kind}, which RBAC does not take"))
        } else {
            Ok(found)
        }
    }
}

/// In `data.metadata`: the rule's own name and namespace win, and the server sets the time.
const OVERRIDDEN: [&str; 3] = ["name", "namespace", "creationTimestamp"];
