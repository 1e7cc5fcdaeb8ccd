//! `sakeeper explain`: why one namespace has, or does not have, something.

mod command;
mod explanation;
mod failed_writes;

pub use command::{Options, run};
