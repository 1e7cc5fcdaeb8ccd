use super::Exit;
use super::eval::Entry;
use super::output::decision_lines;
use crate::cluster::{Caches, Watches};
use crate::flags;
use crate::model::Decision;
use anyhow::Context;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(value_parser = flags::namespace_name)]
    namespace: String,
    #[command(flatten)]
    as_for_plan: super::plan::Options,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let (name, options) = (&options.namespace, &options.as_for_plan);
    let loader = options.reach.loader(&options.loader)?;
    let policy = options.policy.choice().load(&loader).await?;
    let listed = &options.reach.namespaces;
    let decision = if listed.is_empty() || listed.contains(name) {
        let watches = Watches::new(loader.client().await?.clone(), None);
        let caches = Caches::fill(&watches, std::slice::from_ref(name), false).await?;
        let observed = caches.observe(name);
        let observed =
            observed.context(format!("namespace {name} does not exist or is being deleted"))?;
        policy.evaluator.evaluate(&observed.namespace, &observed.existing()).result?
    } else {
        Decision::OutOfScope { reason: "it is not in --namespaces".to_owned() }
    };
    options.output.show(&Entry::new(name, &decision, true), || decision_lines(name, &decision))?;
    Ok(Exit::Clean)
}
