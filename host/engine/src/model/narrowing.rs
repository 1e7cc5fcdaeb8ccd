//! The part of the controller's grants that a policy with a boundary can use. Only that goes in its
//! status, because the rest names other teams' groups, Secrets and namespaces.

use super::names::{is_pattern, matches};
use super::{Boundary, Grants, Namespace, Spelt, Subject};
use std::sync::Arc;

impl Grants {
    /// `live` looks a namespace up by its name.
    pub fn narrow_to(
        &mut self,
        boundary: &Boundary,
        live: impl Fn(&str) -> Option<Arc<Namespace>>,
    ) {
        let is_inside =
            |name: &String| live(name).is_some_and(|namespace| boundary.covers(&namespace));
        self.namespaces.retain(is_inside);
        if let Some(protected) = &mut self.protected_namespaces {
            protected.retain(is_inside);
        }
        self.roles.retain(|role| boundary.allows_role(role));
        self.subjects.retain(|grant| {
            boundary.subjects.iter().any(|Spelt(pattern)| may_share_a_subject(grant, pattern))
        });
        self.secrets.retain(|grant| boundary.allows_secret(&grant.source, &grant.copy));
        self.config_maps.retain(|grant| boundary.allows_config_map(&grant.source, &grant.copy));
        self.resources.retain(|grant| {
            let mut listed = boundary.resources.iter();
            listed.any(|Spelt(own)| own.includes(grant) || grant.includes(own))
        });
        self.revoke_secrets.clear();
        self.revoke_resources.clear();
    }
}

fn may_share_a_subject(a: &Subject, b: &Subject) -> bool {
    a.kind == b.kind && may_overlap(&a.namespace, &b.namespace) && may_overlap(&a.name, &b.name)
}

/// Whether one name could match both patterns, going by what comes before and after their wildcards.
fn may_overlap(a: &str, b: &str) -> bool {
    if !is_pattern(a) {
        return matches(b, a);
    }
    if !is_pattern(b) {
        return matches(a, b);
    }
    let (start_of_a, end_of_a) = fixed_ends(a);
    let (start_of_b, end_of_b) = fixed_ends(b);
    (start_of_a.starts_with(start_of_b) || start_of_b.starts_with(start_of_a))
        && (end_of_a.ends_with(end_of_b) || end_of_b.ends_with(end_of_a))
}

fn fixed_ends(pattern: &str) -> (&str, &str) {
    let mut parts = pattern.split(['*', '?']);
    (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::may_overlap;

    #[test]
    fn a_grant_is_shown_only_where_it_could_name_the_teams_own() {
        for grant in ["oidc:*", "*", "oidc:*-dev", "oidc:shop-dev", "oidc:shop-a*"] {
            assert!(may_overlap(grant, "oidc:shop-*"), "{grant}");
        }
        for grant in ["oidc:pay-*", "oidc:pay", "ldap:*", "oidc:shop"] {
            assert!(!may_overlap(grant, "oidc:shop-*"), "{grant}");
        }
        assert!(!may_overlap("*-prod", "*-dev"));
    }
}
