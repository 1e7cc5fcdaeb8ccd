//! Rewrites expectations in a test file, and leaves the rest of its text as it is.

use sakeeper_engine::document::cases::Expectation;
use sakeeper_engine::document::yaml;
use serde_json::{Value, json};
use std::ops::Range;

/// `recordings` are by the case's place in the file, in order.
pub fn rewrite(bytes: &[u8], recordings: &[(usize, Expectation)]) -> Result<String, String> {
    let text = yaml::decode(bytes)?;
    let mut wanted = yaml::documents(bytes)?;
    let cases = wanted.iter_mut().filter_map(|document| document.get_mut("cases")?.as_array_mut());
    for (index, case) in cases.flatten().enumerate() {
        if let Some((_, expectation)) = recordings.iter().find(|(at, _)| *at == index) {
            case["expect"] = json!(expectation);
        }
    }
    // Editing by lines is a guess about the layout, so the result has to prove itself.
    let reads_right = |text: &String| yaml::documents(text.as_bytes()).as_ref() == Ok(&wanted);
    if let Some(spliced) = splice(&text, recordings).filter(reads_right) {
        return Ok(spliced);
    }
    if let Some(reprinted) = reprint(&text, &wanted).filter(reads_right) {
        return Ok(reprinted);
    }
    Err("--update would lose its comments or anchors; write each case as an indented block"
        .to_owned())
}

fn splice(text: &str, recordings: &[(usize, Expectation)]) -> Option<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let starts = case_starts(&lines);
    for (index, expectation) in recordings.iter().rev() {
        let start = *starts.get(*index)?;
        let case = block(&lines, start);
        let first = &lines[start];
        let depth = match first.trim_start_matches([' ', '-']) {
            rest if is_content(rest) => first.len() - rest.len(),
            _ => lines[start + 1..case.end]
                .iter()
                .find(|line| is_content(line))
                .map(|line| indent(line))?,
        };
        let is_expect =
            |at: &usize| indent(&lines[*at]) == depth && lines[*at][depth..].starts_with("expect:");
        let old = case.clone().find(is_expect).map_or(case.end..case.end, |at| block(&lines, at));
        let new = serde_saphyr::to_string(expectation).ok()?;
        let new = new.lines().map(|line| format!("{:depth$}  {line}", ""));
        lines.splice(old, std::iter::once(format!("{:depth$}expect:", "")).chain(new));
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(lines.join(line_end) + line_end)
}

/// For a file with nothing to lose.
fn reprint(text: &str, documents: &[Value]) -> Option<String> {
    match documents {
        _ if text.contains(['#', '&']) => None,
        [only] if text.trim_start().starts_with('{') => {
            Some(serde_json::to_string_pretty(only).ok()? + "\n")
        }
        _ => serde_saphyr::to_string_multiple(documents).ok(),
    }
}

/// The lines that start an item of a top-level list.
fn case_starts(lines: &[String]) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut at = 0;
    while at < lines.len() {
        let line = lines[at].trim();
        if line == "-" || line.starts_with("- ") {
            starts.push(at);
            at = block(lines, at).end;
        } else {
            at += 1;
        }
    }
    starts
}

/// A line and what is indented under it, without the comments and blank lines that follow.
fn block(lines: &[String], start: usize) -> Range<usize> {
    let content = (start + 1..lines.len()).filter(|&at| is_content(&lines[at]));
    let last = content.take_while(|&at| indent(&lines[at]) > indent(&lines[start])).last();
    start..last.unwrap_or(start) + 1
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}
