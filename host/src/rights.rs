//! What the user may read. A team has rights on its own policy, by name, and may list none.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectRulesReview,
};
use kube::Resource;
use kube::api::PostParams;
use sakeeper_controller::cluster::{ApiError, Client, Failure};
use sakeeper_controller::resource::{self, ServiceAccountPolicy};
use sakeeper_engine::model::{ResourceGrant, ResourceName};
use std::collections::BTreeSet;

pub struct ReadablePolicies {
    pub policies: Vec<ServiceAccountPolicy>,
    /// False if the user may not list them, so that there may be more.
    pub are_all: bool,
}

pub fn is_forbidden(error: &ApiError) -> bool {
    matches!(error.failure, Failure::Forbidden(_))
}

/// Every policy, or else those that the user's RBAC rules name. With neither it is an error.
pub async fn readable_policies(client: &Client) -> anyhow::Result<ReadablePolicies> {
    let refusal = match resource::list(client).await {
        Ok(policies) => return Ok(ReadablePolicies { policies, are_all: true }),
        Err(error) if error.downcast_ref().is_some_and(is_forbidden) => error,
        Err(error) => return Err(error),
    };
    let api = client.api::<ServiceAccountPolicy>();
    let mut policies = Vec::new();
    for name in policy_names_in_rules(client).await.unwrap_or_default() {
        match ApiError::unless_gone(api.get(&name).await) {
            Ok(found) => policies.extend(found),
            Err(error) if is_forbidden(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    if policies.is_empty() {
        return Err(refusal);
    }
    Ok(ReadablePolicies { policies, are_all: false })
}

/// As `kubectl auth can-i --list` finds them.
async fn policy_names_in_rules(client: &Client) -> Result<BTreeSet<String>, ApiError> {
    let mut review = SelfSubjectRulesReview::default();
    review.spec.namespace = Some(client.config().default_namespace.clone());
    let answer = client.api().create(&PostParams::default(), &review).await?;
    let plural = ServiceAccountPolicy::plural(&());
    let mut names = BTreeSet::new();
    for rule in answer.status.unwrap_or_default().resource_rules {
        if rule.resources.iter().flatten().any(|resource| *resource == plural || resource == "*") {
            names.extend(rule.resource_names.unwrap_or_default());
        }
    }
    Ok(names)
}

/// As `kubectl auth can-i` asks.
pub async fn may(
    client: &Client,
    verb: &str,
    what: &ResourceGrant,
    namespace: &str,
) -> Result<bool, ApiError> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(what.resource.group.clone()),
        resource: Some(what.resource.plural.clone()),
        name: what.name.clone(),
        namespace: Some(namespace.to_owned()),
        ..ResourceAttributes::default()
    });
    let answer = client.api().create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// One object of a resource in the core group.
pub fn named(plural: &str, name: &str) -> ResourceGrant {
    let resource = ResourceName::new(plural, "");
    ResourceGrant { resource, name: Some(name.to_owned()) }
}
