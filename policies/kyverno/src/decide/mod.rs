//! Runs the rules in one namespace. Start at `decision.rs`.

mod accounts;
mod decision;
mod generator;
mod mutation;
mod rule_run;

pub use decision::decide;
