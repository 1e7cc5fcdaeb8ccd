//! The command line. Results go to standard output, and everything else to standard error.

mod access;
mod adopt;
mod ambiguous_words;
mod controllers_grants;
mod dry_run;
mod eval;
mod exit;
mod explain;
mod flags;
mod logging;
mod managers;
mod manifests;
mod output;
mod plan;
mod policy;
mod preview;
mod rendered_chart;
mod rights;
mod rollout;
mod run;
mod schemas;
mod selection;
mod status;
mod warnings;

use clap::{CommandFactory, Parser};
use exit::Exit;
use logging::LogOptions;
use sakeeper_controller::resource;
use sakeeper_engine::model::naming_invisible;
use sakeeper_sandbox::{COMPILE_COMMAND, run_compile_command};
use schemas::Schema;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

/// Gives every Kubernetes namespace the ServiceAccounts that a WebAssembly policy asks for
#[derive(Parser)]
#[command(name = "sakeeper", version, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the controller; with no policy it does what Kubernetes' own does
    Run(Box<run::Options>),
    /// Show what `run` would change; exits 0 for nothing, 1 for changes, 2 for an error
    Plan(plan::Options),
    /// Say why a namespace has or lacks something: each rule, each object, and what failed
    Explain(explain::Options),
    /// Show how each policy in the cluster stands, and who leads
    Status(status::Options),
    /// List who has which role through sakeeper's RoleBindings, why, since when and until when
    Access(access::Options),
    /// Take over, in place, what another tool or a restore left and a policy would have created
    Adopt(adopt::Options),
    /// Evaluate a policy offline, on Namespace manifests or a List
    Eval(eval::Options),
    /// Write, test and ship policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print the CustomResourceDefinition
    Crd,
    /// Print a JSON Schema, for editors
    Schema { schema: Schema },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // This is no subcommand of clap's, which would offer even a hidden one in completions.
    if std::env::args_os().nth(1).is_some_and(|first| first == COMPILE_COMMAND) {
        let arguments: Vec<OsString> = std::env::args_os().skip(2).collect();
        run_compile_command(&arguments);
    }
    let cli = parse_arguments();
    cli.log.install();
    let exit = match run(cli.command) {
        Ok(exit) => exit,
        Err(error) => {
            cli.log.show_error(&error);
            Exit::Error
        }
    };
    ExitCode::from(exit as u8)
}

/// Exits for `--help`, `--version` and arguments that are wrong.
fn parse_arguments() -> Cli {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    // A pasted command can look right and have an invisible character in it.
    let hint = naming_invisible("", &selection::typed_command());
    if error.use_stderr() && !hint.is_empty() {
        let _ = writeln!(std::io::stderr(), "note: {}", hint.trim_start_matches("; "));
    }
    error.exit()
}

fn run(command: Command) -> anyhow::Result<Exit> {
    // One thread keeps up with any API server, and slow guests are moved to others.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(async {
        match command {
            Command::Run(options) => run::run(*options).await,
            Command::Plan(options) => plan::run(options).await,
            Command::Explain(options) => explain::run(options).await,
            Command::Status(options) => status::run(options).await,
            Command::Access(options) => access::run(options).await,
            Command::Adopt(options) => adopt::run(options).await,
            Command::Eval(options) => eval::run(options).await,
            Command::Policy(command) => policy::run(command).await,
            Command::Crd => print_file(&resource::yaml()),
            Command::Schema { schema } => print_file(schema.text()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "sakeeper", &mut script);
                print_file(&String::from_utf8_lossy(&script))
            }
        }
    });
    // A compilation that nobody waits for any more must not delay the exit.
    runtime.shutdown_background();
    exit
}

fn print_file(text: &str) -> anyhow::Result<Exit> {
    output::print(&[text.trim_end().to_owned()])?;
    Ok(Exit::Clean)
}
