//! The ID of a hold. It is made from the held removals themselves, so that `plan` arrives at the
//! same one as the controller, and it releases nothing that its reader did not see.

use crate::kinds::{Action, Change};
use crate::model::{counted, short_hash};
use std::collections::VecDeque;

const IDS_REMEMBERED: usize = 4096;

/// Stands for one removal from one object, the same in every process.
pub fn fingerprint(namespace: &str, change: &Change) -> u64 {
    let removal = change.in_steps.as_ref().map_or(change, |steps| &steps[1]);
    let uid = match &removal.action {
        Action::Update(meta, _) | Action::Delete(meta) => &meta.uid,
        Action::Create(_) => "",
    };
    let hash = short_hash(format!("{namespace} {uid} {removal}").as_bytes(), 16);
    u64::from_str_radix(&hash, 16).unwrap_or_default()
}

/// The removals that are held and due.
#[derive(Default)]
pub struct Members {
    pub count: usize,
    sum: u64,
    /// How many have joined so far.
    joined: u64,
    /// Earlier IDs, each with `joined` at the time. They stay good for the part that they covered,
    /// because a busy cluster's hold changes faster than a pull request is merged.
    history: VecDeque<(u64, u64)>,
}

impl Members {
    /// Returns the member's number.
    pub fn join(&mut self, fingerprint: u64) -> u64 {
        (self.count, self.joined) = (self.count + 1, self.joined + 1);
        self.sum = self.sum.wrapping_add(fingerprint);
        self.joined
    }

    pub fn leave(&mut self, fingerprint: u64) {
        (self.count, self.sum) = (self.count - 1, self.sum.wrapping_sub(fingerprint));
    }

    /// Makes the present ID one that can be released later.
    pub fn remember(&mut self) {
        if self.count == 0 {
            self.history.clear();
        } else if self.history.front() != Some(&(self.sum, self.joined)) {
            self.history.truncate(IDS_REMEMBERED);
            self.history.push_front((self.sum, self.joined));
        }
    }

    pub fn id(&self) -> Option<String> {
        (self.count > 0).then(|| spell(self.sum))
    }

    /// The number of the last member that an ID covers.
    pub fn covered_by(&self, id: &str) -> Option<u64> {
        self.history.iter().find(|(sum, _)| spell(*sum) == id).map(|(_, joined)| *joined)
    }
}

/// It starts with a letter, so that YAML never reads it as a number.
fn spell(sum: u64) -> String {
    format!("h{:012x}", sum >> 16)
}

/// A hold, for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub id: String,
    pub objects: usize,
    pub max_removals: u64,
}

impl Hold {
    /// The least `maxRemovals` that releases it. Only raising that releases anything.
    pub fn raised_limit(&self) -> u64 {
        (self.objects as u64).max(self.max_removals.saturating_add(1))
    }

    /// What is held and how to release it. `policy` is a resource's name, or else the flags for `plan`.
    pub fn message(&self, policy: Result<&str, &str>) -> String {
        let (Self { id, max_removals, .. }, objects) = (self, counted(self.objects, "object"));
        let how = match policy {
            Ok(name) => {
                format!("review and release them with `sakeeper policy release {name}`, or")
            }
            Err(flags) => format!("review them with `sakeeper plan{flags}`, then"),
        };
        format!(
            "maxRemovals ({max_removals}) holds removals from {objects}; {how} set \
             `releaseHold: {id}` in the spec"
        )
    }
}
