//! An estimate of the fuel that is used, so that a costly entry is given up before the sandbox
//! ends the whole call. The prices are above the real costs, which a test measures.
//!
//! For example, `contains` on an annotation of 1,000 bytes is charged for those bytes before it
//! runs. If the entry has too little fuel left, the entry fails and the others go on.

use crate::error::{EvalError, EvalResult};
use std::cell::Cell;

const PER_ELEMENT: u64 = 250;
const PER_BYTE_READ: u64 = 40;
const PER_BYTE_COPIED: u64 = 16;
/// The prices also bound memory: at most one byte is allocated for this much fuel.
pub const PER_BYTE_OF_MEMORY: u64 = 8;

const OUT_OF_FUEL: &str =
    "it used up its share of fuel; give it less to work on, or raise --max-fuel";

/// The fuel that one entry, or one rule's `when`, may still use.
pub struct Fuel {
    remaining: Cell<u64>,
    has_run_out: Cell<bool>,
}

impl Fuel {
    pub fn new(amount: u64) -> Self {
        Self { remaining: Cell::new(amount), has_run_out: Cell::new(false) }
    }

    /// Whether a charge was ever refused.
    pub(crate) fn has_run_out(&self) -> bool {
        self.has_run_out.get()
    }

    pub fn charge_elements(&self, count: usize) -> EvalResult<()> {
        self.charge(count, PER_ELEMENT)
    }

    pub fn charge_bytes(&self, count: usize) -> EvalResult<()> {
        self.charge(count, PER_BYTE_READ)
    }

    pub fn charge_copy(&self, bytes: usize) -> EvalResult<()> {
        self.charge(bytes, PER_BYTE_COPIED)?;
        self.charge_elements(3)
    }

    /// An expression may go on after an error, so the work of writing the message is charged too.
    /// An error that has a position was charged already, and is only being passed up.
    pub(crate) fn charge_error(&self, error: &EvalError) {
        let is_new = error.position.is_none();
        let bytes = if is_new { 50 + 3 * error.message.len() as u64 } else { 10 };
        self.remaining.set(self.remaining.get().saturating_sub(bytes * PER_BYTE_READ));
    }

    /// Lets one of an entry's accounts or items use half, so that it cannot starve the rest.
    pub fn with_half<T>(&self, run: impl FnOnce() -> T) -> T {
        let reserved = self.remaining.get() / 2;
        self.remaining.set(self.remaining.get() - reserved);
        let result = run();
        self.remaining.set(self.remaining.get() + reserved);
        result
    }

    /// Takes nothing if there is not enough.
    fn charge(&self, count: usize, price: u64) -> EvalResult<()> {
        let cost = (count as u64).saturating_mul(price);
        let Some(remaining) = self.remaining.get().checked_sub(cost) else {
            self.has_run_out.set(true);
            return Err(OUT_OF_FUEL.into());
        };
        self.remaining.set(remaining);
        Ok(())
    }
}

/// Divides fuel among entries. A quarter is split evenly, and the rest is a common pool, of which
/// each entry may take half of what is left.
pub struct FuelBudget {
    per_entry: u64,
    pool: u64,
}

impl FuelBudget {
    pub fn new(total: u64, entries: usize) -> Self {
        let quarter = total / 4;
        Self { per_entry: quarter / entries.max(1) as u64, pool: quarter * 3 }
    }

    /// For any number of entries, each of which has `per_entry` however much the others use.
    pub(crate) fn with_minimum(per_entry: u64, pool: u64) -> Self {
        Self { per_entry, pool }
    }

    /// Calls `run` with the fuel for one entry.
    pub fn spend<T>(&mut self, run: impl FnOnce(&Fuel) -> T) -> T {
        let granted = self.per_entry + self.pool / 2;
        let fuel = Fuel::new(granted);
        let result = run(&fuel);
        let used = granted - fuel.remaining.get();
        self.pool -= used.saturating_sub(self.per_entry);
        result
    }
}
