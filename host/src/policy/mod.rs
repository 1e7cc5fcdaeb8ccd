mod build;
mod deploy;
mod files;
mod hold;
mod import;
mod inspect;
mod language;
mod new;
mod orphan;
mod push;
mod release;
mod rollback;
mod test;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a policy: its code, a policy.yaml and a passing test
    New(new::Options),
    /// Print a policy that runs Kyverno's policies as they are, and the grants that it needs
    Import(import::Options),
    /// Build a policy in Rust, Python or JavaScript into a component
    Build(build::Options),
    /// Run a policy's test cases in the real runtime
    Test(test::Options),
    /// Show a module's name, version, interface, digest, size and imports, and the key that verifies it
    Inspect(inspect::Options),
    /// Send a policy to the cluster, or its module to a registry
    Push(push::Options),
    /// Return the cluster's policy to the previous accepted one
    Rollback(rollback::Options),
    /// Show what maxRemovals holds, and let it go
    Release(release::Options),
    /// Set onDelete: Orphan and take the finalizer off, so that deleting the policies needs no controller
    Orphan(orphan::Options),
}

pub async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::New(options) => new::run(&options),
        Command::Import(options) => import::run(options).await,
        Command::Build(options) => build::run(&options),
        Command::Test(options) => test::run(options).await,
        Command::Inspect(options) => inspect::run(options).await,
        Command::Orphan(options) => orphan::run(options).await,
        Command::Push(options) => push::run(options).await,
        Command::Release(options) => release::run(options).await,
        Command::Rollback(options) => rollback::run(options).await,
    }
}
