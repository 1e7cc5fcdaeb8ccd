//! What a controller is granted, as the statuses that it writes show it.
//!
//! The status of a policy with a boundary has only the grants within that. So the status of a policy
//! without one is preferred, and failing that, those that can be read are joined.

use sakeeper_controller::policy_source::DesiredPolicy;
use sakeeper_controller::resource::{ServiceAccountPolicy, Status};
use sakeeper_engine::model::{Boundary, Grants, printable};
use sakeeper_modules::files;
use std::path::Path;
use std::sync::Arc;

/// The one that is in force.
pub fn boundary_of(resource: &ServiceAccountPolicy) -> Option<Arc<Boundary>> {
    DesiredPolicy::of_resource(resource).boundary
}

/// For a file that has a boundary, and a resource that has another.
pub fn other_boundary_warning(
    file: &Path,
    boundary: Option<&Arc<Boundary>>,
    resource: &ServiceAccountPolicy,
) -> Option<String> {
    if *boundary? == boundary_of(resource)? {
        return None;
    }
    Some(printable(&format!(
        "{}: spec.boundary differs from that of policy {} in the cluster, and changing it takes \
         `escalate`; unless you mean to, copy the cluster's or take it out of the file",
        files::name(file),
        resource.name()
    )))
}

/// The status of the policy `name`, or another that shows more of the same controller's grants.
pub fn fullest_status(name: &str, mut own: Status, readable: &[ServiceAccountPolicy]) -> Status {
    let resource = readable.iter().find(|resource| resource.name() == name);
    if resource.and_then(boundary_of).is_none() {
        return own;
    }
    for other in readable {
        let status = other.status();
        if status.observed_generation == 0 || status.lease != own.lease {
            continue;
        }
        if boundary_of(other).is_some() {
            join(&mut own, status);
        } else if status.follows(name) {
            return status;
        }
    }
    own
}

fn join(status: &mut Status, other: Status) {
    fn add(list: &mut Vec<String>, more: Vec<String>) {
        list.extend(more);
        list.sort();
        list.dedup();
    }
    add(&mut status.namespaces, other.namespaces);
    add(&mut status.allowed_roles, other.allowed_roles);
    add(&mut status.allowed_subjects, other.allowed_subjects);
    add(&mut status.allowed_secrets, other.allowed_secrets);
    add(&mut status.allowed_config_maps, other.allowed_config_maps);
    add(&mut status.allowed_resources, other.allowed_resources);
    if let Some(protected) = other.protected_namespaces {
        add(status.protected_namespaces.get_or_insert_default(), protected);
    }
}

/// Each sort of grant that no flag gives is the controller's, as its status has it.
pub fn with_defaults(mut grants: Grants, status: &Status) -> Grants {
    fn fill<T: std::str::FromStr>(given: &mut Vec<T>, stored: &[String]) {
        if given.is_empty() {
            given.extend(stored.iter().filter_map(|text| text.parse().ok()));
        }
    }
    grants.revoke_bindings |= status.revoke_bindings;
    grants.is_from_chart = status.installed_by_chart;
    // What the controller lacks it refuses, also for a command that would allow everything.
    grants.lenient &= status.observed_generation == 0;
    fill(&mut grants.namespaces, &status.namespaces);
    fill(&mut grants.roles, &status.allowed_roles);
    fill(&mut grants.subjects, &status.allowed_subjects);
    fill(&mut grants.secrets, &status.allowed_secrets);
    fill(&mut grants.revoke_secrets, &status.revoke_secrets);
    fill(&mut grants.config_maps, &status.allowed_config_maps);
    fill(&mut grants.resources, &status.allowed_resources);
    fill(&mut grants.revoke_resources, &status.revoke_resources);
    if grants.protected_namespaces.is_none() {
        grants.protected_namespaces.clone_from(&status.protected_namespaces);
    }
    grants
}
