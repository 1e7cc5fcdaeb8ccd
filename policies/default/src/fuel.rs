//! An estimate of the fuel that is used, so that a costly entry is given up before the sandbox
//! ends the whole call. The prices are above the real costs, which a test measures.

use crate::expression::{Failure, Outcome};
use std::cell::Cell;

const PER_ELEMENT: u64 = 250;
const PER_BYTE_READ: u64 = 40;
/// With the price of an element, this also bounds memory: a byte for every 8 units at the most.
const PER_BYTE_COPIED: u64 = 16;
pub const PER_BYTE_OF_MEMORY: u64 = 8;

/// What is left.
pub struct Fuel(Cell<u64>);

impl Fuel {
    pub fn new(amount: u64) -> Self {
        Self(Cell::new(amount))
    }

    pub fn for_elements(&self, count: usize) -> Outcome<()> {
        self.pay(count, PER_ELEMENT)
    }

    pub fn for_bytes(&self, count: usize) -> Outcome<()> {
        self.pay(count, PER_BYTE_READ)
    }

    pub fn for_copy(&self, bytes: usize) -> Outcome<()> {
        self.pay(bytes, PER_BYTE_COPIED).and_then(|()| self.for_elements(3))
    }

    /// An expression may go on after a failure, whose message took work.
    pub fn for_failure(&self, failure: &Failure) {
        let bytes = if failure.at.is_none() { 50 + 3 * failure.why.len() as u64 } else { 10 };
        self.0.set(self.0.get().saturating_sub(bytes * PER_BYTE_READ));
    }

    /// Lets one of an entry's accounts or items use half, so that it cannot starve the rest.
    pub fn with_half<T>(&self, work: impl FnOnce() -> T) -> T {
        let spared = self.0.get() / 2;
        self.0.set(self.0.get() - spared);
        let result = work();
        self.0.set(self.0.get() + spared);
        result
    }

    fn pay(&self, count: usize, price: u64) -> Outcome<()> {
        let left = self.0.get().checked_sub((count as u64).saturating_mul(price));
        let why = "it used up its share of fuel; give it less to work on, or raise --max-fuel";
        left.map(|left| self.0.set(left)).ok_or_else(|| why.into())
    }
}

/// Divides fuel among entries. Each has a share of its own, and may take half of a common pool.
pub struct Shares {
    each: u64,
    pool: u64,
}

impl Shares {
    pub fn new(total: u64, entries: usize) -> Self {
        Self { each: total / 4 / entries.max(1) as u64, pool: total / 4 * 3 }
    }

    pub fn spend<T>(&mut self, work: impl FnOnce(&Fuel) -> T) -> T {
        let given = self.each + self.pool / 2;
        let fuel = Fuel::new(given);
        let result = work(&fuel);
        self.pool -= (given - fuel.0.get()).saturating_sub(self.each);
        result
    }
}
