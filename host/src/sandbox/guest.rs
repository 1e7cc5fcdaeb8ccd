use super::abi::Request;
use super::{LogLine, Module, Phase, PolicyError, Size, Usage, batches};
use crate::model::names::{is_key, is_label_value};
use crate::model::{
    AccountInput, Batch, Existing, Inputs, Namespace, RuleResult, Wanted, naming_invisible,
    printable,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::Value;
use std::sync::Arc;

/// A module with settings that it accepted.
pub struct Guest {
    pub module: Arc<Module>,
    pub description: Description,
    pub inputs: Inputs,
    prepared: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// Selectors whose union covers the scope. `None`: any namespace may be in it.
    pub scope: Option<Vec<LabelSelector>>,
}

impl Module {
    /// Describes the module by itself, without settings.
    pub fn describe(&self) -> Result<Description, PolicyError> {
        Ok(self.describe_with(None)?.0)
    }

    /// Has the module check these settings.
    pub fn with_settings(self: &Arc<Self>, json: &Value) -> Result<Guest, PolicyError> {
        let (json, limits) = (json.to_string(), &self.runtime.limits);
        if json.len() > limits.max_settings_size.0 {
            return Err(PolicyError::SettingsTooLarge(limits.max_settings_size));
        }
        let (result, _) = self.call(Phase::Configure, None, self.room_for_settings(), |store| {
            self.adapter.configure(store, &json)
        });
        let prepared =
            result?.map_err(|why| PolicyError::SettingsRefused(naming_invisible(&why, &json)))?;
        let (description, inputs) = self.describe_with(Some(&prepared))?;
        Ok(Guest { module: self.clone(), description, inputs, prepared })
    }

    /// What it logs while it reads these settings, whether it takes them or not.
    pub(crate) fn log_of_configure(&self, json: &Value) -> Vec<LogLine> {
        let configure = |store: &mut _| self.adapter.configure(store, &json.to_string());
        self.call(Phase::Configure, None, self.room_for_settings(), configure).1.log
    }

    /// Prepared settings may be somewhat larger than their JSON.
    fn room_for_settings(&self) -> Size {
        let limits = &self.runtime.limits;
        Size(limits.max_settings_size.0.saturating_mul(4)).max(limits.max_decision_size)
    }

    fn describe_with(&self, prepared: Option<&[u8]>) -> Result<(Description, Inputs), PolicyError> {
        let (result, _) = self.call(Phase::Describe, None, self.room_for_settings(), |store| {
            self.adapter.describe(store, prepared)
        });
        let described = result?;
        let checked = described.0.scope.iter().flatten().try_for_each(check_selector);
        checked.map(|()| described).map_err(|why| PolicyError::InvalidScope(printable(&why)))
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
        Some(self.ask(None, namespace, existing, true).0.ok()?.rules)
    }

    fn ask(
        &self,
        fuel: Option<u64>,
        namespace: &Namespace,
        existing: &[Existing],
        explain: bool,
    ) -> (Result<Wanted, PolicyError>, Usage) {
        let (module, limits) = (&self.module, &*self.module.runtime.limits);
        let call = |existing: &[Existing], batch: Option<&Batch>, output| {
            let (prepared, inputs) = (&self.prepared, &self.inputs);
            let request =
                Request { prepared, inputs, namespace, existing, batch, limits, output, explain };
            module.call(Phase::Evaluate, fuel, output, |store| {
                module.adapter.evaluate(store, request)
            })
        };
        let (result, usage) = match self.inputs.accounts == AccountInput::Batched
            && batches::are_needed(existing)
        {
            false => call(existing, None, limits.max_decision_size),
            true if fuel.is_some() => {
                (Err(PolicyError::OutOfFuel(Phase::Evaluate, limits.max_fuel)), Usage::default())
            }
            true => batches::evaluate(existing, limits.max_decision_size, call),
        };
        let created = result.iter().flat_map(|it| &it.accounts).filter(|it| it.create).count();
        let most = limits.max_accounts;
        (
            if created > most { Err(PolicyError::TooManyAccounts(created, most)) } else { result },
            usage,
        )
    }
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
        if !valid || values.is_empty() == operator.ends_with("In") {
            return Err(format!("{key:?} {operator} {values:?} is not a valid requirement"));
        }
    }
    Ok(())
}
