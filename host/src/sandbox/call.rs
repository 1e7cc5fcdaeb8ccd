//! One call into a fresh instance, with every limit on.

use super::bindings::sakeeper::policy::log;
use super::limits::{CORE_INSTANCES, MEMORIES, TABLES};
use super::runtime::describe;
use super::{Limits, Module, Phase, PolicyError, Size, wit};
use crate::model::text::printable;
use std::fmt;
use std::sync::Arc;
use wasmtime::{ResourceLimiter, Store, Trap};

/// What a call consumed.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fuel: u64,
    /// Bytes of linear memory.
    pub memory: usize,
    pub log: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    pub level: &'static str,
    pub message: String,
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.level, self.message)
    }
}

/// The host's side of one instance.
pub(super) struct Guest {
    limits: Arc<Limits>,
    phase: Phase,
    usage: Usage,
    table_elements: usize,
}

impl Module {
    pub(super) fn call<T>(
        &self,
        phase: Phase,
        fuel: u64,
        function: impl FnOnce(&wit::Guest, &mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> (Result<T, PolicyError>, Usage) {
        let limits = &self.runtime.limits;
        let output = match phase {
            // Prepared settings may be somewhat larger than their JSON.
            Phase::Configure => {
                Size(limits.max_settings_size.0.saturating_mul(4)).max(limits.max_decision_size)
            }
            _ => limits.max_decision_size,
        };
        let guest = Guest {
            limits: limits.clone(),
            phase: Phase::Instantiate,
            usage: Usage::default(),
            table_elements: 0,
        };
        let mut store = Store::new(&self.runtime.engine, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(output.0);
        let result = store.set_fuel(fuel).and_then(|()| {
            let instance = self.linked.instantiate(&mut store)?;
            store.data_mut().phase = phase;
            function(instance.sakeeper_policy_decide(), &mut store)
        });
        let fuel_left = store.get_fuel().unwrap_or(0);
        let mut guest = store.into_data();
        guest.usage.fuel = fuel.saturating_sub(fuel_left);
        (result.map_err(|error| guest.blame(&error, output)), guest.usage)
    }
}

impl Guest {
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

impl log::Host for Guest {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        if self.usage.log.len() >= self.limits.max_log_lines {
            return Err(PolicyError::LogFlood(self.phase, self.limits.max_log_lines).into());
        }
        let level = match level {
            log::Level::Debug => "debug",
            log::Level::Info => "info",
            log::Level::Warn => "warn",
            log::Level::Error => "error",
        };
        self.usage.log.push(LogLine { level, message: printable(&message) });
        Ok(())
    }
}

// Growth is summed over all memories and tables, and past a limit it ends the call, because a
// guest that is merely told "no" tends to crash with a less useful message.
impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let total = self.usage.memory.saturating_add(to.saturating_sub(from));
        if total > self.limits.max_memory.0 {
            return Err(PolicyError::OutOfMemory(self.phase, self.limits.max_memory).into());
        }
        self.usage.memory = total;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(to.saturating_sub(from));
        if self.table_elements > self.limits.max_table_elements as usize {
            return Err(
                PolicyError::TableTooLarge(self.phase, self.limits.max_table_elements).into()
            );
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
