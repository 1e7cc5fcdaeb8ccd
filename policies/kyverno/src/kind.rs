//! The kinds that a rule can match, and how Kyverno spells them.

use sakeeper_guest::v2::Glob;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Namespace,
    ServiceAccount,
}

impl Kind {
    /// The one kind that a spelling stands for. The kind itself may have no wildcard.
    pub fn parse(spelling: &str) -> Result<Self, String> {
        let kind_part = spelling.rsplit('/').next().unwrap_or(spelling);
        if !kind_part.contains(Glob::WILDCARDS) {
            for kind in [Self::Namespace, Self::ServiceAccount] {
                if kind.is_matched_by(spelling) {
                    return Ok(kind);
                }
            }
        }
        Err(format!("kind {spelling} is not supported"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::ServiceAccount => "ServiceAccount",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Namespace => "namespaces",
            Self::ServiceAccount => "serviceaccounts",
        }
    }

    /// Whether `KIND`, `VERSION/KIND` or `GROUP/VERSION/KIND` covers this kind.
    pub fn is_matched_by(self, spelling: &str) -> bool {
        let kind = match self {
            Self::Namespace => "namespace",
            Self::ServiceAccount => "serviceaccount",
        };
        // From the right: the kind, the version, and the core group, which has no name.
        let mut actual_parts = [kind, "v1", ""].into_iter();
        for part in spelling.rsplit('/') {
            let Some(actual) = actual_parts.next() else { return false };
            if !Glob::new(part.to_lowercase()).matches(actual) {
                return false;
            }
        }
        true
    }
}
