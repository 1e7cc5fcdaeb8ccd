//! The sakeeper controller and its command line. The public modules are there for the tests and
//! the benchmark. `docs/architecture.md` shows how the rest fits together.

pub mod cli;
mod cluster;
mod controller;
mod document;
mod engine;
mod file_watch;
mod files;
mod http;
mod kinds;
mod ledger;
mod listeners;
mod manager;
mod metrics;
pub mod model;
mod modules;
mod pacer;
mod rollout;
pub mod sandbox;
#[cfg(test)]
mod tests;
mod webhook;
