//! What `explain` has found, as JSON and as text.

use super::failed_writes::FailedWrite;
use crate::eval::Entry;
use crate::output::decision_lines;
use crate::preview::{PlannedChange, of_changes};
use crate::selection::Used;
use console::style;
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::{Note, PolicyName, RuleResult, Wanted};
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
    pub name: String,
    /// Whether it carries anything of sakeeper's.
    pub managed: bool,
    pub terminating: bool,
}

impl Explanation {
    pub fn lines(&self, namespace: &str, decision: &Wanted) -> Vec<String> {
        let mut lines = decision_lines(namespace, decision, |kind, name| self.state(kind, name));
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
        lines
    }

    /// How a wanted object stands in the cluster.
    fn state(&self, kind: &str, name: &str) -> String {
        let found = self.existing.iter().find(|object| object.kind == kind && object.name == name);
        let is_pending =
            self.changes.iter().any(|change| change.kind == kind && change.name == name);
        // A policy may amend anyone's account, but it owns any other object whole.
        let is_account = kind == ServiceAccount::KIND.name;
        let state = match found {
            None => style("missing").red(),
            Some(object) if object.terminating => style("deleted, and held by a finalizer").red(),
            Some(_) if is_pending => style("differs").yellow(),
            Some(object) if !object.managed && !is_account => style("someone else's").yellow(),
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
            .filter(|object| object.kind == ServiceAccount::KIND.name)
            .filter(|account| decision.account(&account.name).is_none())
            .map(|account| account.name.clone())
            .collect()
    }
}

fn failed_write_line(FailedWrite { message, time }: &FailedWrite) -> String {
    match time {
        Some(time) => format!("{message} (at {time})"),
        None => message.clone(),
    }
}
