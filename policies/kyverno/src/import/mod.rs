//! Answers `sakeeper policy import`, so that the host needs to know nothing of Kyverno's documents.
//!
//! The host sends all that is in the files as `policies`. It gets back the settings to store, and
//! all that the user should be told. `host/src/policy/import/report.rs` reads that.

mod config;
mod differences;
mod exceptions;
mod grants;

use crate::document::{self, Documents};
use crate::settings::Settings;
use grants::Grants;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const POLICY_KINDS: [&str; 4] = ["ClusterPolicy", "Policy", "GeneratingPolicy", "MutatingPolicy"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Question {
    /// Whether the user chose `--existing-namespaces skip`.
    pub skips_existing: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub settings: Value,
    /// The places in `policies` of the documents that have no bearing on the rules.
    pub passed_over: Vec<usize>,
    pub refusals: Vec<String>,
    /// Where the rules differ from Kyverno, and what else to know.
    pub notes: Vec<String>,
    /// The rules that Kyverno does not run on existing namespaces.
    pub for_new_namespaces: Vec<String>,
    pub grants: Grants,
}

pub fn report(settings: &Settings, question: &Question) -> Report {
    let mut report = Report { settings: json!({}), ..Report::default() };
    let mut policies = Vec::new();
    let mut exceptions = Vec::new();
    for (index, document) in settings.policies.iter().enumerate() {
        if config::is_config(document) {
            config::add(document, &mut report);
        } else if document["kind"] == "PolicyException" {
            exceptions.push((index, document));
        } else if is_unrelated(document) {
            report.passed_over.push(index);
        } else {
            policies.push(document.clone());
        }
    }

    let Documents { rules, refusals, ignored } =
        document::read_all(&policies, &settings.ignore_rules);
    report.refusals.extend(refusals.iter().map(ToString::to_string));
    for entry in &settings.ignore_rules {
        report.notes.extend(note_on_ignored(entry, &ignored));
    }
    for (index, exception) in exceptions {
        match exceptions::refusal(exception, &rules) {
            Some(refusal) => report.refusals.push(refusal),
            None => report.passed_over.push(index),
        }
    }
    for rule in &rules {
        if rule.generates() && !rule.options.generate_existing {
            report.for_new_namespaces.push(rule.name.clone());
        }
        report.notes.extend(differences::notes(rule, question));
        report.grants.add(rule, &mut report.notes);
    }

    report.settings["policies"] = policies.into();
    if !settings.ignore_rules.is_empty() {
        report.settings["ignoreRules"] = json!(settings.ignore_rules);
    }
    report
}

/// For an entry of `ignoreRules` that does not name exactly one rule.
fn note_on_ignored(entry: &str, ignored: &[String]) -> Option<String> {
    let mut named = ignored.to_vec();
    named.retain(|full_name| document::is_named(full_name, entry));
    match named.len() {
        0 => Some(format!("--ignore-rule {entry} names no rule")),
        1 => None,
        _ => Some(format!(
            "--ignore-rule {entry} leaves out each of {}; write one of those to keep the others",
            named.join(", ")
        )),
    }
}

/// Whether it is clearly nothing of Kyverno's.
fn is_unrelated(document: &Value) -> bool {
    match (document["apiVersion"].as_str(), document["kind"].as_str()) {
        (Some(api_version), Some(kind)) => {
            !api_version.contains("kyverno") && !POLICY_KINDS.contains(&kind)
        }
        _ => false,
    }
}
