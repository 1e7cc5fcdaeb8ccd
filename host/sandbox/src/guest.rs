//! What can be asked of a policy: to describe itself, to check its settings, and to decide.

use crate::abi::{Description, Request};
use crate::batches;
use crate::error::{Phase, PolicyError};
use crate::instance::Usage;
use crate::runtime::Module;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sakeeper_engine::model::names::{is_key, is_label_value};
use sakeeper_engine::model::{
    AccountInput, Batch, Existing, Inputs, Namespace, RuleResult, Size, Wanted, naming_invisible,
    printable,
};
use serde::Serialize;
use serde_json::Value;
use std::sync::Arc;

/// A module with settings that it accepted.
pub struct Guest {
    pub module: Arc<Module>,
    pub description: Description,
    pub inputs: Inputs,
    /// The settings, in the form that the guest's `configure` returned.
    prepared: Vec<u8>,
}

impl Module {
    /// Describes the module by itself, without settings.
    pub fn describe(&self) -> Result<Description, PolicyError> {
        let (description, _) = self.describe_with(None)?;
        Ok(description)
    }

    /// Has the module check these settings.
    pub fn with_settings(
        self: &Arc<Self>,
        settings: &impl Serialize,
    ) -> Result<Guest, PolicyError> {
        let json = serde_json::to_string(settings)
            .map_err(|error| PolicyError::Host(error.to_string()))?;
        let limits = self.runtime.limits();
        if json.len() > limits.max_settings_size.0 {
            return Err(PolicyError::SettingsTooLarge(limits.max_settings_size));
        }
        let prepared = self.configure(&json)?;
        let (description, inputs) = self.describe_with(Some(&prepared))?;
        Ok(Guest { module: self.clone(), description, inputs, prepared })
    }

    /// What `configure` gives for this input, for a module that answers a command in that way.
    pub fn answer(&self, question: &Value) -> Result<Vec<u8>, PolicyError> {
        self.configure(&question.to_string())
    }

    fn configure(&self, json: &str) -> Result<Vec<u8>, PolicyError> {
        let (result, usage) =
            self.runtime.call(Phase::Configure, None, self.max_prepared_size(), |store| {
                self.adapter.configure(store, json)
            });
        trace_log(Phase::Configure, &usage);
        result?.map_err(|why| PolicyError::SettingsRefused(naming_invisible(&why, json)))
    }

    /// Prepared settings may be somewhat larger than their JSON.
    fn max_prepared_size(&self) -> Size {
        let limits = self.runtime.limits();
        Size(limits.max_settings_size.0.saturating_mul(4)).max(limits.max_decision_size)
    }

    fn describe_with(&self, prepared: Option<&[u8]>) -> Result<(Description, Inputs), PolicyError> {
        let (result, usage) =
            self.runtime.call(Phase::Describe, None, self.max_prepared_size(), |store| {
                self.adapter.describe(store, prepared)
            });
        trace_log(Phase::Describe, &usage);
        let (description, inputs) = result?;
        for selector in description.scope.iter().flatten() {
            check_selector(selector).map_err(|why| PolicyError::InvalidScope(printable(&why)))?;
        }
        Ok((description, inputs))
    }
}

impl Guest {
    /// The decision as the guest gave it. With `fuel`, it makes one call on at most so much.
    pub fn evaluate(
        &self,
        fuel: Option<u64>,
        namespace: &Namespace,
        existing: &[Existing],
    ) -> (Result<Wanted, PolicyError>, Usage) {
        self.ask(fuel, namespace, existing, false)
    }

    /// How its rules come out, if it tells. A call of its own, so that asking changes no decision.
    pub fn rules(&self, namespace: &Namespace, existing: &[Existing]) -> Option<Vec<RuleResult>> {
        let (result, _) = self.ask(None, namespace, existing, true);
        Some(result.ok()?.rules)
    }

    fn ask(
        &self,
        fuel: Option<u64>,
        namespace: &Namespace,
        existing: &[Existing],
        explain: bool,
    ) -> (Result<Wanted, PolicyError>, Usage) {
        let Module { runtime, adapter, .. } = &*self.module;
        let limits = runtime.limits();
        let call = |existing: &[Existing], batch: Option<&Batch>, max_output| {
            let request = Request {
                prepared: &self.prepared,
                inputs: &self.inputs,
                namespace,
                existing,
                batch,
                limits,
                max_output,
                explain,
            };
            runtime
                .call(Phase::Evaluate, fuel, max_output, |store| adapter.evaluate(store, request))
        };
        let in_batches =
            self.inputs.accounts == AccountInput::Batched && batches::are_needed(existing);
        if in_batches && fuel.is_some() {
            return (
                Err(PolicyError::OutOfFuel(Phase::Evaluate, limits.max_fuel)),
                Usage::default(),
            );
        }
        let (result, usage) = if in_batches {
            batches::evaluate(existing, limits.max_decision_size, call)
        } else {
            call(existing, None, limits.max_decision_size)
        };
        (result.and_then(|wanted| check_account_count(wanted, limits.max_accounts)), usage)
    }
}

/// Only `evaluate` hands its log to the caller.
fn trace_log(phase: Phase, usage: &Usage) {
    for line in &usage.log {
        tracing::debug!("policy log {phase}: {line}");
    }
}

fn check_account_count(wanted: Wanted, limit: usize) -> Result<Wanted, PolicyError> {
    let created = wanted.accounts.iter().filter(|account| account.create).count();
    if created > limit {
        return Err(PolicyError::TooManyAccounts(created, limit));
    }
    Ok(wanted)
}

fn check_selector(selector: &LabelSelector) -> Result<(), String> {
    let mut labels = selector.match_labels.iter().flatten();
    if let Some(pair) = labels.find(|(key, value)| !is_key(key) || !is_label_value(value)) {
        return Err(format!("{pair:?} is not a valid label"));
    }
    for requirement in selector.match_expressions.iter().flatten() {
        let LabelSelectorRequirement { key, operator, values } = requirement;
        let values = values.as_deref().unwrap_or_default();
        let valid = is_key(key) && values.iter().all(|value| is_label_value(value));
        let takes_values = matches!(operator.as_str(), "In" | "NotIn");
        if !valid || values.is_empty() == takes_values {
            return Err(format!("{key:?} {operator} {values:?} is not a valid requirement"));
        }
    }
    Ok(())
}
