//! Takes Kyverno's policies as its settings, and refuses each rule that it cannot run exactly.
//!
//! Start at `policy.rs`. When the settings are loaded, `document.rs` and `rule.rs` read and check
//! each rule, and `cel/` each policy in CEL. For each namespace, `decide/` runs the rules. `import/`
//! answers `sakeeper policy import`.
//!
//! A user sees the name of a struct that is read from a ClusterPolicy in serde's messages, such as
//! "expected struct Labels". Renaming one changes those messages.

mod anchors;
mod cel;
mod conditions;
mod context;
mod decide;
mod document;
mod expression;
mod filters;
mod functions;
mod generate;
mod generated;
mod import;
mod json;
mod json_patch;
mod kind;
mod manifest;
mod matching;
mod mutate;
mod object;
mod operators;
mod pattern;
mod policy;
mod reads;
mod rule;
mod selector;
mod settings;
mod skipped;
mod target;
mod template;
#[cfg(test)]
mod tests;
mod trigger;
mod units;
mod variables;

sakeeper_guest::export_policy!(policy::Kyverno);
