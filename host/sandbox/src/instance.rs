//! The host's side of one instance of a guest: its limits, its log, and why it failed.

use crate::error::{Phase, PolicyError, printable_error};
use crate::limits::{CORE_INSTANCES, Limits, MEMORIES, TABLES};
use sakeeper_engine::model::{Size, printable};
use std::sync::Arc;
use wasmtime::{ResourceLimiter, Result, Trap};

/// What a call consumed.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fuel: u64,
    /// Bytes of linear memory.
    pub memory: usize,
    pub log: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{level}: {message}")]
pub struct LogLine {
    pub level: &'static str,
    pub message: String,
}

pub struct Instance {
    limits: Arc<Limits>,
    /// `Instantiate` until it has started, and then `called_for`.
    phase: Phase,
    called_for: Phase,
    pub usage: Usage,
    table_elements: usize,
}

impl Instance {
    pub fn new(limits: Arc<Limits>, called_for: Phase) -> Self {
        Self {
            limits,
            phase: Phase::Instantiate,
            called_for,
            usage: Usage::default(),
            table_elements: 0,
        }
    }

    pub fn started(&mut self) {
        self.phase = self.called_for;
    }

    pub fn log(&mut self, level: &'static str, message: &str) -> Result<()> {
        if self.usage.log.len() >= self.limits.max_log_lines {
            return Err(PolicyError::LogFlood(self.phase, self.limits.max_log_lines).into());
        }
        self.usage.log.push(LogLine { level, message: printable(message) });
        Ok(())
    }

    /// Tells a limit from a crash, and the guest's fault from the host's.
    pub fn classify(&self, error: &wasmtime::Error, max_output: Size) -> PolicyError {
        if let Some(limit) = error.downcast_ref::<PolicyError>() {
            return limit.clone();
        }
        let last_error = self.usage.log.iter().rfind(|line| line.level == "error");
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => PolicyError::OutOfFuel(self.phase, self.limits.max_fuel),
            Some(Trap::StackOverflow) => PolicyError::StackOverflow(self.phase),
            Some(trap) => {
                let cause = last_error.map_or_else(|| explain(*trap), |line| line.message.clone());
                PolicyError::Crashed(self.phase, cause)
            }
            None if is_out_of_resources(error) => PolicyError::Host(printable_error(error)),
            // wasmtime keeps this error's type private. A test pins its text.
            None if error.root_cause().to_string().contains("fuel allocated for hostcalls") => {
                PolicyError::OutputTooLarge(self.phase, max_output)
            }
            None => PolicyError::Crashed(self.phase, printable_error(error)),
        }
    }
}

/// For a trap whose cause the guest did not log.
fn explain(trap: Trap) -> String {
    match trap {
        // Rust keeps its own stack at the bottom of memory, and overflows it out of bounds.
        Trap::MemoryOutOfBounds => format!("{trap}, as after a stack overflow"),
        // Python and JavaScript end so when they reach for WASI, or cannot convert a result.
        Trap::UnreachableCodeReached => format!(
            "{trap}, with no cause logged; look for a result of the wrong type, a use of files, \
             the clock or randomness, or an exception that is not logged at the level `error`"
        ),
        _ => trap.to_string(),
    }
}

fn is_out_of_resources(error: &wasmtime::Error) -> bool {
    error.is::<wasmtime::PoolConcurrencyLimitError>()
        || error.is::<wasmtime::OutOfMemory>()
        || error.is::<rustix::io::Errno>()
        || error.is::<std::io::Error>()
}

// Growth is summed over all memories and tables, and past a limit it ends the call, because a
// guest that is merely told "no" tends to crash with a less useful message.
impl ResourceLimiter for Instance {
    fn memory_growing(&mut self, from: usize, to: usize, _: Option<usize>) -> Result<bool> {
        let total = self.usage.memory.saturating_add(to.saturating_sub(from));
        if total > self.limits.max_memory.0 {
            return Err(PolicyError::OutOfMemory(self.phase, self.limits.max_memory).into());
        }
        self.usage.memory = total;
        Ok(true)
    }

    fn table_growing(&mut self, from: usize, to: usize, _: Option<usize>) -> Result<bool> {
        self.table_elements = self.table_elements.saturating_add(to.saturating_sub(from));
        let limit = self.limits.max_table_elements;
        if self.table_elements > limit as usize {
            return Err(PolicyError::TableTooLarge(self.phase, limit).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn memories(&self) -> usize {
        MEMORIES as usize
    }
}
