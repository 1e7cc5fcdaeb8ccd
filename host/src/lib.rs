//! The sakeeper controller and its command line.
//!
//! ```text
//! watches ─▶ cache ─▶ queue ─▶ policy (wasm) ─▶ plan (pure) ─▶ apply ─▶ API server
//!                                 ▲
//!           source ─▶ compile, check, swap
//! ```
//!
//! The public modules are enough to evaluate a policy in another program. Each module imports
//! only those above it in this list.

pub mod model;

mod pacer;

mod http;

mod telemetry;

mod plan;

pub mod sandbox;

mod flags;

mod document;

mod cluster;

mod ledger;

mod source;

mod swap;

mod controller;

mod webhook;

mod manager;

pub mod cli;
