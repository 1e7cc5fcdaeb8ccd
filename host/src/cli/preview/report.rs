//! A preview in words, for a terminal or for a pull request.

use super::{Preview, Summary, groups};
use crate::cli::output::fenced;
use crate::model::{Hold, PolicyName, counted};
use crate::rollout::Statuses;
use console::style;

/// GitHub takes 65,536 characters in a comment.
const MARKDOWN_BYTES: usize = 45_000;

impl Preview {
    pub fn lines(&self) -> Vec<String> {
        let mut lines =
            [groups::of_changes(self.changes.iter()), groups::of_notes(&self.notes)].concat();
        lines.extend((!lines.is_empty()).then(String::new));
        lines.push(style(self.summary()).bold().to_string());
        lines
    }

    /// All text that a tenant could choose is in code blocks.
    pub fn markdown(&self, policies: &[String], advice: &[String]) -> Vec<String> {
        let changes = |is_first: bool| {
            groups::of_changes(self.changes.iter().filter(|it| it.caution.is_some() == is_first))
        };
        let sections = [
            ("Warnings", self.warnings.iter().map(|it| format!("! {it}")).collect()),
            ("Review these first", changes(true)),
            ("Changes", changes(false)),
            ("Notes", groups::of_notes(&self.notes)),
            ("Held", advice.to_vec()),
            ("Policies", policies.to_vec()),
        ];
        let (mut lines, mut room) =
            (vec![format!("### sakeeper: {}", self.summary())], MARKDOWN_BYTES);
        for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
            // Later sections still get a few lines each.
            room = room.max(2500);
            let fits =
                |line: &&String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
            let mut shown = Vec::from_iter(body.iter().take_while(fits).map(|line| as_diff(line)));
            let more = body.len() - shown.len();
            shown.extend(
                (more > 0).then(|| format!("and {more} more lines, which `plan` prints as text")),
            );
            lines.extend([String::new(), format!("**{title}**"), String::new()]);
            lines.extend(fenced("diff", &shown));
        }
        lines
    }

    /// How to release what is held. A policy with a status is a resource.
    pub fn advice(&self, statuses: &Statuses, cluster_flags: &str) -> Vec<String> {
        let advise = |(name, hold): &(PolicyName, Hold)| {
            let command = statuses
                .contains_key(name)
                .then(|| format!(", or run `sakeeper policy release {name}{cluster_flags}`"));
            let whose = (!self.release_holds.is_empty()).then(|| format!(" of policy {name}"));
            let (limit, id) = (hold.raised_limit(), &hold.id);
            [
                format!(
                    "Set maxRemovals{} to {limit} or more to release what is held.",
                    whose.unwrap_or_default()
                ),
                format!(
                    "To release only this, set `releaseHold: {id}`{}.",
                    command.unwrap_or_default()
                ),
            ]
        };
        self.holds.iter().flat_map(advise).collect()
    }

    fn summary(&self) -> String {
        let Summary { namespaces, in_scope, failing, create, update, delete, held, leftovers } =
            self.summary;
        let work = match self.changes.len() {
            0 => "No changes".to_owned(),
            _ => format!("{create} to create, {update} to update, {delete} to delete, {held} held"),
        };
        let left = if leftovers > 0 { format!(", {leftovers} left over") } else { String::new() };
        format!(
            "{work}. {in_scope} of {} in scope, {failing} failing{left}.",
            counted(namespaces, "namespace")
        )
    }
}

/// A diff is coloured by its first column, where `!` stands for a change.
fn as_diff(line: &str) -> String {
    let line = console::strip_ansi_codes(line);
    let text = line.trim_start();
    let indent = &line[..line.len() - text.len()];
    match text.split_at_checked(1) {
        Some((sign @ ("+" | "-" | "~"), rest)) => {
            format!("{}{indent}{rest}", sign.replace('~', "!"))
        }
        _ => line.to_string(),
    }
}
