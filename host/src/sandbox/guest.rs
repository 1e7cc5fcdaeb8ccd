use super::{Module, Phase, PolicyError, Usage};
use crate::model::names::{is_key, is_label_value};
use crate::model::{Decision, ExistingAccount, Namespace, printable};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::Value;
use std::sync::Arc;

/// A module with settings that it accepted.
pub struct Guest {
    pub module: Arc<Module>,
    pub description: Description,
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
        self.describe_with(None)
    }

    pub(crate) fn with_settings(self: &Arc<Self>, json: &Value) -> Result<Guest, PolicyError> {
        let (json, limit) = (json.to_string(), self.runtime.limits.max_settings_size);
        if json.len() > limit.0 {
            return Err(PolicyError::SettingsTooLarge(limit));
        }
        let (result, _) =
            self.call(Phase::Configure, u64::MAX, |store| self.adapter.configure(store, &json));
        let prepared = result?.map_err(|why| PolicyError::SettingsRefused(printable(&why)))?;
        let description = self.describe_with(Some(&prepared))?;
        Ok(Guest { module: self.clone(), description, prepared })
    }

    fn describe_with(&self, prepared: Option<&[u8]>) -> Result<Description, PolicyError> {
        let call = self.call(Phase::Describe, u64::MAX, |s| self.adapter.describe(s, prepared));
        let description = call.0?;
        let checked = description.scope.iter().flatten().try_for_each(check_selector);
        checked.map(|()| description).map_err(|why| PolicyError::InvalidScope(printable(&why)))
    }
}

impl Guest {
    /// The decision as the guest gave it, on at most this much of its fuel.
    pub fn evaluate(
        &self,
        fuel: u64,
        namespace: &Namespace,
        existing: &[ExistingAccount],
    ) -> (Result<Decision, PolicyError>, Usage) {
        let (module, input) = (&self.module, (&self.prepared, namespace, existing));
        let (result, usage) =
            module.call(Phase::Evaluate, fuel, |store| module.adapter.evaluate(store, input));
        let accounts = result.iter().flat_map(Decision::accounts);
        let created = accounts.filter(|wanted| wanted.create).count();
        let most = module.runtime.limits.max_accounts;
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
