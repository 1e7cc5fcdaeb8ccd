//! What happens to every request on its way to the API server, as tower layers.

mod from_fn;
mod stack;
mod utf8;

pub use from_fn::{Next, Request, Response, collect, from_fn};
pub use stack::stack;
