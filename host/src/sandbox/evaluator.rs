use super::{AllowedRoles, Module, Phase, PolicyError, Usage, guard, wit};
use crate::model::text::printable;
use crate::model::{Decision, ExistingAccount, Namespace};
use crate::telemetry::metrics::METRICS;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use std::sync::Arc;
use std::time::Instant;

/// About a millisecond: what an evaluation may use on the async thread.
const INLINE_FUEL: u64 = 4_000_000;

/// A module with settings that it accepted. Every command evaluates through this.
pub struct Evaluator {
    pub module: Arc<Module>,
    pub description: Description,
    prepared: Vec<u8>,
    allowed: AllowedRoles,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// Selectors whose union covers the scope. `None`: any namespace may be in it.
    pub scope: Option<Vec<LabelSelector>>,
}

pub struct Evaluation {
    pub result: Result<Decision, PolicyError>,
    pub usage: Usage,
}

impl Module {
    /// Describes the module by itself, without settings.
    pub fn describe(&self) -> Result<Description, PolicyError> {
        self.describe_with(None)
    }

    /// Gives the module its settings.
    pub fn configure(
        self: &Arc<Self>,
        settings: &serde_json::Value,
        allowed: AllowedRoles,
    ) -> Result<Evaluator, PolicyError> {
        let limits = &self.runtime.limits;
        let json = settings.to_string();
        if json.len() > limits.max_settings_size.0 {
            return Err(PolicyError::SettingsTooLarge(limits.max_settings_size));
        }
        let (result, _) = self.call(Phase::Configure, limits.max_fuel, |guest, store| {
            guest.call_configure(store, &json)
        });
        let prepared =
            result?.map_err(|message| PolicyError::SettingsRefused(printable(&message)))?;
        let description = self.describe_with(Some(&prepared))?;
        Ok(Evaluator { module: self.clone(), description, prepared, allowed })
    }

    fn describe_with(&self, prepared: Option<&Vec<u8>>) -> Result<Description, PolicyError> {
        let fuel = self.runtime.limits.max_fuel;
        let (result, _) =
            self.call(Phase::Describe, fuel, |guest, store| guest.call_describe(store, prepared));
        guard::description(result?)
    }
}

impl Evaluator {
    /// Evaluates on this thread, which a guest may keep for as long as its fuel lasts.
    pub fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Evaluation {
        self.evaluate_with(self.module.runtime.limits.max_fuel, namespace, existing)
    }

    /// Evaluates without stalling other tasks, and records it in the metrics and the log.
    ///
    /// Changing threads costs more than a usual evaluation, so it is first tried here on little
    /// fuel. A policy is pure, so starting again elsewhere gives the same answer.
    pub async fn decide(
        self: &Arc<Self>,
        namespace: &Arc<Namespace>,
        existing: &[ExistingAccount],
    ) -> Result<Decision, PolicyError> {
        let started = Instant::now();
        let runtime = &self.module.runtime;
        let fuel = INLINE_FUEL.min(runtime.limits.max_fuel);
        let mut evaluation = self.evaluate_with(fuel, namespace, existing);
        if matches!(evaluation.result, Err(PolicyError::OutOfFuel(..))) {
            let (this, namespace, existing) = (self.clone(), namespace.clone(), existing.to_vec());
            evaluation = runtime.offload(move || this.evaluate(&namespace, &existing)).await?;
        }
        let fault = evaluation.result.as_ref().err().map(PolicyError::is_guest_fault);
        METRICS.evaluated(started.elapsed(), fault);
        for line in &evaluation.usage.log {
            tracing::debug!(namespace = %namespace.meta.name, "policy log: {line}");
        }
        evaluation.result
    }

    fn evaluate_with(
        &self,
        fuel: u64,
        namespace: &Namespace,
        existing: &[ExistingAccount],
    ) -> Evaluation {
        let namespace = wit::Namespace {
            name: namespace.meta.name.clone(),
            labels: namespace.labels.pairs().to_vec(),
            annotations: namespace.annotations.pairs().to_vec(),
        };
        let mut existing: Vec<wit::ExistingAccount> = (existing.iter())
            .map(|account| wit::ExistingAccount {
                name: account.name.clone(),
                labels: account.labels.pairs().to_vec(),
            })
            .collect();
        existing.sort_by(|a, b| a.name.cmp(&b.name));
        let (result, usage) = self.module.call(Phase::Evaluate, fuel, |guest, store| {
            guest.call_evaluate(store, &self.prepared, &namespace, &existing)
        });
        let limits = &self.module.runtime.limits;
        let result = result.and_then(|decision| guard::decision(decision, &self.allowed, limits));
        Evaluation { result, usage }
    }
}
