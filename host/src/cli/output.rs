use crate::kinds::{Change, RoleBinding, ServiceAccount};
use crate::model::{Wanted, printable};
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
pub fn decision_lines(namespace: &str, decision: &Wanted) -> Vec<String> {
    let title = style(printable(namespace)).bold();
    let mut lines = vec![match &decision.out_of_scope {
        Some(reason) => format!("{title}: out of scope: {reason}"),
        None => format!("{title}: in scope"),
    }];
    let heading = |kind: &str, name: &str, remark: &str, reason: &str| {
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        format!("  {kind}{}{remark}{}", style(printable(name)).cyan(), style(reason).dim())
    };
    let fields = |create: Change| {
        create
            .edits
            .into_iter()
            .map(|edit| format!("    {}", edit.to_string().trim_start_matches("+ ")))
    };
    for account in &decision.accounts {
        let amended = if account.create { "" } else { ", if it exists" };
        lines.push(heading("", &account.name, amended, &account.reason));
        lines.extend(fields(Change::write(
            None,
            &ServiceAccount::wanted(namespace, account),
            namespace,
        )));
        lines.extend(account.roles.iter().map(|role| printable(&format!("    bound to {role}"))));
    }
    for binding in &decision.bindings {
        lines.push(heading("RoleBinding ", &binding.name, "", &binding.reason));
        lines.extend(fields(Change::write(
            None,
            &RoleBinding::wanted(binding, namespace),
            namespace,
        )));
    }
    for copy in &decision.secrets {
        let source = printable(&format!(", a copy of {}", copy.source));
        lines.push(heading("Secret ", &copy.name, &source, &copy.reason));
    }
    let problems = decision.problems.iter();
    lines.extend(problems.map(|problem| format!("  {} {problem}", style("problem:").yellow())));
    lines
}
