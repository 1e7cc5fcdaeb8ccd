use super::{Decision, Inputs, Request};
use crate::Selector;
use serde::de::DeserializeOwned;

/// A policy. The type that implements it holds the `spec.settings` of the policy document.
pub trait Policy: DeserializeOwned {
    /// Whether the settings may hold a null. By default a key with no value is an error, since it
    /// is usually a mistake.
    const TAKES_NULLS: bool = false;

    /// Decides what one namespace should have.
    fn evaluate(&self, request: &Request) -> Decision;

    /// What `evaluate` reads. Narrow it, so that tenants cannot fail it with the rest.
    fn inputs(&self) -> Inputs {
        Inputs::default()
    }

    /// Refuses settings that parse but make no sense. Name the field and the fix.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// Selectors whose union covers every namespace in scope, so that the API server can skip
    /// the webhook for the rest. See [`Scope::selectors`](crate::Scope::selectors).
    fn selectors(&self) -> Option<Vec<Selector>> {
        None
    }

    /// The settings as bytes for [`restore`](Self::restore), which runs before every evaluation.
    /// Override both if parsing large JSON settings each time is too slow.
    fn prepare(&self, json: String) -> Result<Vec<u8>, String> {
        Ok(json.into_bytes())
    }

    /// The inverse of [`prepare`](Self::prepare).
    fn restore(prepared: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(prepared).map_err(|error| error.to_string())
    }
}
