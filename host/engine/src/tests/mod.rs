//! Seeded property tests of the planner, on objects that are JSON in memory.

mod composition;
mod fixtures;
mod properties;
mod random;
