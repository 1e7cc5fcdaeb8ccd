//! Whether a record is one that we wrote. Anyone who may edit an object can write its annotations.

use super::Ownership;

/// How far an object's annotation can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Provenance {
    /// We wrote it, or there is none.
    #[default]
    Ours,
    /// It names this object, but nothing shows that we wrote it. It is good for revoking only.
    Restored {
        /// The server will soon forget who did write it, so it has to be stored as distrusted.
        fading: bool,
    },
    /// It is about another object.
    Copied(Box<Ownership>),
    /// It is damaged, or of an unknown version.
    Unreadable,
}
