//! A preview in words, for a terminal or for a pull request.

use super::collect::{Preview, Summary};
use super::groups;
use super::left_out::left_out_lines;
use crate::output::fenced;
use console::style;
use sakeeper_controller::policy_source::Statuses;
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{PolicyName, counted};

/// GitHub takes 65,536 characters in a comment.
const MARKDOWN_BYTES: usize = 45_000;
/// What a section gets even if those before it have used all of that.
const LEAST_SECTION_BYTES: usize = 2500;

impl Preview {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = groups::of_changes(self.changes.iter());
        lines.extend(groups::of_notes(&self.notes));
        if !lines.is_empty() {
            lines.push(String::new());
        }
        lines.push(style(self.summary_line()).bold().to_string());
        lines.extend(left_out_lines(&self.left_out));
        lines
    }

    /// What a release of the policy's hold would let go.
    pub fn held_lines(&self, policy: &PolicyName) -> Vec<String> {
        let mut lines = groups::of_changes(self.changes.iter().filter(|change| {
            change.held && (change.policies.is_empty() || change.policies.contains(policy))
        }));
        lines.extend(left_out_lines(&self.left_out));
        lines
    }

    /// All text that a tenant could choose is in code blocks.
    pub fn markdown(&self, policies: &[String], advice: &[String]) -> Vec<String> {
        let risky = self.changes.iter().filter(|change| change.caution.is_some());
        let routine = self.changes.iter().filter(|change| change.caution.is_none());
        let sections = [
            ("Warnings", self.warnings.iter().map(|warning| format!("! {warning}")).collect()),
            ("Left out", left_out_lines(&self.left_out)),
            ("Review these first", groups::of_changes(risky)),
            ("Changes", groups::of_changes(routine)),
            ("Notes", groups::of_notes(&self.notes)),
            ("Held", advice.to_vec()),
            ("Policies", policies.to_vec()),
        ];
        let mut lines = vec![format!("### sakeeper: {}", self.summary_line())];
        let mut bytes_left = MARKDOWN_BYTES;
        for (title, body) in sections {
            if body.is_empty() {
                continue;
            }
            bytes_left = bytes_left.max(LEAST_SECTION_BYTES);
            lines.extend([String::new(), format!("**{title}**"), String::new()]);
            lines.extend(diff_block(&body, &mut bytes_left));
        }
        lines
    }

    /// Both ways to release each hold: by raising the limit, and by its ID.
    pub fn advice(&self, statuses: &Statuses, cluster_flags: &str) -> Vec<String> {
        let are_several = !self.release_holds.is_empty();
        let mut lines = Vec::new();
        for (name, hold) in &self.holds {
            let whose = if are_several { format!(" of policy {name}") } else { String::new() };
            let limit = hold.raised_limit();
            lines.push(format!(
                "Set maxRemovals{whose} to {limit} or more to release what is held."
            ));
            lines.push(how_to_release(name, hold, statuses, cluster_flags));
        }
        lines
    }

    /// Only how to release each hold by its ID.
    pub fn release_advice(&self, statuses: &Statuses, cluster_flags: &str) -> Vec<String> {
        let holds = self.holds.iter();
        holds.map(|(name, hold)| how_to_release(name, hold, statuses, cluster_flags)).collect()
    }

    fn summary_line(&self) -> String {
        if self.has_seen_nothing() {
            return "No namespace was read.".to_owned();
        }
        let Summary { namespaces, in_scope, failing, create, update, delete, held, leftovers } =
            self.summary;
        let work = if self.has_changes() {
            format!("{create} to create, {update} to update, {delete} to delete, {held} held")
        } else {
            "No changes".to_owned()
        };
        let namespaces = counted(namespaces, "namespace");
        let left = if leftovers > 0 { format!(", {leftovers} left over") } else { String::new() };
        format!("{work}. {in_scope} of {namespaces} in scope, {failing} failing{left}.")
    }
}

fn how_to_release(name: &PolicyName, hold: &Hold, statuses: &Statuses, flags: &str) -> String {
    let mut line = format!("To release only this, set `releaseHold: {}`", hold.id);
    let is_resource = statuses.contains_key(name);
    if is_resource {
        line += &format!(", or run `sakeeper policy release {name}{flags}`");
    }
    line + "."
}

/// A code block with as many of the lines as fit.
fn diff_block(lines: &[String], bytes_left: &mut usize) -> Vec<String> {
    let mut shown = Vec::new();
    for line in lines {
        let Some(left) = bytes_left.checked_sub(line.len() + 1) else { break };
        *bytes_left = left;
        shown.push(as_diff(line));
    }
    let more = lines.len() - shown.len();
    if more > 0 {
        shown.push(format!("and {more} more lines, which `plan` prints as text"));
    }
    fenced("diff", &shown)
}

/// A diff is coloured by its first column, where `!` stands for a change.
fn as_diff(line: &str) -> String {
    let line = console::strip_ansi_codes(line);
    let text = line.trim_start();
    let indent = &line[..line.len() - text.len()];
    match text.split_at_checked(1) {
        Some((sign @ ("+" | "-"), rest)) => format!("{sign}{indent}{rest}"),
        Some(("~", rest)) => format!("!{indent}{rest}"),
        _ => line.to_string(),
    }
}
