use super::{Keyed, read_annotations, read_labels, read_role};
use crate::expression::{Expression, Text};
use crate::reader::{Fault, Mode, Reader, Reading};
use sakeeper_guest::names;
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};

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
    labels: Keyed,
    #[serde(default)]
    annotations: Keyed,
    /// All but the namespace's own accounts need the controller's `--allow-subject`. With none, there is no binding.
    subjects: Vec<SubjectEntry>,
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
    pub(super) fn read_name<'a>(&'a self, reader: Reader<'_, 'a>) -> Reading<String> {
        reader.text("name", &self.name, |name| {
            let is_valid = (1..=253).contains(&name.len())
                && !name.contains(['/', '%'])
                && !matches!(name, "." | "..");
            match is_valid && !name.starts_with("sakeeper:") {
                true => Ok(()),
                false => Err(format!(
                    "{:?} is not a valid name for a binding; use at most 253 characters, no '/' or \
                     '%', and do not start with sakeeper:",
                    &name[..name.floor_char_boundary(300)]
                )),
            }
        })
    }

    pub(super) fn fill<'a>(&'a self, name: String, reader: Reader<'_, 'a>) -> Reading<Binding> {
        let role = match (&self.cluster_role, &self.role) {
            (Some(name), None) => read_role("clusterRole", Role::ClusterRole(name), reader),
            (None, Some(name)) => read_role("role", Role::Role(name), reader),
            _ => Err(Fault::new("clusterRole", "give exactly one of clusterRole and role")),
        };
        let mut binding = Binding::new(name, role?);
        binding.labels = read_labels(&self.labels, reader)?;
        binding.annotations = read_annotations(&self.annotations, reader)?;
        for (index, subject) in self.subjects.iter().enumerate() {
            subject.add_to(&mut binding, reader).map_err(|fault| Fault {
                field: format!("subjects[{index}].{}", fault.field),
                ..fault
            })?;
        }
        Ok(binding)
    }
}

impl SubjectEntry {
    fn add_to<'a>(&'a self, binding: &mut Binding, reader: Reader<'_, 'a>) -> Reading<()> {
        let is_account = self.kind == SubjectKind::ServiceAccount;
        let group = if is_account { "" } else { "rbac.authorization.k8s.io" };
        if self.api_group.as_ref().is_some_and(|given| given != group) {
            return Err(Fault::new(
                "apiGroup",
                format!("for this kind it is {group:?}; remove it"),
            ));
        }
        if self.namespace.is_some() && !is_account {
            return Err(Fault::new("namespace", "only a ServiceAccount has one; remove it"));
        }
        for item in reader.items("forEach", self.for_each.as_ref())? {
            let reader = reader.with_item(item);
            if let Mode::Evaluate(fuel) | Mode::Salvage(fuel) = reader.mode {
                fuel.for_elements(20).map_err(|failure| Fault::new("forEach", failure))?;
            }
            if !reader.holds("when", self.when.as_ref())? {
                continue;
            }
            let name = |check| reader.text("name", &self.name, check);
            binding.subjects.push(match self.kind {
                SubjectKind::User => Subject::User(name(not_empty)?),
                SubjectKind::Group => Subject::Group(name(not_empty)?),
                SubjectKind::ServiceAccount => {
                    let read = |text| reader.text("namespace", text, names::check_namespace_name);
                    let namespace = self.namespace.as_ref().map(read).transpose()?;
                    Subject::Account { namespace, name: name(names::check_object_name)? }
                }
            });
        }
        Ok(())
    }
}

fn not_empty(name: &str) -> Result<(), String> {
    if name.is_empty() { Err("it is empty; give the subject's name".to_owned()) } else { Ok(()) }
}
