use super::Exit;
use super::eval::Entry;
use super::flags::values::namespace_name;
use super::output::decision_lines;
use crate::cluster::{Caches, Watches};
use crate::model::{Grants, Note, Reason, Wanted};
use anyhow::Context;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(value_parser = namespace_name)]
    namespace: String,
    #[command(flatten)]
    as_for_plan: super::plan::Options,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let (name, options) = (&options.namespace, &options.as_for_plan);
    let modules = options.modules.open()?;
    let engine = options.policy.load(&modules, options.grants.clone()).await?.engine;
    let (decision, mut notes) = if engine.grants.covers(name) {
        let watches = Watches::new(modules.cluster.client().await?.clone(), None);
        let only = Grants { namespaces: vec![name.clone()], ..Grants::clone(&engine.grants) };
        let snapshot = Caches::fill(&watches, &only, true).await?.snapshot(name);
        let missing = format!("namespace {name} does not exist or is being deleted");
        let outcome = engine.run(&snapshot.context(missing)?);
        (outcome.decision?, outcome.plan.notes)
    } else {
        (Wanted::out_of_scope("it is not in --namespaces".to_owned()).into(), Vec::new())
    };
    notes.retain(|note| note.reason != Reason::PolicyProblem);
    let mut lines = decision_lines(name, &decision);
    for Note { reason, message, .. } in &notes {
        lines.push(format!("  {} {message}", console::style(format!("{reason:?}:")).yellow()));
    }
    options
        .output
        .show(&Explanation { entry: Entry::new(name, &decision, true), notes }, || lines)?;
    Ok(Exit::Clean)
}

#[derive(serde::Serialize)]
struct Explanation {
    #[serde(flatten)]
    entry: Entry,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<Note>,
}
