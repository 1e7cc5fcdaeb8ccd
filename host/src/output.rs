//! What commands print on standard output.

use console::{Alignment, measure_text_width, pad_str, style};
use sakeeper_engine::kinds::binding::{self, Binding};
use sakeeper_engine::kinds::object::CONFIG_MAP;
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::text::is_invisible;
use sakeeper_engine::model::{ManifestKey, Wanted, WantedCopy, WantedManifest, printable};
use sakeeper_engine::objects::{Diff, Edit, Kind, Managed, body_edits};
use std::borrow::Cow;
use std::io::{self, ErrorKind, IsTerminal, Write};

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
            Format::Json => print(&[to_json(json)?]),
            Format::Text => print(&text()),
            Format::Markdown => print(&fenced("text", &text())),
        }
    }

    pub fn format(self) -> Format {
        self.output
    }
}

/// JSON in which no name can act on a terminal. It parses to the same values as without the escapes.
pub fn to_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut json = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // A line feed here is layout. A longer code would take two escapes, which YAML does not join.
        match u16::try_from(c) {
            Ok(code) if c != '\n' && is_invisible(c) => json += &format!("\\u{code:04x}"),
            _ => json.push(c),
        }
    }
    Ok(json)
}

/// GitHub Actions obeys a line that starts with `::`, and a name or a message may start a line.
pub fn without_workflow_command(line: &str) -> Cow<'_, str> {
    if line.contains("::") && console::strip_ansi_codes(line).trim_start().starts_with("::") {
        return line.replacen("::", r"\::", 1).into();
    }
    line.into()
}

/// Prints lines. A reader that has gone away, such as `head`, is no error.
pub fn print(lines: &[String]) -> anyhow::Result<()> {
    match write_lines(lines) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn write_lines(lines: &[String]) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for line in lines {
        writeln!(out, "{}", without_workflow_command(line))?;
    }
    out.flush()
}

/// `None` without a terminal.
pub fn ask(question: &str) -> anyhow::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    console::Term::stderr().write_str(&format!("{question} [y/N] "))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim(), "y" | "Y" | "yes")))
}

/// A Markdown code block, which nothing in the lines can end.
pub fn fenced(language: &str, lines: &[String]) -> Vec<String> {
    let backticks = lines.iter().flat_map(|line| line.split(|character| character != '`'));
    let longest_run = backticks.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let mut block = vec![format!("{fence}{language}")];
    block.extend(lines.iter().map(|line| console::strip_ansi_codes(line).into_owned()));
    block.push(fence);
    block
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

/// A decision with its reasons, for people. `state` tells how an object stands in the cluster.
pub fn decision_lines(
    namespace: &str,
    decision: &Wanted,
    state: impl Fn(ManifestKey) -> String,
) -> Vec<String> {
    let state_of =
        |kind: Kind, name: &str| state(ManifestKey { kind: kind.name, name, group: kind.group });
    let title = style(printable(namespace)).bold();
    let mut lines = vec![match &decision.out_of_scope {
        Some(reason) => format!("{title}: out of scope: {reason}"),
        None => format!("{title}: in scope"),
    }];
    for account in &decision.accounts {
        let remark = if account.create { "" } else { ", if it exists" };
        let title = heading(&account.name, remark, &account.reason);
        lines.push(format!("  {title}{}", state_of(ServiceAccount::KIND, &account.name)));
        lines.extend(field_lines(&ServiceAccount::wanted(namespace, account), namespace));
        for role in &account.roles {
            let state = state_of(RoleBinding::KIND, &binding::name_for(&account.name, role));
            lines.push(printable(&format!("    bound to {role}")) + &state);
        }
    }
    for binding in &decision.bindings {
        let kind = RoleBinding::KIND.name;
        let title = heading(&binding.name, "", &binding.reason);
        lines.push(format!("  {kind} {title}{}", state_of(RoleBinding::KIND, &binding.name)));
        let object = RoleBinding::new(
            &binding.name,
            Binding::named(binding, namespace, jiff::Timestamp::now()),
            Vec::new(),
        );
        lines.extend(field_lines(&object, namespace));
    }
    for binding in &decision.expired {
        if let Some(time) = binding.expires_at {
            let title = heading(&binding.name, "", &binding.reason);
            lines.push(format!("  {} {title}: expired at {time}", RoleBinding::KIND.name));
        }
    }
    for (kind, copies) in
        [(SecretCopy::KIND, &decision.secrets), (CONFIG_MAP, &decision.config_maps)]
    {
        for copy in copies {
            let remark = printable(&format!(", a copy of {}", copy.source));
            let title = heading(&copy.name, &remark, &copy.reason);
            lines.push(format!("  {} {title}{}", kind.name, state_of(kind, &copy.name)));
            lines.extend(copy_lines(copy));
        }
    }
    for object in &decision.objects {
        let title = heading(&object.name, "", &object.reason);
        lines.push(format!("  {} {title}{}", object.kind, state(object.key())));
        lines.extend(object_lines(object));
    }
    for problem in &decision.problems {
        lines.push(format!("  {} {problem}", style("problem:").yellow()));
    }
    lines
}

fn heading(name: &str, remark: &str, reason: &str) -> String {
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    format!("{}{remark}{}", style(printable(name)).cyan(), style(reason).dim())
}

fn field_lines<K: Managed>(object: &K, namespace: &str) -> Vec<String> {
    without_signs(&K::describe(None, object, namespace).edits)
}

fn copy_lines(copy: &WantedCopy) -> Vec<String> {
    let mut diff = Diff::default();
    diff.metadata(None, &copy.metadata);
    let mut lines = without_signs(&diff.edits);
    if let Some(keys) = &copy.keys {
        lines.push(format!("    keys: {}", keys.join(", ")));
    }
    if copy.copy_metadata {
        lines.push("    copyMetadata: true".to_owned());
    }
    if copy.if_not_present {
        lines.push("    ifNotPresent: true".to_owned());
    }
    lines
}

fn object_lines(object: &WantedManifest) -> Vec<String> {
    let mut diff = Diff::default();
    diff.metadata(None, &object.metadata);
    diff.edits.extend(body_edits(None, &object.body));
    let mut lines = without_signs(&diff.edits);
    if object.if_not_present {
        lines.push("    ifNotPresent: true".to_owned());
    }
    lines
}

/// The diff of a creation, without the plus signs.
fn without_signs(edits: &[Edit]) -> Vec<String> {
    edits.iter().map(|edit| format!("    {}", edit.to_string().trim_start_matches("+ "))).collect()
}

/// The lines of a table, with its columns aligned.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.push_str(&pad_str(cell, width + 2, Alignment::Left, None));
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}
