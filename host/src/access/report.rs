//! The rows as text. A name can be any text, and none may break the form or act on what reads it.

use super::rows::Row;
use crate::output::columns;
use sakeeper_engine::model::text::escaped;

/// The keys of the JSON.
const KEYS: [&str; 9] =
    ["namespace", "subject", "role", "binding", "policy", "reason", "since", "expiresAt", "note"];
const TITLES: [&str; 9] =
    ["NAMESPACE", "SUBJECT", "ROLE", "BINDING", "POLICY", "REASON", "SINCE", "EXPIRES", "NOTE"];

/// Each is one line, with no control character.
fn cells(row: &Row) -> [String; 9] {
    let cells = [
        row.namespace.clone(),
        row.subject.to_string(),
        row.role.to_string(),
        row.binding.clone(),
        row.policy.clone(),
        row.reason.clone().unwrap_or_default(),
        row.since.map(|time| time.to_string()).unwrap_or_default(),
        row.expires_at.map(|time| time.to_string()).unwrap_or_default(),
        row.note.map(|note| note.to_string()).unwrap_or_default(),
    ];
    cells.map(|cell| escaped(&cell))
}

pub fn table(rows: &[Row]) -> Vec<String> {
    if rows.is_empty() {
        return vec!["No subject found in sakeeper's RoleBindings.".to_owned()];
    }
    let mut all = vec![TITLES.map(String::from)];
    for row in rows {
        all.push(cells(row).map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }));
    }
    columns(&all)
}

pub fn csv(rows: &[Row]) -> anyhow::Result<Vec<String>> {
    // Quotes keep a cell whole also for a spreadsheet that splits at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    for row in rows {
        writer.write_record(cells(row).map(without_formula))?;
    }
    let text = String::from_utf8(writer.into_inner()?)?;
    let mut lines = vec![KEYS.join(",")];
    lines.extend(text.lines().map(str::to_owned));
    Ok(lines)
}

/// A spreadsheet runs a cell that starts with one of these signs, even in quotes.
fn without_formula(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

pub fn markdown(rows: &[Row]) -> Vec<String> {
    let line = |cells: [String; 9]| format!("| {} |", cells.join(" | "));
    let mut lines = vec![line(KEYS.map(String::from)), "|---".repeat(KEYS.len()) + "|"];
    for row in rows {
        lines.push(line(cells(row).map(|cell| without_markup(&cell))));
    }
    lines
}

fn without_markup(cell: &str) -> String {
    let mut text = String::new();
    for character in cell.chars() {
        if r"\|`*_~[]<>&$".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    text
}
