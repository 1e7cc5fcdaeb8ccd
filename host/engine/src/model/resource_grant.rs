//! `--allow-resource`: a resource as kubectl and RBAC spell it, and perhaps one name.

use super::names::{is_namespace_name, is_object_name, is_rbac_name};
use std::fmt;
use std::str::FromStr;

/// An object of these resources would bypass their own grants. With each is what to use instead.
const NOT_AS_OBJECTS: [(&str, &str); 4] = [
    ("serviceaccounts", "a policy's accounts, which need no grant"),
    ("secrets", "a copy, with --allow-secret"),
    ("rolebindings.rbac.authorization.k8s.io", "a binding, with --allow-role"),
    ("rolebindings.authorization.openshift.io", "a binding, with --allow-role"),
];

/// Spelt as in `networkpolicies.networking.k8s.io`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceName {
    pub plural: String,
    /// Empty for the core group.
    pub group: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceGrant {
    pub resource: ResourceName,
    /// `None`: every name.
    pub name: Option<String>,
}

impl ResourceName {
    pub fn new(plural: &str, group: &str) -> Self {
        Self { plural: plural.to_owned(), group: group.to_owned() }
    }

    /// By the rule that all of Kubernetes' own kinds follow, and nearly all custom ones.
    pub fn guessed_from(kind: &str, group: &str) -> Self {
        let kind = kind.to_ascii_lowercase();
        let before_y = kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']));
        let plural = if let Some(stem) = before_y {
            format!("{stem}ies")
        } else if kind == "endpoints" {
            kind
        } else if ["s", "x", "z", "ch", "sh"].iter().any(|ending| kind.ends_with(ending)) {
            format!("{kind}es")
        } else {
            format!("{kind}s")
        };
        Self::new(&plural, group)
    }

    /// Whether a CustomResourceDefinition may have chosen its plural.
    pub fn may_be_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    /// What to ask for in its place, if it cannot be asked for as an object.
    pub fn alternative(&self) -> Option<&'static str> {
        let spelt = self.to_string();
        NOT_AS_OBJECTS.iter().find(|(resource, _)| *resource == spelt).map(|(_, instead)| *instead)
    }
}

impl ResourceGrant {
    pub fn covers(&self, name: &str) -> bool {
        self.name.as_deref().is_none_or(|own| own == name)
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.resource == other.resource && (self.name.is_none() || self.name == other.name)
    }
}

impl FromStr for ResourceGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (resource, name) = match text.split_once('/') {
            Some((resource, name)) => (resource, Some(name)),
            None => (text, None),
        };
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        // These characters would be taken for a wildcard, or would break a field selector.
        let is_plain_name =
            |name: &str| is_rbac_name(name) && !name.contains(['*', '?', ',', '=', '\\', ' ']);
        let is_valid = is_namespace_name(plural)
            && (plural == resource || is_object_name(group))
            && name.is_none_or(is_plain_name);
        if !is_valid {
            return Err("write the resource in the plural and with its group, as in \
                networkpolicies.networking.k8s.io or resourcequotas, or RESOURCE/NAME, with no wildcards"
                .to_owned());
        }
        let resource = ResourceName::new(plural, group);
        if let Some(instead) = resource.alternative() {
            return Err(format!("{resource} cannot be granted as objects; use {instead}"));
        }
        Ok(Self { resource, name: name.map(str::to_owned) })
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

impl fmt::Display for ResourceGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}/{name}", self.resource),
            None => self.resource.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_reads_back_as_it_was_written() {
        for text in ["resourcequotas", "roles.rbac.authorization.k8s.io/a:b", "configmaps/ca.crt"] {
            assert_eq!(text.parse::<ResourceGrant>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn wildcards_kinds_and_resources_with_grants_of_their_own_are_refused() {
        let bindings = "rolebindings.rbac.authorization.k8s.io";
        for text in ["", "*", "pods/*", "pods.", "NetworkPolicy", "secrets/a", bindings] {
            assert!(text.parse::<ResourceGrant>().is_err(), "{text}");
        }
    }

    #[test]
    fn plurals_are_guessed_as_kubernetes_spells_them() {
        for (kind, plural) in [
            ("NetworkPolicy", "networkpolicies"),
            ("Gateway", "gateways"),
            ("Ingress", "ingresses"),
            ("Endpoints", "endpoints"),
            ("Role", "roles"),
        ] {
            assert_eq!(ResourceName::guessed_from(kind, "").plural, plural);
        }
    }
}
