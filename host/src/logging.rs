//! Logs and progress, which share standard error.

use crate::output::without_workflow_command;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use sakeeper_engine::model::text::escaped;
use std::io::{self, Write};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogOptions {
    /// How to write log lines
    #[arg(long, global = true, value_enum, default_value = "text")]
    log_format: Format,
    /// error, warn, info or debug; debug includes the policy's own log
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    /// For the error that ends a command.
    pub fn show_error(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Json => tracing::error!("{error:#}"),
            Format::Text => {
                let word = console::style("error:").for_stderr().red();
                let mut lines = Vec::new();
                for line in format!("{error:#}").split('\n') {
                    lines.push(without_workflow_command(&escaped(line)).into_owned());
                }
                let _ = writeln!(io::stderr(), "{word} {}", lines.join("\n"));
            }
        }
    }

    pub fn install(&self) {
        // Libraries stay silent: their errors reach us as values, and their traces could hold secrets.
        // A target is a prefix, so this one covers `sakeeper_controller` and our other crates too.
        let ours = Targets::new().with_target("sakeeper", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
        let lines = lines.log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(console::colors_enabled_stderr()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    }
}

/// The progress bar that is on the screen.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Takes the progress bar off the screen while it writes a line.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match &*SHOWN.lock() {
            Some(bar) => bar.suspend(|| io::stderr().write_all(line))?,
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A progress bar below the log, drawn only on a terminal and gone once dropped.
pub struct Progress {
    bar: ProgressBar,
}

impl Progress {
    pub fn start(message: &'static str) -> Self {
        let bar = ProgressBar::new_spinner().with_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(100));
            *SHOWN.lock() = Some(bar.clone());
        }
        Self { bar }
    }

    pub fn namespaces(&self, done: usize, total: usize) {
        if self.bar.length().is_none()
            && let Ok(style) = ProgressStyle::with_template("{bar:30} {pos}/{len} namespaces")
        {
            self.bar.set_style(style);
        }
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        *SHOWN.lock() = None;
        self.bar.finish_and_clear();
    }
}
