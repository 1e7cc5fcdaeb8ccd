//! Wraps Kyverno's documents as the settings of the module that runs them. It is the one to judge them.

mod existing;
mod report;

use crate::ambiguous_words;
use crate::exit::Exit;
use crate::flags::{ModuleFlags, values};
use crate::output::{print, to_json, without_workflow_command};
use anyhow::{Context, bail, ensure};
use report::Report;
use sakeeper_controller::policy_source::{in_file, parse_file};
use sakeeper_engine::document::{API_VERSION, KIND, ModuleRef, yaml};
use sakeeper_engine::model::text::is_unprintable;
use sakeeper_engine::model::{LAST_APPLIED, printable};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// Files of Kyverno's policies and its ConfigMap, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Leave out this rule, as RULE or POLICY/RULE (repeatable)
    #[arg(long, value_name = "NAME")]
    ignore_rule: Vec<String>,
    /// What to do with existing namespaces that a rule passes over in Kyverno
    #[arg(long, value_name = "CHOICE")]
    existing_namespaces: Option<ExistingNamespaces>,
    /// The name of the ServiceAccountPolicy
    #[arg(long, default_value = "kyverno", value_parser = values::object_name)]
    name: String,
    #[command(flatten)]
    modules: ModuleFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ExistingNamespaces {
    /// Give them the rule's objects too
    Serve,
    /// Read the cluster, and list in the settings those that lack them
    Skip,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let (files, documents): (Vec<&Path>, Vec<Value>) =
        read_documents(&options.files)?.into_iter().unzip();
    let skips_existing = options.existing_namespaces == Some(ExistingNamespaces::Skip);
    let loader = options.modules.open()?;
    let module = loader.get(&ModuleRef::Kyverno, None).await?.module;
    let answer = module.answer(&json!({
        "policies": documents,
        "ignoreRules": options.ignore_rule,
        "import": {"skipsExisting": skips_existing},
    }))?;
    let report: Report = serde_json::from_slice(&answer).context("the module's report")?;

    for (index, (file, document)) in files.iter().zip(&documents).enumerate() {
        if report.passed_over.contains(&index) {
            let kind = document["kind"].as_str().unwrap_or_default();
            let warning = in_file(file, format!("passing over a {kind}"));
            tracing::warn!("{}", printable(&warning.to_string()));
        }
    }
    check(&report, options.existing_namespaces)?;
    let mut settings = report.settings.clone();
    let mut lines = report.notes.clone();
    if skips_existing && !report.for_new_namespaces.is_empty() {
        let client = loader.cluster.client().await?;
        let rules = &report.for_new_namespaces;
        let skipped = existing::to_skip(client, &module, &settings, rules).await?;
        lines.extend(existing::summary(&skipped));
        settings["skipExisting"] = json!(skipped);
    }
    module.with_settings(&settings)?;
    lines.extend(report.grants.lines());
    tell(&lines)?;

    let text = as_yaml(&json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": options.name},
        "spec": {"module": ModuleRef::Kyverno, "settings": settings},
    }))?;
    print(&[text.strip_suffix('\n').unwrap_or(&text).to_owned()])?;
    Ok(Exit::Clean)
}

/// Fails while a rule cannot run, or could be taken in two ways.
fn check(report: &Report, choice: Option<ExistingNamespaces>) -> anyhow::Result<()> {
    ensure!(
        report.settings["policies"] != json!([]),
        "the files have no ClusterPolicy, GeneratingPolicy or MutatingPolicy"
    );
    tell(&report.refusals)?;
    ensure!(report.refusals.is_empty(), "nothing is imported until each rule runs or is ignored");
    if choice.is_none() && !report.for_new_namespaces.is_empty() {
        for rule in &report.for_new_namespaces {
            tell(&[format!("rule {rule} passes over existing namespaces in Kyverno")])?;
        }
        bail!(
            "either guess can be an outage or a leak, so choose: --existing-namespaces serve gives \
             them these rules' objects too, and --existing-namespaces skip reads the cluster and \
             leaves out those that lack them"
        );
    }
    Ok(())
}

/// Standard output is for the policy alone.
fn tell(lines: &[String]) -> std::io::Result<()> {
    for line in lines {
        console::Term::stderr().write_line(&without_workflow_command(&printable(line)))?;
    }
    Ok(())
}

/// Each document, with its file.
fn read_documents(files: &[PathBuf]) -> anyhow::Result<Vec<(&Path, Value)>> {
    let mut documents = Vec::new();
    for file in files {
        ambiguous_words::log(file);
        for object in parse_file(file, yaml::objects)? {
            if !object.is_object() {
                bail!(in_file(file, "it is not a manifest; expected a ClusterPolicy"));
            }
            documents.push((file.as_path(), as_written(object)));
        }
    }
    Ok(documents)
}

/// Without the server's bookkeeping, which can be several times the size of the rest.
fn as_written(mut object: Value) -> Value {
    // A rendered chart has megabytes of these, and the module would only pass over them.
    if object["kind"] == "CustomResourceDefinition" {
        object["spec"].take();
    }
    for (place, key) in
        [("", "status"), ("/metadata", "managedFields"), ("/metadata/annotations", LAST_APPLIED)]
    {
        if let Some(Value::Object(fields)) = object.pointer_mut(place) {
            fields.remove(key);
        }
    }
    object
}

/// Where the YAML would not read back as the same document, here or in kubectl, it is JSON, which
/// is YAML too.
fn as_yaml(document: &Value) -> serde_json::Result<String> {
    if let Ok(text) = serde_saphyr::to_string(document)
        && !text.contains(|c| is_unprintable(c) && !matches!(c, '\n' | '\t'))
        && yaml::ambiguous_words(text.as_bytes()).is_empty()
        && let Ok(read_back) = yaml::documents(text.as_bytes())
        && read_back == std::slice::from_ref(document)
    {
        return Ok(text);
    }
    to_json(document)
}
