//! Wraps Kyverno's documents as the settings of the module that runs them. It is the one to judge them.

use crate::ambiguous_words;
use crate::exit::Exit;
use crate::flags::{ModuleFlags, values};
use crate::output::{print, to_json, without_workflow_command};
use anyhow::{bail, ensure};
use sakeeper_controller::policy_source::{in_file, parse_file};
use sakeeper_engine::document::{API_VERSION, KIND, ModuleRef, yaml};
use sakeeper_engine::model::text::is_unprintable;
use sakeeper_engine::model::{LAST_APPLIED, printable};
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
    let mut settings = json!({"policies": read_cluster_policies(&options.files)?});
    if !options.ignore_rule.is_empty() {
        settings["ignoreRules"] = json!(options.ignore_rule);
    }

    // The module reports on each rule through its log, so none of that may be cut off.
    options.modules.keep_whole_log();
    let module = options.modules.open()?.get(&ModuleRef::Kyverno, None).await?.module;
    let mut reporting = settings.clone();
    reporting["report"] = true.into();
    let report = module.log_of_configure(&reporting);
    for line in &report {
        console::Term::stderr().write_line(&without_workflow_command(&printable(&line.message)))?;
    }
    if let Err(error) = module.with_settings(&settings) {
        ensure!(report.is_empty(), "nothing is imported until each rule runs or is ignored");
        return Err(error.into());
    }

    let text = as_yaml(&json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": options.name},
        "spec": {"module": ModuleRef::Kyverno, "settings": settings},
    }))?;
    print(&[text.strip_suffix('\n').unwrap_or(&text).to_owned()])?;
    Ok(Exit::Clean)
}

fn read_cluster_policies(files: &[PathBuf]) -> anyhow::Result<Vec<Value>> {
    let mut policies = Vec::new();
    for file in files {
        ambiguous_words::log(file);
        for object in parse_file(file, yaml::objects)? {
            if let Some(kind) = unrelated_kind(&object) {
                let warning = in_file(file, format!("passing over a {kind}"));
                tracing::warn!("{}", printable(&warning.to_string()));
            } else if object.is_object() {
                policies.push(as_written(object));
            } else {
                bail!(in_file(file, "it is not a manifest; expected a ClusterPolicy"));
            }
        }
    }
    ensure!(!policies.is_empty(), "the files have no ClusterPolicy");
    Ok(policies)
}

/// The object's kind, if it is clearly neither a policy nor anything else of Kyverno's.
fn unrelated_kind(object: &Value) -> Option<&str> {
    let kind = object["kind"].as_str()?;
    let api_version = object["apiVersion"].as_str()?;
    if kind.ends_with("Policy") || api_version.contains("kyverno") { None } else { Some(kind) }
}

/// Without the server's bookkeeping, which can be several times the size of the rest.
fn as_written(mut object: Value) -> Value {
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
