//! Wraps Kyverno's documents as the settings of the module that runs them. It is the one to judge them.

use crate::cli::Exit;
use crate::cli::flags::{ModuleFlags, values};
use crate::cli::output::print;
use crate::document::{self, API_VERSION, KIND, ModuleRef, yaml};
use crate::model::{LAST_APPLIED, printable};
use anyhow::{bail, ensure};
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// Files of ClusterPolicies, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Leave out this rule, as RULE or POLICY/RULE (repeatable)
    #[arg(long, value_name = "NAME")]
    ignore_rule: Vec<String>,
    /// The name of the ServiceAccountPolicy
    #[arg(long, default_value = "kyverno", value_parser = values::object_name)]
    name: String,
    #[command(flatten)]
    modules: ModuleFlags,
}

pub async fn run(mut options: Options) -> anyhow::Result<Exit> {
    let mut policies = Vec::new();
    for file in &options.files {
        for object in document::read(file, yaml::objects)? {
            let (kind, group) = (object["kind"].as_str(), object["apiVersion"].as_str());
            match kind.filter(|kind| {
                !kind.ends_with("Policy") && group.is_some_and(|it| !it.contains("kyverno"))
            }) {
                Some(kind) => {
                    tracing::warn!("{}", document::in_file(file, format!("passing over a {kind}")))
                }
                None if object.is_object() => policies.push(as_written(object)),
                None => {
                    bail!(document::in_file(file, "it is not a manifest; expected a ClusterPolicy"))
                }
            }
        }
    }
    ensure!(!policies.is_empty(), "the files have no ClusterPolicy");
    let mut settings = json!({"policies": policies});
    if !options.ignore_rule.is_empty() {
        settings["ignoreRules"] = json!(options.ignore_rule);
    }
    options.modules.options.limits.max_log_lines = usize::MAX;
    let module = options.modules.open()?.get(&ModuleRef::Kyverno, None).await?.module;
    let mut reporting = settings.clone();
    reporting["report"] = true.into();
    let report = module.log_of_configure(&reporting);
    report
        .iter()
        .try_for_each(|line| console::Term::stderr().write_line(&printable(&line.message)))?;
    if let Err(error) = module.with_settings(&settings) {
        ensure!(report.is_empty(), "nothing is imported until each rule runs or is ignored");
        return Err(error.into());
    }
    let spec = json!({"module": ModuleRef::Kyverno, "settings": settings});
    let policy = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": options.name}, "spec": spec});
    let is_faithful =
        |text: &String| yaml::documents(text.as_bytes()).is_ok_and(|all| all == [policy.clone()]);
    let text =
        serde_saphyr::to_string(&policy).ok().filter(is_faithful).unwrap_or(format!("{policy:#}"));
    print(&[text.strip_suffix('\n').unwrap_or(&text).to_owned()]).map(|()| Exit::Clean)
}

/// Without the server's bookkeeping, which can be several times the size of the rest.
fn as_written(mut object: Value) -> Value {
    for (place, key) in
        [("", "status"), ("/metadata", "managedFields"), ("/metadata/annotations", LAST_APPLIED)]
    {
        object.pointer_mut(place).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
    }
    object
}
