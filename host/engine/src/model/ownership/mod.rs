//! The record that sakeeper keeps on each object of what it did there.
//!
//! The record is JSON in the annotation `sakeeper.dev/managed`. sakeeper takes back only what the
//! record claims, and puts back the value that the record says was there before.
//!
//! Say the account `ci` in `shop` has the label `team=old`, and the policy `platform` wants
//! `team=web`. The record is then:
//!
//! ```json
//! {"v": 3, "object": "shop/ci",
//!  "labels": {"team": {"set": "web", "was": "old"}},
//!  "policies": {"platform": ["labels/team"]}}
//! ```
//!
//! The label is an [`Item`], and `platform` is its owner. When no owner wants it any more, the
//! label goes back to `old`, and the annotation is removed.

mod item;
mod owner_index;
mod provenance;
mod record;

pub use item::Item;
pub(crate) use item::{automount_value, presence_value};
pub(crate) use owner_index::OwnerIndex;
pub use provenance::Provenance;
pub use record::{ANNOTATION, CREATED_LABEL, Claim, FIELD_MANAGER, HeldDeletion, Ownership};
