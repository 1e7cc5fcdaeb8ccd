//! Write sakeeper policies in Rust: a settings struct, one function and one macro.
//!
//! ```
//! use sakeeper_guest::v2::*;
//!
//! #[derive(serde::Deserialize)]
//! #[serde(deny_unknown_fields)]
//! struct Settings {
//!     secret: String,
//! }
//!
//! impl Policy for Settings {
//!     fn evaluate(&self, request: &Request) -> Decision {
//!         let Some(team) = request.namespace.label("team") else {
//!             return Decision::out_of_scope("it has no team label");
//!         };
//!         Decision::want([Account::new("default").pull_secret(&self.secret)])
//!             .with_bindings([Binding::to_cluster_role("team", "edit").group(team)])
//!     }
//! }
//!
//! export_policy!(Settings);
//!
//! // A policy is ordinary Rust, so `cargo test` can call it.
//! # fn main() {
//! let policy: Settings = sakeeper_guest::configure(r#"{"secret": "registry"}"#).unwrap();
//! let decision = policy.evaluate(&Request::new(Namespace::new("a").with_label("team", "web")));
//! assert_eq!(decision.accounts[0].image_pull_secrets, ["registry"]);
//! # }
//! ```
#![warn(missing_docs)]

mod account;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod component;
mod filter;
mod glob;
mod input;
pub mod log;
mod merge;
pub mod names;
mod selector;
mod settings;
mod template;
mod time;
pub mod v2;

pub use account::{Account, Role};
pub use filter::{Filter, Scope};
pub use glob::Glob;
pub use input::{Namespace, StringMap};
pub use selector::Selector;
pub use serde_json;
pub use settings::configure;
pub use template::Template;
pub use time::Time;

/// Makes a type that implements [`v2::Policy`] the policy of this crate.
///
/// The policy takes the crate's name and version.
#[macro_export]
macro_rules! export_policy {
    ($policy:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Exported;
            impl $crate::component::ExportedPolicy for Exported {
                type Policy = $policy;
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
            }
            $crate::component::bindings::export!(
                Exported with_types_in $crate::component::bindings
            );
        };
        // Keeps the policy from counting as dead code in a native build.
        #[cfg(not(target_arch = "wasm32"))]
        const _: () = {
            let _ = <$policy as $crate::v2::Policy>::evaluate;
        };
    };
}
