//! A real etcd and kube-apiserver on loopback, and the means to run sakeeper against them.
//!
//! Everything here panics with an explanation rather than returning errors, and every process
//! ends when its owner is dropped.

pub mod api;
pub mod chart;
pub mod guests;
pub mod plane;
pub mod policy_resource;
pub mod process;
pub mod proxy;
pub mod registry;
pub mod sakeeper;
mod settle;
pub mod tools;

pub use self::sakeeper::{Controller, Outcome, Workspace};
pub use api::Api;
pub use plane::Plane;

use std::time::{Duration, Instant};

/// Far more than anything takes, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(150);

/// Polls until the probe finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let patience = std::env::var("SAKEEPER_TEST_PATIENCE").ok().and_then(|text| text.parse().ok());
    let deadline = Instant::now() + patience.map_or(PATIENCE, Duration::from_secs);
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// YAML as JSON, for bodies and expectations that read better that way.
pub fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap()
}
