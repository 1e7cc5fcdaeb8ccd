//! Writes to the controller's log (at `--log-level debug`), and to the report of a failed test.
//!
//! A call that writes more lines than `--max-log-lines` fails.

/// How much a line matters.
#[derive(Clone, Copy, Debug)]
enum Level {
    Debug,
    Info,
    Warn,
}

/// Logs detail for whoever is debugging the policy.
pub fn debug(message: impl AsRef<str>) {
    write(Level::Debug, message.as_ref());
}

/// Logs something of note.
pub fn info(message: impl AsRef<str>) {
    write(Level::Info, message.as_ref());
}

/// Logs something suspicious. What a tenant should see belongs in the decision's problems.
pub fn warn(message: impl AsRef<str>) {
    write(Level::Warn, message.as_ref());
}

#[cfg(target_arch = "wasm32")]
fn write(level: Level, message: &str) {
    use crate::component::bindings::sakeeper::policy::log as host_log;

    let level = match level {
        Level::Debug => host_log::Level::Debug,
        Level::Info => host_log::Level::Info,
        Level::Warn => host_log::Level::Warn,
    };
    host_log::write(level, message);
}

#[cfg(not(target_arch = "wasm32"))]
fn write(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}
