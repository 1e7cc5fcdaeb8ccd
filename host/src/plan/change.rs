use crate::model::ownership::ANNOTATION;
use crate::model::text::printable;
use crate::model::{Account, Binding, Fields, Role, StringMap, Subject};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

/// One write to one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    CreateAccount { name: String, fields: Fields },
    UpdateAccount { before: Arc<Account>, after: Fields, removes: bool },
    DeleteAccount(Arc<Account>),
    CreateBinding { account: String, role: Role },
    UpdateBinding { before: Arc<Binding>, subject: Subject },
    DeleteBinding(Arc<Binding>),
}

/// An object within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ObjectId {
    Account(String),
    Binding(String),
}

/// One line of a change's diff.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

impl Change {
    pub fn object(&self) -> ObjectId {
        match self {
            Self::CreateAccount { name, .. } => ObjectId::Account(name.clone()),
            Self::UpdateAccount { before, .. } | Self::DeleteAccount(before) => {
                ObjectId::Account(before.meta.name.clone())
            }
            Self::CreateBinding { account, role } => {
                ObjectId::Binding(Binding::name_for(account, role))
            }
            Self::UpdateBinding { before, .. } | Self::DeleteBinding(before) => {
                ObjectId::Binding(before.meta.name.clone())
            }
        }
    }

    pub fn action(&self) -> &'static str {
        match self {
            Self::CreateAccount { .. } | Self::CreateBinding { .. } => "create",
            Self::UpdateAccount { .. } | Self::UpdateBinding { .. } => "update",
            Self::DeleteAccount(_) | Self::DeleteBinding(_) => "delete",
        }
    }

    /// Whether it counts towards `maxRemovals`.
    pub fn removes(&self) -> bool {
        matches!(
            self,
            Self::UpdateAccount { removes: true, .. }
                | Self::DeleteAccount(_)
                | Self::DeleteBinding(_)
        )
    }

    /// Whether it creates an account with nothing on it, as Kubernetes' own controller does.
    pub fn creates_bare_account(&self) -> bool {
        matches!(self, Self::CreateAccount { fields, .. } if *fields == Fields::default())
    }

    /// The diff. It leaves out the namespace, so that equal changes in many can be grouped.
    pub fn edits(&self, namespace: &str) -> Vec<Edit> {
        let subject = |subject: &Subject| match subject.namespace.as_str() {
            other if other.is_empty() || other == namespace => {
                format!("{}/{}", subject.kind, subject.name)
            }
            other => format!("{}/{other}/{}", subject.kind, subject.name),
        };
        let mut edits = Edits(Vec::new());
        match self {
            Self::CreateAccount { fields, .. } => edits.fields(&Fields::default(), fields),
            Self::UpdateAccount { before, after, .. } => {
                edits.fields(&before.fields, after);
                if edits.0.is_empty() {
                    let record = |fields: &Fields| Some(fields.ownership.as_ref()?.to_annotation());
                    let field = format!("annotations[{ANNOTATION}]");
                    edits.value(field, record(&before.fields), record(after));
                }
            }
            Self::CreateBinding { account, role } => {
                edits.value("roleRef".into(), None, Some(role.to_string()));
                edits.list("subjects", &[], &[subject(&Subject::account(namespace, account))]);
            }
            Self::UpdateBinding { before, subject: after } => {
                let before: Vec<String> = before.subjects.iter().map(subject).collect();
                edits.list("subjects", &before, &[subject(after)]);
            }
            Self::DeleteAccount(_) | Self::DeleteBinding(_) => {}
        }
        edits.0
    }
}

struct Edits(Vec<Edit>);

impl Edits {
    fn fields(&mut self, before: &Fields, after: &Fields) {
        self.map("labels", &before.labels, &after.labels);
        self.map("annotations", &before.annotations, &after.annotations);
        self.list("imagePullSecrets", &before.pull_secrets, &after.pull_secrets);
        self.value("automountServiceAccountToken".into(), before.automount, after.automount);
    }

    fn map(&mut self, field: &str, before: &StringMap, after: &StringMap) {
        let keys: BTreeSet<&String> =
            before.pairs().iter().chain(after.pairs()).map(|(key, _)| key).collect();
        for key in keys {
            self.value(
                format!("{field}[{key}]"),
                before.get(key).cloned(),
                after.get(key).cloned(),
            );
        }
    }

    fn list(&mut self, field: &str, before: &[String], after: &[String]) {
        for gone in before.iter().filter(|entry| !after.contains(entry)) {
            self.value(field.to_owned(), Some(gone.clone()), None);
        }
        for added in after.iter().filter(|entry| !before.contains(entry)) {
            self.value(field.to_owned(), None, Some(added.clone()));
        }
    }

    fn value<T: PartialEq + Into<Value>>(&mut self, field: String, from: Option<T>, to: Option<T>) {
        if from != to {
            self.0.push(Edit { field, from: from.map(Into::into), to: to.map(Into::into) });
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let field = &self.field;
        f.write_str(&printable(&match (&self.from, &self.to) {
            (Some(from), Some(to)) => format!("~ {field}: {from} -> {to}"),
            (Some(from), None) => format!("- {field}: {from}"),
            (None, to) => format!("+ {field}: {}", to.as_ref().unwrap_or(&Value::Null)),
        }))
    }
}

impl ObjectId {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Account(_) => "ServiceAccount",
            Self::Binding(_) => "RoleBinding",
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Account(name) | Self::Binding(name)) = self;
        name
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind(), printable(self.name()))
    }
}
