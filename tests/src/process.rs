//! A child process with a log file.

use crate::wait_for;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    /// Whether a failing test prints the end of the log.
    pub talkative: bool,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        // Its own group, so that Ctrl-C reaches only us and we stop it in order.
        command.process_group(0);
        die_with_this_thread(command);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { child: Mutex::new(child), log: log.to_owned(), talkative: true }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exited(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert!(self.exited().is_none(), "the process has ended:\n{}", self.tail());
    }

    pub fn signal(&self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    /// Sends the signal, waits for the end, and returns the exit code.
    pub fn stop(&self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        wait_for("the process ends", || self.exited()).code()
    }

    /// Waits for a line that has all the parts, and returns it.
    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) -> String {
        wait_for(&format!("the log has {parts:?}"), || {
            let found = self.lines_with(parts).into_iter().next();
            found.or_else(|| {
                self.assert_running();
                None
            })
        })
    }

    pub fn lines_with(&self, parts: &[&str]) -> Vec<String> {
        let log = self.log();
        log.lines()
            .filter(|line| parts.iter().all(|part| line.contains(part)))
            .map(Into::into)
            .collect()
    }

    fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> =
            log.lines().filter(|line| !line.contains("DEBUG reconciled")).collect();
        lines[lines.len().saturating_sub(25)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() && self.talkative {
            eprintln!("--- the end of {}\n{}", self.log.display(), self.tail());
        }
        let child = self.child.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// Covers the case where we are killed and no destructor runs.
fn die_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command
            .pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
}
