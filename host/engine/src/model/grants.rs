//! What the operator allows policies to do, by flags such as `--allow-role`.

use super::names::{is_namespace_name, is_object_name};
use super::{Role, Subject, quoted};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// What the flags let a policy reach.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// The only namespaces to watch. If it is empty, all are watched.
    pub namespaces: Vec<String>,
    pub roles: Vec<Role>,
    /// Their names and namespaces are patterns.
    pub subjects: Vec<Subject>,
    /// Whether to watch RoleBindings even with no role to bind, so as to delete ours.
    pub revoke_bindings: bool,
    pub secrets: Vec<SecretGrant>,
    /// The names of copies that are watched only so as to delete ours.
    pub revoke_secrets: Vec<String>,
    /// Those that a status remembers from earlier grants. There may be no rights on them any more.
    pub earlier_secrets: Vec<String>,
    /// Whether an empty list allows everything, as it does for commands that write nothing.
    pub lenient: bool,
}

impl Grants {
    /// The flags that give these grants, each with a space before it.
    pub fn flags(&self) -> String {
        let mut flags = String::new();
        flags += &repeated_flag("namespaces", &self.namespaces);
        flags += &repeated_flag("allow-role", &self.roles);
        flags += &repeated_flag("allow-subject", &self.subjects);
        flags += &repeated_flag("allow-secret", &self.secrets);
        flags += &repeated_flag("revoke-secret", &self.revoke_secrets);
        if self.revoke_bindings {
            flags += " --revoke-bindings";
        }
        flags
    }

    /// Whether RoleBindings have to be watched.
    pub fn has_bindings(&self) -> bool {
        !self.roles.is_empty() || self.revoke_bindings
    }

    /// The names of the Secrets to watch, each with whether it is only from an earlier grant.
    pub fn names_of_copies(&self) -> BTreeMap<&String, bool> {
        let mut names = BTreeMap::new();
        for name in &self.earlier_secrets {
            names.insert(name, true);
        }
        for grant in &self.secrets {
            names.insert(&grant.copy, false);
        }
        for name in &self.revoke_secrets {
            names.insert(name, false);
        }
        names
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|listed| listed == namespace)
    }

    /// Events about cluster-scoped objects belong in `default`, if we have rights there.
    pub fn namespace_for_events<'a>(&self, own: &'a str) -> &'a str {
        if self.covers("default") { "default" } else { own }
    }

    pub fn allows(&self, role: &Role) -> bool {
        self.roles.contains(role) || (self.lenient && self.roles.is_empty())
    }

    pub fn allows_secret(&self, source: &str, copy: &str) -> bool {
        self.secrets.iter().any(|grant| grant.source == source && grant.copy == copy)
            || (self.lenient && self.secrets.is_empty())
    }

    pub fn is_source(&self, namespace: &str, name: &str) -> bool {
        self.secrets.iter().any(|grant| grant.place() == (namespace, name))
    }

    pub fn allows_subject(&self, subject: &Subject, namespace: &str) -> bool {
        subject.is_account_of(namespace)
            || self.subjects.iter().any(|grant| grant.permits(subject))
            || (self.lenient && self.subjects.is_empty())
    }
}

fn repeated_flag(flag: &str, values: &[impl ToString]) -> String {
    values.iter().map(|value| format!(" --{flag} {}", quoted(value.to_string()))).collect()
}

/// A Secret that may be copied under one name.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretGrant {
    /// `NAMESPACE/NAME`.
    pub source: String,
    pub copy: String,
}

impl SecretGrant {
    /// The source's namespace and name.
    pub fn place(&self) -> (&str, &str) {
        self.source.split_once('/').unwrap_or_default()
    }

    pub fn is_valid(&self) -> bool {
        let (namespace, name) = self.place();
        is_namespace_name(namespace) && is_object_name(name) && is_object_name(&self.copy)
    }
}

impl FromStr for SecretGrant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let own_name = text.rsplit('/').next().unwrap_or_default();
        let (source, copy) = text.split_once('=').unwrap_or((text, own_name));
        let grant = Self { source: source.into(), copy: copy.into() };
        if !grant.is_valid() {
            return Err("write NAMESPACE/NAME, or NAMESPACE/NAME=COPY, with no wildcards");
        }
        Ok(grant)
    }
}

impl fmt::Display for SecretGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (_, source_name) = self.place();
        if source_name == self.copy {
            f.write_str(&self.source)
        } else {
            write!(f, "{}={}", self.source, self.copy)
        }
    }
}
