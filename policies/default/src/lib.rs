//! The built-in policy: a scope, `default`, and rules that name accounts, bindings, copies and objects.

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, reason = "an allocator cannot do without")]
mod arena;
mod decide;
mod entry;
mod error;
mod evaluation;
mod explain;
mod expression;
mod items;
mod limits;
mod patterns;
mod reader;
mod rule;
mod settings;
mod size;

use sakeeper_guest::v2::{Decision, Inputs, Policy, Request, Selector, export_policy};
use settings::Settings;

impl Policy for Settings {
    fn evaluate(&self, request: &Request) -> Decision {
        match self.scope.check(&request.namespace) {
            Ok(()) => decide::decide(self, request),
            Err(reason) => Decision::out_of_scope(reason),
        }
    }

    fn validate(&self) -> Result<(), String> {
        self.validate_and_find_inputs()?;
        Ok(())
    }

    fn inputs(&self) -> Inputs {
        self.validate_and_find_inputs().unwrap_or_default()
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(self.scope.selectors())
    }

    fn prepare(&self, _json: String) -> Result<Vec<u8>, String> {
        self.encode().map_err(|error| error.to_string())
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        Self::decode(prepared).map_err(|error| error.to_string())
    }
}

export_policy!(Settings);
