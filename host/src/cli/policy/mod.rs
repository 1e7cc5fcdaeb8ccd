mod build;
mod push;
mod rollback;
mod rollout;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build a Rust policy into a component, with cargo alone
    Build(build::Options),
    /// Send a policy to the cluster, or its module to a registry
    Push(push::Options),
    /// Return the cluster's policy to the previous accepted one
    Rollback(rollback::Options),
}

pub async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Build(options) => build::run(&options),
        Command::Push(options) => push::run(options).await,
        Command::Rollback(options) => rollback::run(options).await,
    }
}
