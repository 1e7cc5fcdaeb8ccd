//! One call into a fresh instance, with every limit on.

use super::limits::{CORE_INSTANCES, MEMORIES, TABLES};
use super::runtime::describe;
use super::{Limits, Module, Phase, PolicyError, Size};
use crate::model::printable;
use std::sync::Arc;
use wasmtime::{ResourceLimiter, Result, Store, Trap};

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

/// The host's side of one instance.
pub struct Instance {
    limits: Arc<Limits>,
    phase: Phase,
    called_for: Phase,
    usage: Usage,
    table_elements: usize,
}

impl Module {
    /// `fuel` may lower the limit, and `output` bounds what the call returns.
    pub(super) fn call<T>(
        &self,
        phase: Phase,
        fuel: Option<u64>,
        output: Size,
        function: impl FnOnce(&mut Store<Instance>) -> Result<T>,
    ) -> (Result<T, PolicyError>, Usage) {
        let limits = &self.runtime.limits;
        let fuel = fuel.unwrap_or(u64::MAX).min(limits.max_fuel);
        let guest = Instance {
            called_for: phase,
            limits: limits.clone(),
            phase: Phase::Instantiate,
            usage: Usage::default(),
            table_elements: 0,
        };
        let mut store = Store::new(&self.runtime.engine, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(output.0);
        let result = store.set_fuel(fuel).and_then(|()| function(&mut store));
        let fuel_left = store.get_fuel().unwrap_or(0);
        let mut guest = store.into_data();
        guest.usage.fuel = fuel.saturating_sub(fuel_left);
        (result.map_err(|error| guest.blame(&error, output)), guest.usage)
    }
}

impl Instance {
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

    fn blame(&self, error: &wasmtime::Error, output: Size) -> PolicyError {
        if let Some(limit) = error.downcast_ref::<PolicyError>() {
            return limit.clone();
        }
        let last_words = self.usage.log.iter().rfind(|line| line.level == "error");
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => PolicyError::OutOfFuel(self.phase, self.limits.max_fuel),
            Some(Trap::StackOverflow) => PolicyError::StackOverflow(self.phase),
            Some(trap) => {
                let cause = last_words.map_or_else(|| explain(*trap), |line| line.message.clone());
                PolicyError::Crashed(self.phase, cause)
            }
            None if is_out_of_resources(error) => PolicyError::Host(describe(error)),
            // wasmtime keeps this error's type private. A test pins its text.
            None if error.root_cause().to_string().contains("fuel allocated for hostcalls") => {
                PolicyError::OutputTooLarge(self.phase, output)
            }
            None => PolicyError::Crashed(self.phase, describe(error)),
        }
    }
}

fn explain(trap: Trap) -> String {
    match trap {
        // Rust keeps its own stack at the bottom of memory, and overflows it out of bounds.
        Trap::MemoryOutOfBounds => format!("{trap}, as after a stack overflow"),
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
        let most = self.limits.max_table_elements;
        if self.table_elements > most as usize {
            return Err(PolicyError::TableTooLarge(self.phase, most).into());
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
