use crate::kinds::ServiceAccount;
use crate::model::{Decision, printable};
use console::style;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Output {
    pub fn show(
        self,
        json: &impl serde::Serialize,
        text: impl FnOnce() -> Vec<String>,
    ) -> anyhow::Result<()> {
        match self.output {
            Format::Json => print(&[serde_json::to_string_pretty(json)?]),
            Format::Text => print(&text()),
        }
    }
}

/// Prints lines. A reader that has gone away, such as `head`, is no error.
pub fn print(lines: &[String]) -> anyhow::Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match lines.iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Colours a line of a diff by its first sign.
pub fn coloured(line: &str) -> String {
    match line.trim_start().chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        Some('~') => style(line).yellow(),
        _ => style(line),
    }
    .to_string()
}

/// A decision with its reasons, for people.
pub fn decision_lines(namespace: &str, decision: &Decision) -> Vec<String> {
    let title = style(printable(namespace)).bold();
    let mut lines = vec![match decision {
        Decision::OutOfScope { reason } => format!("{title}: out of scope: {reason}"),
        Decision::InScope { .. } => format!("{title}: in scope"),
    }];
    for account in decision.accounts() {
        let amended = if account.create { "" } else { ", if it exists" };
        let reason = Some(&account.reason).filter(|reason| !reason.is_empty());
        let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        lines.push(format!("  {}{amended}{}", style(&account.name).cyan(), style(reason).dim()));
        for edit in ServiceAccount::create(namespace, account).edits {
            lines.push(format!("    {}", edit.to_string().trim_start_matches("+ ")));
        }
        lines.extend(account.roles.iter().map(|role| printable(&format!("    bound to {role}"))));
    }
    let problems = decision.problems().iter();
    lines.extend(problems.map(|problem| format!("  {} {problem}", style("problem:").yellow())));
    lines
}
