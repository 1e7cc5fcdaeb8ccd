use crate::output::coloured;
use console::style;
use quick_xml::escape::escape;
use sakeeper_engine::model::printable;
use sakeeper_engine::model::text::escaped;
use sakeeper_sandbox::LogLine;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct CaseResult {
    file: String,
    name: String,
    pub status: Status,
    details: Vec<String>,
    /// What the policy printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Updated,
}

impl CaseResult {
    pub fn new(file: &Path, name: &str, details: Vec<String>, log: &[LogLine]) -> Self {
        let status = if details.is_empty() { Status::Passed } else { Status::Failed };
        let file = match file.strip_prefix(".") {
            Ok(rest) if rest != Path::new("") => rest,
            _ => file,
        };
        let details = details.iter().flat_map(|detail| detail.split('\n')).map(escaped).collect();
        let log = log.iter().map(|line| escaped(&line.to_string())).collect();
        Self {
            file: printable(&file.to_string_lossy()),
            name: printable(name),
            status,
            details,
            log,
        }
    }

    pub fn unusable(file: &Path, error: &anyhow::Error) -> Self {
        Self::new(file, "cannot be run", vec![printable(&format!("{error:#}"))], &[])
    }

    fn log_lines(&self) -> Vec<String> {
        self.log.iter().map(|line| format!("log {line}")).collect()
    }
}

fn count(results: &[CaseResult], status: Status) -> usize {
    results.iter().filter(|result| result.status == status).count()
}

pub fn lines(results: &[CaseResult]) -> Vec<String> {
    let mut lines = Vec::new();
    for result in results {
        let CaseResult { file, name, status, details, .. } = result;
        let word = match status {
            Status::Passed => style("ok     ").green(),
            Status::Failed => style("FAILED ").red(),
            Status::Updated => style("updated").yellow(),
        };
        lines.push(format!("{word} {file}: {name}"));
        if *status == Status::Failed {
            let paint =
                |line: &String| if line.starts_with(' ') { line.clone() } else { coloured(line) };
            lines.extend(details.iter().map(|line| format!("        {}", paint(line))));
        }
        lines.extend(result.log_lines().iter().map(|line| format!("        {line}")));
    }
    let passed = count(results, Status::Passed);
    let failed = count(results, Status::Failed);
    let updated = count(results, Status::Updated);
    let updated = if updated > 0 { format!(", {updated} updated") } else { String::new() };
    lines.push(format!("{passed} passed, {failed} failed{updated}"));
    lines
}

pub fn junit(results: &[CaseResult]) -> String {
    let totals = |results: &[CaseResult]| {
        format!(r#"tests="{}" failures="{}""#, results.len(), count(results, Status::Failed))
    };
    let mut xml =
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", totals(results));
    for suite in results.chunk_by(|a, b| a.file == b.file) {
        let file = escape(&suite[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for case in suite {
            xml += &format!("    <testcase classname=\"{file}\" name=\"{}\">", escape(&case.name));
            if case.status == Status::Failed {
                let lines = [case.details.clone(), case.log_lines()].concat();
                xml += &format!("<failure>{}</failure>", escape(lines.join("\n")));
            } else if !case.log.is_empty() {
                xml += &format!("<system-out>{}</system-out>", escape(case.log.join("\n")));
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}
