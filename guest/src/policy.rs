use crate::{Decision, ExistingAccount, Namespace, Selector, v2};
use serde::de::DeserializeOwned;

/// A policy that wants only accounts, and whose problems keep everything. Each one is also a
/// [`v2::Policy`], which explains the methods.
pub trait Policy: DeserializeOwned {
    /// Decides what one namespace should have.
    fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Decision;

    /// See [`v2::Policy::validate`].
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// See [`v2::Policy::selectors`].
    fn selectors(&self) -> Option<Vec<Selector>> {
        None
    }

    /// See [`v2::Policy::prepare`].
    fn prepare(&self, json: String) -> Result<Vec<u8>, String> {
        Ok(json.into_bytes())
    }

    /// See [`v2::Policy::restore`].
    fn restore(prepared: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(prepared).map_err(|error| error.to_string())
    }
}

impl<P: Policy> v2::Policy for P {
    fn evaluate(&self, request: &v2::Request) -> v2::Decision {
        let existing = request.existing.iter().cloned();
        let existing = existing.map(|it| ExistingAccount { name: it.name, labels: it.labels });
        match Policy::evaluate(self, &request.namespace, &Vec::from_iter(existing)) {
            Decision::OutOfScope(reason) => v2::Decision::out_of_scope(reason),
            Decision::InScope { accounts, problems } => {
                let problem = |text| v2::Problem::new(text).keeping(v2::Kept::Everything);
                v2::Decision { accounts, ..Default::default() }
                    .with_problems(problems.into_iter().map(problem))
            }
        }
    }

    fn inputs(&self) -> v2::Inputs {
        v2::Inputs { account_annotations: Some(Default::default()), ..Default::default() }
    }

    fn validate(&self) -> Result<(), String> {
        Policy::validate(self)
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Policy::selectors(self)
    }

    fn prepare(&self, json: String) -> Result<Vec<u8>, String> {
        Policy::prepare(self, json)
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        Policy::restore(prepared)
    }
}
