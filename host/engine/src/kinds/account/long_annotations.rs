//! Leaves other people's long annotations out of a cached account.
//!
//! Tools keep whole documents in annotations, and policies seldom read or set those. The account
//! remembers their keys, so that the controller can read it again for a policy that does.

use super::ServiceAccount;
use crate::model::ownership::Provenance;

/// In bytes, of one value.
const LONGEST_CACHED: usize = 1024;

impl ServiceAccount {
    pub fn leave_out_long_annotations(&mut self) {
        // What a record that is not ours claims is compared with the values that are there.
        if self.provenance != Provenance::Ours {
            return;
        }
        let record = self.fields.ownership.as_deref();
        for (key, value) in self.fields.annotations.pairs() {
            let is_ours = record.is_some_and(|record| record.annotations.contains_key(key));
            if value.len() > LONGEST_CACHED && !is_ours {
                self.uncached_annotations += key.len() + value.len();
                self.left_out.push(key.clone());
            }
        }
        for key in &self.left_out {
            self.fields.annotations.set(key, None);
        }
    }
}
