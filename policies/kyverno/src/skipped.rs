//! What a rule does not generate, because Kyverno had not: one rule's part of `skipExisting`.

use serde::{Deserialize, Serialize};

/// One entry a line. There may be thousands, and one text costs far less to restore than a list.
#[derive(Default, Serialize, Deserialize)]
pub struct Skipped(String);

impl Skipped {
    pub fn new(entries: &[String]) -> Self {
        Self(format!("\n{}\n", entries.join("\n")))
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.0.contains(&format!("\n{namespace}\n"))
    }

    pub fn has_object(&self, namespace: &str, kind: &str, name: &str) -> bool {
        self.0.contains(&format!("\n{namespace}/{kind}/{name}\n"))
    }
}
