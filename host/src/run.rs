//! `sakeeper run`: the controller.

use crate::ambiguous_words;
use crate::exit::Exit;
use crate::flags::{ModuleFlags, PolicyFlags, RunFlags};
use crate::logging::Progress;
use crate::selection::overlooked;
use sakeeper_controller::leadership::Completion;
use sakeeper_controller::manager;
use sakeeper_controller::policies::PolicyHandle;
use sakeeper_controller::policy_source::PolicySource;
use sakeeper_engine::model::Grants;
use std::time::Duration;
use tokio::sync::oneshot;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    /// Beside --policy-name, follow the policies with this label, so that one can be renamed
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = "Policy")]
    #[arg(requires = "policy_name", conflicts_with = "once")]
    policy_label: Option<(String, String)>,
    #[command(flatten)]
    modules: ModuleFlags,
}

impl Options {
    pub fn into_grants(self) -> Grants {
        self.run.into_options().grants
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub async fn run(Options { run, policy, policy_label, modules }: Options) -> anyhow::Result<Exit> {
    let source = PolicySource { label: policy_label, ..policy.source() };
    anyhow::ensure!(
        source.files.is_empty() || !source.has_resources(),
        "`run` follows files or resources, not both; drop --policy, or --policy-name and --all-policies"
    );
    for file in &source.files {
        ambiguous_words::log(file);
    }
    let options = run.into_options();
    let once = options.once;
    let loader = modules.open()?;
    let cluster = loader.cluster.clone();
    // With rights in only some namespaces, asking for all policies would be refused.
    let may_list = options.grants.namespaces.is_empty();
    let warn = async {
        if may_list && let Some(warning) = overlooked(&policy, &cluster).await {
            tracing::warn!("{warning}");
        }
        std::future::pending().await
    };
    let (send_handle, started) = oneshot::channel();
    let on_start = |handle| {
        let _ = send_handle.send(handle);
    };
    tokio::select! {
        biased;
        ended = manager::run(options, source, loader, on_start) => {
            Ok(Exit::findings_if(ended? == Completion::Unfinished))
        }
        never = warn => never,
        never = show_progress(started), if once => never,
    }
}

async fn show_progress(started: oneshot::Receiver<PolicyHandle>) -> ! {
    let progress = Progress::start("reconciling");
    let Ok(policies) = started.await else { std::future::pending().await };
    loop {
        if let Some(sweep) = policies.overview().await.sweep {
            progress.namespaces(sweep.done, sweep.total);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
