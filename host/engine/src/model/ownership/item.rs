//! The things on an object that can each have their own owners.
//!
//! Every item's value is given as text, so that what is wanted, what is claimed and what is there
//! can be compared in the same way for all items. `None` is an item that is absent.

use crate::model::WantedAccount;

/// One thing that a record claims. It displays as the record spells it.
#[derive(Clone, Copy, PartialEq, derive_more::Display)]
pub enum Item<'a> {
    /// The object itself, if we created it.
    #[display("created")]
    Created,
    #[display("labels/{_0}")]
    Label(&'a str),
    #[display("annotations/{_0}")]
    Annotation(&'a str),
    #[display("imagePullSecrets/{_0}")]
    PullSecret(&'a str),
    #[display("automount")]
    Automount,
}

impl Item<'_> {
    /// The value that is wanted for it, if any. For a pull secret this scans the list.
    pub fn wanted(self, account: &WantedAccount) -> Option<&str> {
        match self {
            Self::Created => presence_value(account.create),
            Self::Label(key) => account.labels.get(key).map(String::as_str),
            Self::Annotation(key) => account.annotations.get(key).map(String::as_str),
            Self::PullSecret(name) => {
                presence_value(account.pull_secrets.iter().any(|secret| secret == name))
            }
            Self::Automount => account.automount.map(automount_value),
        }
    }
}

/// The value of an item that can only be there or not, such as a pull secret.
pub(crate) fn presence_value(is_present: bool) -> Option<&'static str> {
    if is_present { Some("") } else { None }
}

pub(crate) fn automount_value(automount: bool) -> &'static str {
    if automount { "true" } else { "false" }
}
