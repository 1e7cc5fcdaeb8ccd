//! An item of a rule's `bindings`.

use super::fields::{TextMap, accept_any, read_annotations, read_labels};
use crate::error::{FieldError, FieldResult};
use crate::expression::Text;
use crate::reader::{FieldReader, Mode};
use crate::size;
use sakeeper_cel::Expression;
use sakeeper_guest::names;
use sakeeper_guest::v2::{Binding, Role, Subject, Time};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BindingEntry {
    /// The RoleBinding's name.
    pub name: Text,
    /// The entry applies only where this is true.
    #[serde(default)]
    pub when: Option<Expression>,
    /// A list. The entry applies once for each `item` of it.
    #[serde(default)]
    pub for_each: Option<Expression>,
    /// Give this or `role`. It needs the controller's `--allow-role`.
    #[serde(default)]
    cluster_role: Option<Text>,
    /// A Role in the namespace.
    #[serde(default)]
    role: Option<Text>,
    #[serde(default)]
    labels: TextMap,
    #[serde(default)]
    annotations: TextMap,
    /// All but the namespace's own accounts need the controller's `--allow-subject`. With none, there is no binding.
    subjects: Vec<SubjectEntry>,
    /// An RFC 3339 time, such as 2027-01-04T09:30:00Z. From then on the binding is not wanted.
    #[serde(default, deserialize_with = "refuse_null")]
    #[cfg_attr(test, schemars(with = "String", skip_serializing_if = "Option::is_none"))]
    expires_at: Option<Text>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SubjectEntry {
    kind: SubjectKind,
    name: Text,
    /// For a ServiceAccount. Absent: the binding's.
    #[serde(default)]
    namespace: Option<Text>,
    /// Not needed, but accepted as in a manifest.
    #[serde(default)]
    api_group: Option<String>,
    /// The subject is added only where this is true.
    #[serde(default)]
    when: Option<Expression>,
    /// A list. The subject is added once for each `item` of it.
    #[serde(default)]
    for_each: Option<Expression>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

impl BindingEntry {
    pub(super) fn read_name<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        reader.text("name", &self.name, check_binding_name)
    }

    pub(super) fn read_binding<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<Binding> {
        let mut binding = Binding::new(name, self.read_role(reader)?);
        binding.labels = read_labels(&self.labels, reader)?;
        binding.annotations = read_annotations(&self.annotations, reader)?;
        for (index, subject) in self.subjects.iter().enumerate() {
            subject
                .add_to(&mut binding, reader)
                .map_err(|error| error.within("subjects", index))?;
        }
        binding.expires_at = self.read_expiry(reader)?;
        if binding.expires_at.is_some()
            && let Mode::Evaluate(fuel) | Mode::BestEffort(fuel) = reader.mode
        {
            // Such a binding travels as JSON, which takes fuel to write.
            fuel.charge_bytes(size::of_binding(&binding))
                .map_err(|error| FieldError::new("expiresAt", error))?;
        }
        Ok(binding)
    }

    fn read_expiry<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<Option<Time>> {
        let Some(text) = &self.expires_at else { return Ok(None) };
        let rendered = reader.text("expiresAt", text, accept_any)?;
        let is_evaluated = matches!(reader.mode, Mode::Evaluate(_) | Mode::BestEffort(_));
        match rendered.parse() {
            Ok(time) => Ok(Some(time)),
            Err(why) if is_evaluated => {
                Err(FieldError::new("expiresAt", format!("expiresAt: {why}")))
            }
            Err(why) if text.is_literal() => Err(FieldError::new("expiresAt", why)),
            // It has a placeholder in it, so it is checked in each namespace instead.
            Err(_) => Ok(None),
        }
    }

    fn read_role<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<Role> {
        match (&self.cluster_role, &self.role) {
            (Some(name), None) => {
                reader.text("clusterRole", name, accept_any).map(Role::ClusterRole)
            }
            (None, Some(name)) => reader.text("role", name, accept_any).map(Role::Role),
            _ => Err(FieldError::new("clusterRole", "give exactly one of clusterRole and role")),
        }
    }
}

impl SubjectEntry {
    fn add_to<'a>(&'a self, binding: &mut Binding, reader: FieldReader<'_, 'a>) -> FieldResult<()> {
        self.check_fields_of_kind()?;
        for item in reader.for_each(self.for_each.as_ref())? {
            let reader = reader.with_item(item);
            if let Mode::Evaluate(fuel) | Mode::BestEffort(fuel) = reader.mode {
                fuel.charge_elements(20).map_err(|error| FieldError::new("forEach", error))?;
            }
            if reader.when(self.when.as_ref())? {
                binding.subjects.push(self.read_subject(reader)?);
            }
        }
        Ok(())
    }

    /// Refuses an `apiGroup` or a `namespace` that does not go with the `kind`.
    fn check_fields_of_kind(&self) -> FieldResult<()> {
        let is_account = self.kind == SubjectKind::ServiceAccount;
        let expected_group = if is_account { "" } else { "rbac.authorization.k8s.io" };
        if let Some(group) = &self.api_group
            && group != expected_group
        {
            let message = format!("for this kind it is {expected_group:?}; remove it");
            return Err(FieldError::new("apiGroup", message));
        }
        if self.namespace.is_some() && !is_account {
            return Err(FieldError::new("namespace", "only a ServiceAccount has one; remove it"));
        }
        Ok(())
    }

    fn read_subject<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<Subject> {
        match self.kind {
            SubjectKind::User => {
                reader.text("name", &self.name, check_not_empty).map(Subject::User)
            }
            SubjectKind::Group => {
                reader.text("name", &self.name, check_not_empty).map(Subject::Group)
            }
            SubjectKind::ServiceAccount => {
                let namespace = match &self.namespace {
                    Some(text) => {
                        Some(reader.text("namespace", text, names::check_namespace_name)?)
                    }
                    None => None,
                };
                let name = reader.text("name", &self.name, names::check_object_name)?;
                Ok(Subject::Account { namespace, name })
            }
        }
    }
}

/// A template that left `expiresAt:` blank must not grant for ever.
fn refuse_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Text>, D::Error> {
    let is_from_settings = deserializer.is_human_readable();
    let text = Option::deserialize(deserializer)?;
    if is_from_settings && text.is_none() {
        return Err(D::Error::custom("it has no value; give a time, or remove it"));
    }
    Ok(text)
}

fn check_binding_name(name: &str) -> Result<(), String> {
    let is_valid = (1..=253).contains(&name.len())
        && !name.contains(['/', '%'])
        && !matches!(name, "." | "..")
        && !name.starts_with("sakeeper:");
    if is_valid {
        return Ok(());
    }
    // A tenant's text may be very long.
    let shown = &name[..name.floor_char_boundary(300)];
    Err(format!(
        "{shown:?} is not a valid name for a binding; use at most 253 characters, no '/' or '%', \
         and do not start with sakeeper:"
    ))
}

fn check_not_empty(name: &str) -> Result<(), String> {
    if name.is_empty() {
        return Err("it is empty; give the subject's name".to_owned());
    }
    Ok(())
}
