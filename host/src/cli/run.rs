use super::Exit;
use super::flags::{ModuleFlags, PolicyFlags};
use super::logging::Progress;
use super::selection::overlooked;
use crate::controller::Completion;
use crate::ledger::Ledger;
use crate::manager::{self, RunOptions};
use crate::rollout::Source;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    policy: PolicyFlags,
    /// Beside --policy-name, follow the policies with this label, so that one can be renamed
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = "Policy")]
    #[arg(requires = "policy_name", conflicts_with = "once")]
    policy_label: Option<(String, String)>,
    #[command(flatten)]
    modules: ModuleFlags,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub async fn run(Options { run, policy, policy_label, modules }: Options) -> anyhow::Result<Exit> {
    let source = Source { label: policy_label, ..policy.source() };
    anyhow::ensure!(
        source.files.is_empty() || !source.all,
        "`run` follows files or resources, not both; drop --policy or --all-policies"
    );
    let (once, modules) = (run.once, modules.open()?);
    let cluster = modules.cluster.clone();
    // With rights in only some namespaces, asking for all policies would be refused.
    let may_list = run.grants.namespaces.is_empty();
    let warn = async {
        if may_list && let Some(warning) = overlooked(&policy, &cluster).await {
            tracing::warn!("{warning}");
        }
        std::future::pending().await
    };
    let ledger = Ledger::new(modules.cluster.metrics.clone());
    tokio::select! {
        biased;
        ended = manager::run(run, source, modules, ledger.clone()) => {
            Ok(Exit::findings_if(ended? == Completion::Unfinished))
        }
        never = warn => never,
        never = show_progress(&ledger), if once => never,
    }
}

async fn show_progress(ledger: &Ledger) -> ! {
    let progress = Progress::start("reconciling");
    loop {
        if let Some((done, total)) = ledger.swept() {
            progress.namespaces(done, total);
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}
