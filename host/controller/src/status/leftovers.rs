//! What the status says of things that stay although they are not wanted.
//!
//! The reports know only of what is watched. So the status counts our bindings, copies and objects while it
//! can see them, and once their rights are gone it goes on reporting the last count.

use super::conditions;
use crate::caches::Caches;
use crate::resource::{BINDINGS_REMAIN, Status};
use sakeeper_engine::kinds::RoleBinding;
use sakeeper_engine::model::{Grants, ResourceGrant, Setting, counted};
use std::collections::BTreeMap;

const CONDITION: &str = "Leftovers";

/// Our objects that were there when they could last be seen.
pub struct Unwatched {
    has_bindings: bool,
    /// The oldest statuses have no count.
    bindings: Option<usize>,
    /// By name.
    copies: BTreeMap<String, usize>,
    /// By `RESOURCE` or `RESOURCE/NAME`.
    objects: BTreeMap<String, usize>,
}

impl Unwatched {
    /// Also brings the status's counts of what is watched up to date. With a `policy`, they count only
    /// its own objects.
    pub fn find(
        status: &mut Status,
        caches: &Caches,
        grants: &Grants,
        policy: Option<&str>,
    ) -> Self {
        let watched_bindings = caches.of_kind(&RoleBinding::KIND);
        if let Some(cache) = watched_bindings {
            status.bindings = Some(cache.count_marked(policy));
        }
        let mut copies = std::mem::take(&mut status.secrets);
        for (name, count) in caches.copies.counts(policy) {
            let Some(name) = name else { continue };
            copies.remove(name);
            // A name that is granted is kept even at 0, for a standby that starts without the grant.
            if count > 0 || grants.secrets.iter().any(|grant| grant.copy == *name) {
                status.secrets.insert(name.clone(), count);
            }
        }
        copies.retain(|_, count| *count > 0);
        status.secrets.extend(copies.clone());
        let has_bindings = watched_bindings.is_none() && status.may_have_bindings();
        let objects = unwatched_objects(status, caches, grants, policy);
        Self { has_bindings, bindings: status.bindings, copies, objects }
    }

    pub fn count(&self) -> usize {
        // Of an unknown number there may be one, which is enough for an alert.
        let bindings = if self.has_bindings { self.bindings.unwrap_or(1) } else { 0 };
        bindings + self.copies.values().chain(self.objects.values()).sum::<usize>()
    }

    pub fn set_condition(&self, status: &mut Status, policy: &str, grants: &Grants) {
        let advice = self.advice(grants).join(". ");
        if self.has_bindings {
            conditions::raise(status, CONDITION, BINDINGS_REMAIN, &advice);
        } else if !self.copies.is_empty() {
            conditions::raise(status, CONDITION, "SecretsRemain", &advice);
        } else if !self.objects.is_empty() {
            conditions::raise(status, CONDITION, "ObjectsRemain", &advice);
        } else if status.leftovers > 0 {
            let text = format!(
                "{} left over; see status.leftoverNamespaces and `sakeeper plan --policy-name {policy}`",
                counted(status.leftovers, "object")
            );
            conditions::raise(status, CONDITION, "Leftover", &text);
        } else {
            conditions::clear(status, CONDITION);
        }
    }

    fn advice(&self, grants: &Grants) -> Vec<String> {
        let mut advice = Vec::new();
        if self.has_bindings {
            let some = match self.bindings {
                Some(count) => counted(count, "RoleBinding"),
                None => "any RoleBindings".to_owned(),
            };
            advice.push(format!(
                "{some} that sakeeper created will stay: sakeeper may not list RoleBindings; give it \
                 the rights to get, list, watch and delete them (the chart's revokeBindings=true) to \
                 delete those that it created"
            ));
        }
        for (name, count) in &self.copies {
            advice.push(format!(
                "{} named {name} that sakeeper created will stay: {} to delete them",
                counted(*count, "Secret"),
                grants.how_to_add(Setting::REVOKE_SECRET, name)
            ));
        }
        for (resource, count) in &self.objects {
            advice.push(format!(
                "{} of {resource} that sakeeper created will stay: {} to delete them",
                counted(*count, "object"),
                grants.how_to_add(Setting::REVOKE_RESOURCE, resource)
            ));
        }
        advice
    }
}

/// Brings the status's counts of objects up to date, and returns those that cannot be.
fn unwatched_objects(
    status: &mut Status,
    caches: &Caches,
    grants: &Grants,
    policy: Option<&str>,
) -> BTreeMap<String, usize> {
    let counts = caches.objects.counts(policy);
    let granted = grants.writable_resources();
    let mut unwatched = BTreeMap::new();
    for (text, count) in std::mem::take(&mut status.resources) {
        let Ok(earlier) = text.parse::<ResourceGrant>() else { continue };
        let is_counted = counts.iter().any(|(watched, _)| watched.includes(&earlier));
        if count == 0 || is_counted || caches.objects.is_missing(&earlier.resource) {
            continue;
        }
        status.resources.insert(text.clone(), count);
        // One that is still granted is only unavailable for now, and its namespaces say so.
        if !granted.iter().any(|grant| grant.includes(&earlier)) {
            unwatched.insert(text, count);
        }
    }
    for (watched, count) in counts {
        // One that is granted is kept even at 0, for a standby that starts without the grant.
        if count > 0 || granted.contains(&watched) {
            status.resources.insert(watched.to_string(), count);
        }
    }
    unwatched
}
