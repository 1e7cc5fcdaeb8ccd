mod build;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build a Rust policy into a component, with cargo alone
    Build(build::Options),
}

pub async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Build(options) => build::run(&options),
    }
}
