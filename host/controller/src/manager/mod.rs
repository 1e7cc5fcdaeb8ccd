//! Puts the controllers together and runs them: `sakeeper run`.

mod accounts;
mod admin;
mod leader;
mod lease;
mod options;
mod policy_metrics;
mod replica;
mod run;
mod selection;
mod signals;
mod startup;

pub use leader::LeaderOptions;
pub use options::RunOptions;
pub use run::run;
pub use selection::check_controller;
