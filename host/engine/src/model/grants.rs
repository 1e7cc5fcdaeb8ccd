//! What the operator allows policies to do, by flags such as `--allow-role`.

use super::names::{is_namespace_name, is_object_name};
use super::{ResourceGrant, ResourceName, Role, Subject, quoted};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// With the controller's own, these are the default of `--protected-namespaces`.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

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
    pub secrets: Vec<CopyGrant>,
    /// The names of copies that are watched only so as to delete ours.
    pub revoke_secrets: Vec<String>,
    /// Those that a status remembers from earlier grants. There may be no rights on them any more.
    pub earlier_secrets: Vec<String>,
    pub config_maps: Vec<CopyGrant>,
    pub resources: Vec<ResourceGrant>,
    /// The resources that are watched only so as to delete our objects.
    pub revoke_resources: Vec<ResourceGrant>,
    /// Those that may have been granted earlier. There may be no rights on them any more.
    pub earlier_resources: Vec<ResourceGrant>,
    /// Where no object is written. `None`: the default.
    pub protected_namespaces: Option<Vec<String>>,
    /// There is no cluster to say which resource a kind is.
    pub is_offline: bool,
    /// Whether an empty list allows everything, as it does for commands that write nothing.
    pub lenient: bool,
    /// The chart's values gave them, so advice names those and not the flags.
    pub is_from_chart: bool,
}

/// A flag, and the value of the chart that gives it.
#[derive(Clone, Copy)]
pub struct Setting {
    flag: &'static str,
    value: &'static str,
}

impl Setting {
    pub const NAMESPACES: Self = Self::new("--namespaces", "namespaces");
    pub const PROTECTED: Self = Self::new("--protected-namespaces", "protectedNamespaces");
    pub const ROLE: Self = Self::new("--allow-role", "allowedRoles");
    pub const SUBJECT: Self = Self::new("--allow-subject", "allowedSubjects");
    pub const SECRET: Self = Self::new("--allow-secret", "allowedSecrets");
    pub const CONFIG_MAP: Self = Self::new("--allow-configmap", "allowedConfigMaps");
    pub const RESOURCE: Self = Self::new("--allow-resource", "allowedResources");
    pub const REVOKE_SECRET: Self = Self::new("--revoke-secret", "revokeSecrets");
    pub const REVOKE_RESOURCE: Self = Self::new("--revoke-resource", "revokeResources");

    const fn new(flag: &'static str, value: &'static str) -> Self {
        Self { flag, value }
    }
}

impl Grants {
    /// The setting, as the operator knows it.
    pub fn name_of(&self, setting: Setting) -> String {
        if self.is_from_chart {
            format!("the chart's {}", setting.value)
        } else {
            setting.flag.to_owned()
        }
    }

    /// What the operator does to add an entry to the setting.
    pub fn how_to_add(&self, setting: Setting, entry: impl ToString) -> String {
        let entry = quoted(entry.to_string());
        if self.is_from_chart {
            format!("add {entry} to {}", self.name_of(setting))
        } else {
            format!("start sakeeper with {} {entry}", setting.flag)
        }
    }

    pub(crate) fn how_to_permit(&self, setting: Setting, entry: impl ToString) -> String {
        format!("{} to permit it", self.how_to_add(setting, entry))
    }

    /// The flags that give these grants, each with a space before it.
    pub fn flags(&self) -> String {
        let mut flags = String::new();
        flags += &repeated_flag("namespaces", &self.namespaces);
        flags += &repeated_flag("allow-role", &self.roles);
        flags += &repeated_flag("allow-subject", &self.subjects);
        flags += &repeated_flag("allow-secret", &self.secrets);
        flags += &repeated_flag("revoke-secret", &self.revoke_secrets);
        flags += &repeated_flag("allow-configmap", &self.config_maps);
        flags += &repeated_flag("allow-resource", &self.resources);
        flags += &repeated_flag("revoke-resource", &self.revoke_resources);
        if let Some(protected) = &self.protected_namespaces
            && !self.resources.is_empty()
        {
            flags += &format!(" --protected-namespaces={}", protected.join(","));
        }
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

    /// What may be written through `--allow-resource` and `--allow-configmap`.
    pub fn writable_resources(&self) -> Vec<ResourceGrant> {
        let mut all = self.resources.clone();
        for grant in &self.config_maps {
            let resource = ResourceName::new("configmaps", "");
            all.push(ResourceGrant { resource, name: Some(grant.copy.clone()) });
        }
        all
    }

    /// Fills in the default of `--protected-namespaces`, for a controller that runs in `own`.
    pub fn protect_by_default(&mut self, own: &str) {
        let mut namespaces = Vec::from(SYSTEM_NAMESPACES.map(String::from));
        // A kubeconfig that names no namespace gives `default`, which is nobody's own.
        if own != "default" && !SYSTEM_NAMESPACES.contains(&own) {
            namespaces.push(own.to_owned());
        }
        self.protected_namespaces.get_or_insert(namespaces);
    }

    /// Whether no object may be written in the namespace.
    pub fn protects(&self, namespace: &str) -> bool {
        match &self.protected_namespaces {
            Some(listed) => listed.iter().any(|protected| protected == namespace),
            None => SYSTEM_NAMESPACES.contains(&namespace),
        }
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

    pub fn allows_config_map(&self, source: &str, copy: &str) -> bool {
        self.config_maps.iter().any(|grant| grant.source == source && grant.copy == copy)
            || (self.lenient && self.config_maps.is_empty())
    }

    pub fn allows_object(&self, resource: &ResourceName, name: &str) -> bool {
        self.resources.iter().any(|grant| grant.resource == *resource && grant.covers(name))
            || (self.lenient && self.resources.is_empty())
    }

    pub fn is_config_map_source(&self, namespace: &str, name: &str) -> bool {
        self.config_maps.iter().any(|grant| grant.place() == (namespace, name))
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

/// A Secret or a ConfigMap that may be copied under one name.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyGrant {
    /// `NAMESPACE/NAME`.
    pub source: String,
    pub copy: String,
}

impl CopyGrant {
    /// The source's namespace and name.
    pub fn place(&self) -> (&str, &str) {
        self.source.split_once('/').unwrap_or_default()
    }

    pub fn is_valid(&self) -> bool {
        let (namespace, name) = self.place();
        is_namespace_name(namespace) && is_object_name(name) && is_object_name(&self.copy)
    }
}

impl FromStr for CopyGrant {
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

impl fmt::Display for CopyGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (_, source_name) = self.place();
        if source_name == self.copy {
            f.write_str(&self.source)
        } else {
            write!(f, "{}={}", self.source, self.copy)
        }
    }
}
