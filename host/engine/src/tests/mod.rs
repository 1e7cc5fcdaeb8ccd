//! Seeded property tests of the planner, on objects that are JSON in memory.

mod boundary;
mod composition;
mod fixtures;
mod fuzz;
mod large_objects;
mod objects;
mod properties;
mod quoted_values;
mod random;
