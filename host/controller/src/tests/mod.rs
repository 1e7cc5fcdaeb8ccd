//! Tests of the two controllers and the queue together. They need no cluster: objects are JSON in
//! memory, and time is paused. How an API server behaves is tested in `tests/`.

mod composition;
mod policies;
mod process;
mod reconcile;
mod rollout;
mod server;
mod simulation;
