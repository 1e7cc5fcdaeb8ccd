//! The only kinds of object that sakeeper knows by name: those that can be made again as they were.
//!
//! Deleting any other may lose something for good, as with a PersistentVolumeClaim. So it takes
//! `prune`, has a speed limit, and is never done to get past an immutable field.

use crate::objects::Kind;

const fn v1(name: &'static str, plural: &'static str, group: &'static str) -> Kind {
    Kind { name, group, version: "v1", plural, is_confidential: false }
}

pub const CONFIG_MAP: Kind = v1("ConfigMap", "configmaps", "");
pub(crate) const ROLE: Kind = v1("Role", "roles", "rbac.authorization.k8s.io");

/// In the order in which they are written. A new quota refuses whatever it counts until Kubernetes
/// has added up its usage, so it is last.
pub static REPLACEABLE: [Kind; 5] = [
    v1("NetworkPolicy", "networkpolicies", "networking.k8s.io"),
    CONFIG_MAP,
    v1("LimitRange", "limitranges", ""),
    ROLE,
    v1("ResourceQuota", "resourcequotas", ""),
];

impl Kind {
    pub fn can_be_made_again(&self) -> bool {
        self.write_order() < REPLACEABLE.len()
    }

    /// Whether it restricts a namespace, so that its absence is the danger.
    pub(super) fn is_a_guardrail(&self) -> bool {
        self.can_be_made_again() && !self.is(&ROLE) && !self.is(&CONFIG_MAP)
    }

    pub(super) fn write_order(&self) -> usize {
        REPLACEABLE.iter().position(|kind| kind.is(self)).unwrap_or(REPLACEABLE.len())
    }
}
