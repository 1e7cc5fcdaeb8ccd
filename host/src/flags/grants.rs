//! The flags that say what a policy may do.

use super::values::{namespace_name, namespace_name_or_none, object_name, without_blanks};
use sakeeper_engine::model::{CopyGrant, Grants, ResourceGrant, Role, Subject};

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Grants")]
pub struct GrantFlags {
    /// Watch only these namespaces, which needs rights only in them
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = namespace_name)]
    namespaces: Vec<String>,
    /// Let the policy bind this role, such as ClusterRole/edit or Role/releaser (repeatable)
    #[arg(long = "allow-role", value_name = "KIND/NAME")]
    roles: Vec<Role>,
    /// Let it bind to Group/NAME, User/NAME or ServiceAccount/NAMESPACE/NAME; * is a wildcard (repeatable)
    #[arg(long = "allow-subject", value_name = "KIND/NAME")]
    subjects: Vec<Subject>,
    /// With no --allow-role, insist on the rights to watch and delete the RoleBindings that sakeeper created
    #[arg(long)]
    revoke_bindings: bool,
    /// Let it copy this Secret, under its own name or as COPY (repeatable)
    #[arg(long = "allow-secret", value_name = "NAMESPACE/NAME[=COPY]")]
    secrets: Vec<CopyGrant>,
    /// Delete the copies of this name that sakeeper created and may no longer make (repeatable)
    #[arg(long = "revoke-secret", value_name = "COPY", value_parser = object_name)]
    revoke_secrets: Vec<String>,
    /// Let it copy this ConfigMap, under its own name or as COPY (repeatable)
    #[arg(long = "allow-configmap", value_name = "NAMESPACE/NAME[=COPY]")]
    config_maps: Vec<CopyGrant>,
    /// Let it own objects of this resource, such as networkpolicies.networking.k8s.io, or only the one named (repeatable)
    #[arg(long = "allow-resource", value_name = "RESOURCE[/NAME]")]
    resources: Vec<ResourceGrant>,
    /// Delete the objects of this resource that sakeeper created and may no longer make (repeatable)
    #[arg(long = "revoke-resource", value_name = "RESOURCE[/NAME]")]
    revoke_resources: Vec<ResourceGrant>,
    /// Write no objects in these; '' is none [default: kube-system, kube-public, kube-node-lease and the controller's own]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = namespace_name_or_none)]
    protected_namespaces: Option<Vec<String>>,
}

impl GrantFlags {
    pub fn into_grants(self) -> Grants {
        Grants {
            namespaces: self.namespaces,
            roles: self.roles,
            subjects: self.subjects,
            revoke_bindings: self.revoke_bindings,
            secrets: self.secrets,
            revoke_secrets: self.revoke_secrets,
            config_maps: self.config_maps,
            resources: self.resources,
            revoke_resources: self.revoke_resources,
            protected_namespaces: without_blanks(self.protected_namespaces),
            ..Grants::default()
        }
    }
}
