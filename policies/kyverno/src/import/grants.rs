//! The grants that the rules need, from the [patterns](crate::pattern) of what they generate.

use crate::pattern::{ANY, SOME_NAMESPACE};
use crate::rule::Rule;
use sakeeper_guest::v2::{Binding, Kept, Object, Role, Subject};
use serde::Serialize;
use std::collections::BTreeSet;

/// Each is spelt as the value of its flag.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grants {
    pub roles: BTreeSet<String>,
    pub subjects: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
    pub config_maps: BTreeSet<String>,
    pub objects: BTreeSet<ObjectGrant>,
}

/// The host knows how a kind's resource is spelt.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectGrant {
    group: String,
    kind: String,
    /// `None`: every name.
    name: Option<String>,
}

impl Grants {
    /// A grant that depends on the namespace cannot be named, and gets a note instead.
    pub fn add(&mut self, rule: &Rule, notes: &mut Vec<String>) {
        let namespace = rule.sole_namespace();
        for object in rule.generated_patterns(namespace).unwrap_or_default() {
            let (flag, granted, value) = match object {
                Kept::Binding(binding) => {
                    self.subjects.extend(subjects(&binding, namespace));
                    ("--allow-role", &mut self.roles, role(&binding))
                }
                Kept::Secret(copy) => {
                    ("--allow-secret", &mut self.secrets, copy_grant(copy.source, &copy.name))
                }
                Kept::ConfigMap(copy) => (
                    "--allow-configmap",
                    &mut self.config_maps,
                    copy_grant(copy.source, &copy.name),
                ),
                Kept::Object(object) => {
                    self.objects.insert(object_grant(object));
                    continue;
                }
                _ => continue,
            };
            let value = value.replace(SOME_NAMESPACE, ANY);
            if value.contains(ANY) {
                notes.push(format!(
                    "rule {} needs an {flag} for each {value} that it comes to; \
                     `sakeeper plan` prints them",
                    rule.name
                ));
            } else {
                granted.insert(value);
            }
        }
    }
}

fn subjects(binding: &Binding, own_namespace: &str) -> Vec<String> {
    let mut subjects = Vec::new();
    for subject in &binding.subjects {
        let value = match subject {
            Subject::User(name) => format!("User/{name}"),
            Subject::Group(name) => format!("Group/{name}"),
            Subject::Account { namespace: Some(namespace), name } if namespace != own_namespace => {
                format!("ServiceAccount/{namespace}/{name}")
            }
            // An account of the binding's own namespace needs no grant.
            _ => continue,
        };
        subjects.push(value.replace(SOME_NAMESPACE, ANY));
    }
    subjects
}

fn role(binding: &Binding) -> String {
    match &binding.role {
        Role::ClusterRole(name) => format!("ClusterRole/{name}"),
        Role::Role(name) => format!("Role/{name}"),
    }
}

fn copy_grant(source: String, name: &str) -> String {
    let keeps_its_name = source.ends_with(&format!("/{name}"));
    if keeps_its_name { source } else { format!("{source}={name}") }
}

/// A grant of all ConfigMaps would let sakeeper read every tenant's, so those go by name.
fn object_grant(object: Object) -> ObjectGrant {
    let (group, _) = object.api_version.split_once('/').unwrap_or_default();
    let has_fixed_name = !object.name.contains(ANY) && !object.name.contains(SOME_NAMESPACE);
    let name = if object.kind == "ConfigMap" && has_fixed_name { Some(object.name) } else { None };
    ObjectGrant { group: group.to_owned(), kind: object.kind, name }
}
