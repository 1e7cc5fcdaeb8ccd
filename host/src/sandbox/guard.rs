//! The checks on what a policy returns.

use super::{Description, Limits, PolicyError, wit};
use crate::model::names::{is_key, is_label_value, is_object_name};
use crate::model::text::printable;
use crate::model::{Decision, LAST_APPLIED, Role, WantedAccount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use std::collections::HashSet;

/// Kubernetes' own limit on an object's annotations; we apply it to all of an account's fields.
const ACCOUNT_BYTES: usize = 256 << 10;
const PULL_SECRETS: usize = 1000;
const PROBLEMS: usize = 100;

/// The roles that a policy may bind.
#[derive(Clone, Debug)]
pub enum AllowedRoles {
    /// For offline commands, which bind nothing.
    Any,
    Only(Vec<Role>),
}

pub(super) fn decision(
    decision: wit::Decision,
    allowed: &AllowedRoles,
    limits: &Limits,
) -> Result<Decision, PolicyError> {
    let mut wanted = match decision {
        wit::Decision::OutOfScope(reason) => {
            return Ok(Decision::OutOfScope { reason: printable(&reason) });
        }
        wit::Decision::InScope(wanted) => wanted,
    };
    let created = wanted.accounts.iter().filter(|account| account.create).count();
    if created > limits.max_accounts {
        return Err(PolicyError::TooManyAccounts(created, limits.max_accounts));
    }
    let mut problems = wanted.problems;
    let mut accounts: Vec<WantedAccount> = Vec::with_capacity(wanted.accounts.len());
    wanted.accounts.sort_by(|a, b| a.name.cmp(&b.name));
    for account in wanted.accounts {
        let repeated = accounts.last().is_some_and(|last| last.name == account.name);
        let checked =
            if repeated { Err("it is listed twice".to_owned()) } else { check_fields(&account) };
        match checked {
            Ok(()) => accounts.push(with_allowed_roles(account, allowed, &mut problems)),
            Err(why) => problems.push(format!("account {:?} is refused: {why}", account.name)),
        }
    }
    let more = problems.len().saturating_sub(PROBLEMS);
    let problems = problems.iter().take(PROBLEMS).map(|problem| printable(problem));
    let problems = problems.chain((more > 0).then(|| format!("and {more} more problems")));
    Ok(Decision::InScope { accounts, problems: problems.collect() })
}

fn check_fields(account: &wit::WantedAccount) -> Result<(), String> {
    let require = |valid: bool, text: &str, fault: &str| {
        if valid { Ok(()) } else { Err(format!("{text:?} is {fault}")) }
    };
    require(is_object_name(&account.name), &account.name, "not a valid name")?;
    for (key, value) in &account.labels {
        require(is_key(key), key, "not a valid label key")?;
        require(is_label_value(value), value, "not a valid label value")?;
    }
    for (key, _) in &account.annotations {
        require(is_key(&key.to_ascii_lowercase()), key, "not a valid annotation key")?;
    }
    let mut bytes = 0;
    for (key, value) in account.labels.iter().chain(&account.annotations) {
        require(!is_reserved(key), key, "a reserved key; choose another")?;
        bytes += key.len() + value.len();
    }
    for secret in &account.image_pull_secrets {
        require(is_object_name(secret), secret, "not a valid name for a pull secret")?;
    }
    if bytes > ACCOUNT_BYTES || account.image_pull_secrets.len() > PULL_SECRETS {
        return Err(format!("it has over 256 KiB of metadata or {PULL_SECRETS} pull secrets"));
    }
    Ok(())
}

/// A refused role costs only its binding: without the account, pods could not start at all.
fn with_allowed_roles(
    account: wit::WantedAccount,
    allowed: &AllowedRoles,
    problems: &mut Vec<String>,
) -> WantedAccount {
    let name = account.name;
    let roles = account.roles.into_iter().map(|role| match role {
        wit::Role::ClusterRole(name) => Role::ClusterRole(name),
        wit::Role::Role(name) => Role::Role(name),
    });
    let mut roles = distinct(roles.collect());
    roles.retain(|role| {
        let why = match allowed {
            _ if !role.has_valid_name() => "it is not a valid role name".to_owned(),
            AllowedRoles::Only(roles) if !roles.contains(role) => {
                format!("start sakeeper with --allow-role {role} to permit it")
            }
            _ => return true,
        };
        problems.push(format!("binding {role} to account {name} is refused: {why}"));
        false
    });
    WantedAccount {
        name,
        create: account.create,
        labels: account.labels.into(),
        annotations: account.annotations.into(),
        pull_secrets: distinct(account.image_pull_secrets),
        automount: account.automount_token,
        roles,
        reason: printable(&account.reason),
    }
}

fn distinct<T: Clone + Eq + std::hash::Hash>(mut items: Vec<T>) -> Vec<T> {
    if items.len() > 1 {
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
    }
    items
}

pub(super) fn description(description: wit::Description) -> Result<Description, PolicyError> {
    let scope = description.scope.map(|all| all.into_iter().map(selector).collect()).transpose();
    Ok(Description {
        name: printable(&description.name),
        version: printable(&description.version),
        scope: scope.map_err(|why: String| PolicyError::InvalidScope(printable(&why)))?,
    })
}

fn selector(selector: wit::LabelSelector) -> Result<LabelSelector, String> {
    let mut labels = selector.match_labels.iter();
    if let Some(pair) = labels.find(|(key, value)| !is_key(key) || !is_label_value(value)) {
        return Err(format!("{pair:?} is not a valid label"));
    }
    let mut expressions = Vec::new();
    for wit::Requirement { key, operator, values } in selector.match_expressions {
        let (operator, takes_values) = match operator {
            wit::Operator::In => ("In", true),
            wit::Operator::NotIn => ("NotIn", true),
            wit::Operator::Exists => ("Exists", false),
            wit::Operator::DoesNotExist => ("DoesNotExist", false),
        };
        let valid = is_key(&key) && values.iter().all(|value| is_label_value(value));
        if !valid || values.is_empty() == takes_values {
            return Err(format!("{key:?} {operator} {values:?} is not a valid requirement"));
        }
        let values = takes_values.then_some(values);
        expressions.push(LabelSelectorRequirement { key, operator: operator.to_owned(), values });
    }
    // Empty parts are left out, as the API server leaves them out, so that the two compare equal.
    let labels = selector.match_labels;
    Ok(LabelSelector {
        match_labels: (!labels.is_empty()).then(|| labels.into_iter().collect()),
        match_expressions: (!expressions.is_empty()).then_some(expressions),
    })
}

fn is_reserved(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix == "sakeeper.dev"
        || prefix.ends_with(".sakeeper.dev")
        || key == LAST_APPLIED
        || key.starts_with("kubernetes.io/service-account.")
}
