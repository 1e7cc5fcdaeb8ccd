//! What `explain` has found, as JSON and as text.

use super::failed_writes::FailedWrite;
use crate::eval::Entry;
use crate::output::decision_lines;
use crate::preview::{LeftOut, PlannedChange, left_out_lines, of_changes};
use crate::selection::Used;
use console::style;
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::{ManifestKey, Note, PolicyName, RuleResult, Wanted};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub entry: Entry,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    pub policies: Vec<Used>,
    pub rules: Vec<Rule>,
    pub existing: Vec<ExistingObject>,
    /// What is not yet as it is wanted.
    pub changes: Vec<PlannedChange>,
    pub failed_writes: Vec<FailedWrite>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the user may not read, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    #[serde(skip)]
    pub unread: LeftOut,
}

#[derive(Serialize)]
pub struct Rule {
    pub policy: PolicyName,
    #[serde(flatten)]
    pub result: RuleResult,
}

#[derive(Serialize)]
pub struct ExistingObject {
    pub kind: &'static str,
    #[serde(skip)]
    pub group: &'static str,
    pub name: String,
    /// Whether it carries anything of sakeeper's.
    pub managed: bool,
    pub terminating: bool,
}

impl ExistingObject {
    fn key(&self) -> ManifestKey<'_> {
        ManifestKey { kind: self.kind, name: &self.name, group: self.group }
    }
}

impl Explanation {
    pub fn lines(&self, namespace: &str, decision: &Wanted) -> Vec<String> {
        let mut lines = decision_lines(namespace, decision, |key| {
            if self.unread.has_object(namespace, key) {
                return ": not checked".to_owned();
            }
            self.state(key, decision)
        });
        for Note { reason, message, .. } in &self.notes {
            lines.push(format!("  {} {message}", style(format!("{reason:?}:")).yellow()));
        }
        let sections = [
            ("Rules", self.rule_lines()),
            ("Accounts that no policy wants anything of", self.other_accounts(decision)),
            ("Still to change", of_changes(self.changes.iter())),
            ("Last failed write", self.failed_writes.iter().map(failed_write_line).collect()),
        ];
        for (title, body) in sections {
            if !body.is_empty() {
                lines.push(style(format!("{title}:")).bold().to_string());
                lines.extend(body.iter().map(|line| format!("  {line}")));
            }
        }
        lines.extend(left_out_lines(&self.left_out));
        lines
    }

    /// How a wanted object stands in the cluster.
    fn state(&self, key: ManifestKey, decision: &Wanted) -> String {
        let found = self.existing.iter().find(|object| object.key() == key);
        let is_pending = self.changes.iter().any(|change| {
            key == ManifestKey { kind: change.kind, name: &change.name, group: change.group }
        });
        // A policy may amend anyone's account, but it owns most other objects whole.
        let may_be_anyones = is_account(key) || is_for_the_tenant(key, decision);
        let state = match found {
            None => style("missing").red(),
            Some(object) if object.terminating => style("deleted, and held by a finalizer").red(),
            Some(_) if is_pending => style("differs").yellow(),
            Some(object) if !object.managed && !may_be_anyones => style("someone else's").yellow(),
            Some(_) => style("exists").green(),
        };
        format!(": {state}")
    }

    fn rule_lines(&self) -> Vec<String> {
        let are_several = self.policies.len() > 1;
        let mut lines = Vec::new();
        for Rule { policy, result } in &self.rules {
            let whose = if are_several { format!("policy {policy}: ") } else { String::new() };
            if result.applies {
                lines.push(format!("{whose}{} applies", result.name));
            } else {
                lines.push(format!("{whose}{} does not match: {}", result.name, result.reason));
            }
            lines.extend(result.remarks.iter().map(|remark| format!("  {remark}")));
        }
        lines
    }

    fn other_accounts(&self, decision: &Wanted) -> Vec<String> {
        self.existing
            .iter()
            .filter(|object| is_account(object.key()))
            .filter(|account| decision.account(&account.name).is_none())
            .map(|account| account.name.clone())
            .collect()
    }
}

fn is_account(key: ManifestKey) -> bool {
    key.kind == ServiceAccount::KIND.name && key.group == ServiceAccount::KIND.group
}

/// Whether it is wanted with `ifNotPresent`.
fn is_for_the_tenant(key: ManifestKey, decision: &Wanted) -> bool {
    let mut copies = decision.config_maps.iter().filter(|copy| copy.if_not_present);
    decision.object(key).is_some_and(|object| object.if_not_present)
        || copies.any(|copy| ManifestKey::of_config_map(&copy.name) == key)
}

fn failed_write_line(FailedWrite { message, time }: &FailedWrite) -> String {
    match time {
        Some(time) => format!("{message} (at {time})"),
        None => message.clone(),
    }
}
