//! What `maxRemovals` keeps waiting, for people.

use crate::model::counted;

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{}", self.describe())]
pub struct Hold {
    pub kind: HoldKind,
    /// What `releaseHold` takes.
    pub id: String,
    pub objects: usize,
    pub max_removals: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldKind {
    /// A new version or a deletion. Nothing of it is applied.
    Version,
    /// A version with none before it to go on serving. It makes its additions.
    FirstVersion,
    /// Deletions of accounts beyond the speed limit.
    Deletions,
}

impl Hold {
    /// The least `maxRemovals` that is sure to release it. Only raising that releases anything.
    pub fn raised_limit(&self) -> u64 {
        let objects = self.objects as u64;
        // One namespace may use only half of the speed limit.
        let needed = match self.kind {
            HoldKind::Deletions => self.max_removals.saturating_add(2 * objects),
            HoldKind::Version | HoldKind::FirstVersion => objects,
        };
        needed.max(self.max_removals.saturating_add(1))
    }

    fn describe(&self) -> String {
        let max = self.max_removals;
        let objects = counted(self.objects, "object");
        match self.kind {
            HoldKind::Version => format!(
                "maxRemovals ({max}) holds this change whole, because it would remove or overwrite things on {objects}"
            ),
            HoldKind::FirstVersion => {
                format!(
                    "maxRemovals ({max}) holds removals and overwrites on {objects}, and only additions are made"
                )
            }
            HoldKind::Deletions => format!(
                "maxRemovals ({max}) in ten minutes holds the deletion of {objects}, whose access is gone already"
            ),
        }
    }

    /// What is held and how to release it. `policy` is `Ok` with the name of a policy that is a
    /// resource, or `Err` with the flags that `sakeeper plan` needs for one from a file.
    pub fn message(&self, policy: Result<&str, &str>) -> String {
        let how = match policy {
            Ok(name) => format!("review and release it with `sakeeper policy release {name}`, or"),
            Err(flags) => format!("review it with `sakeeper plan{flags}`, then"),
        };
        format!("{self}; {how} set `releaseHold: {}` in the spec", self.id)
    }
}
