//! The three functions that the host calls: `configure`, `describe` and `evaluate`.

use super::bindings::exports::sakeeper::policy::decide as wit;
use super::bindings::sakeeper::policy::log;
use super::{decision, description, request};
use crate::v2::Policy;
use std::panic::PanicHookInfo;

/// What `export_policy!` says about a crate's policy.
pub trait ExportedPolicy {
    type Policy: Policy;
    const NAME: &str;
    const VERSION: &str;
}

impl<E: ExportedPolicy> wit::Guest for E {
    fn configure(settings: String) -> Result<Vec<u8>, String> {
        report_panics();
        let policy = crate::configure::<E::Policy>(&settings)?;
        policy.prepare(settings)
    }

    fn describe(settings: Option<Vec<u8>>) -> wit::Description {
        report_panics();
        let mut described = wit::Description {
            name: E::NAME.to_owned(),
            version: E::VERSION.to_owned(),
            scope: None,
            inputs: None,
        };
        if let Some(settings) = settings {
            let policy = restore::<E::Policy>(&settings);
            described.scope = policy.selectors().map(description::scope_to_wit);
            described.inputs = Some(description::inputs_to_wit(policy.inputs()));
        }
        described
    }

    fn evaluate(settings: Vec<u8>, request: wit::Request) -> wit::Decision {
        report_panics();
        // Freeing it would only cost fuel, because the instance is thrown away after this call.
        let request = Box::leak(Box::new(request::from_wit(request)));
        let policy = restore::<E::Policy>(&settings);
        decision::to_wit(policy.evaluate(request), request.explain)
    }
}

/// The policy is leaked, because the instance is thrown away after this call.
fn restore<'a, P: Policy>(prepared: &[u8]) -> &'a P {
    match P::restore(prepared) {
        Ok(policy) => Box::leak(Box::new(policy)),
        Err(why) => {
            log::write(log::Level::Error, &format!("cannot restore the settings: {why}"));
            std::process::abort()
        }
    }
}

fn report_panics() {
    std::panic::set_hook(Box::new(log_panic));
}

fn log_panic(panic: &PanicHookInfo) {
    let message = panic.payload_as_str().unwrap_or("no message");
    let line = match panic.location() {
        Some(location) => format!("panicked at {location}: {message}"),
        None => format!("panicked: {message}"),
    };
    log::write(log::Level::Error, &line);
}
