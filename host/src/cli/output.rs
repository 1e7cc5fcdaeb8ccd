use crate::kinds::{Change, RoleBinding, ServiceAccount};
use crate::model::{Wanted, printable};
use console::style;
use std::io::{ErrorKind, IsTerminal, Write};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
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
            Format::Markdown => print(&fenced("text", &text())),
        }
    }

    pub fn format(self) -> Format {
        self.output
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

/// `None` without a terminal.
pub fn ask(question: &str) -> anyhow::Result<Option<bool>> {
    if !std::io::stdin().is_terminal() {
        return Ok(None);
    }
    console::Term::stderr().write_str(&format!("{question} [y/N] "))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim(), "y" | "Y" | "yes")))
}

/// A Markdown code block, which nothing in the lines can end.
pub fn fenced(language: &str, lines: &[String]) -> Vec<String> {
    let runs = lines.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len);
    let fence = "`".repeat(runs.max().unwrap_or(0).max(2) + 1);
    let plain = lines.iter().map(|line| console::strip_ansi_codes(line).into_owned());
    [format!("{fence}{language}")].into_iter().chain(plain).chain([fence.clone()]).collect()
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

/// A decision with its reasons, for people. `state` tells how an object of a kind and name stands.
pub fn decision_lines(
    namespace: &str,
    decision: &Wanted,
    state: impl Fn(&str, &str) -> String,
) -> Vec<String> {
    let title = style(printable(namespace)).bold();
    let mut lines = vec![match &decision.out_of_scope {
        Some(reason) => format!("{title}: out of scope: {reason}"),
        None => format!("{title}: in scope"),
    }];
    let heading = |kind: &str, name: &str, remark: &str, reason: &str| {
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        let (shown, state) = (style(printable(name)).cyan(), state(kind, name));
        let kind = if kind == "ServiceAccount" { String::new() } else { format!("{kind} ") };
        format!("  {kind}{shown}{remark}{}{state}", style(reason).dim())
    };
    let fields = |create: Change| {
        create
            .edits
            .into_iter()
            .map(|edit| format!("    {}", edit.to_string().trim_start_matches("+ ")))
    };
    for account in &decision.accounts {
        let amended = if account.create { "" } else { ", if it exists" };
        lines.push(heading("ServiceAccount", &account.name, amended, &account.reason));
        lines.extend(fields(Change::write(
            None,
            &ServiceAccount::wanted(namespace, account),
            namespace,
        )));
        lines.extend(account.roles.iter().map(|role| {
            let state = state("RoleBinding", &RoleBinding::name_for(&account.name, role));
            printable(&format!("    bound to {role}")) + &state
        }));
    }
    for binding in &decision.bindings {
        lines.push(heading("RoleBinding", &binding.name, "", &binding.reason));
        lines.extend(fields(Change::write(
            None,
            &RoleBinding::wanted(binding, namespace),
            namespace,
        )));
    }
    for copy in &decision.secrets {
        let source = printable(&format!(", a copy of {}", copy.source));
        lines.push(heading("Secret", &copy.name, &source, &copy.reason));
    }
    let problems = decision.problems.iter();
    lines.extend(problems.map(|problem| format!("  {} {problem}", style("problem:").yellow())));
    lines
}
