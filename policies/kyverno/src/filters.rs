//! Kyverno's `resourceFilters`, which hide objects from every rule.
//!
//! Each is `[KIND,NAMESPACE,NAME]`, with wildcards. A Namespace counts as being in itself, so
//! `[*/*,legacy-*,*]` hides the Namespace `legacy-shop` and all that is in it.

use crate::kind::Kind;
use crate::object::Object;
use sakeeper_guest::v2::Glob;
use serde::{Deserialize, Serialize};

/// Only the filters for the kinds that can trigger a rule.
#[derive(Default, Serialize, Deserialize)]
pub struct Filters {
    namespaces: Vec<Filter>,
    accounts: Vec<Filter>,
}

#[derive(Serialize, Deserialize)]
struct Filter {
    namespace: Glob,
    name: Glob,
}

impl Filters {
    /// As in Kyverno, text outside the brackets means nothing, and a part that is left out matches
    /// only what is empty.
    pub fn parse(text: &str) -> Self {
        let mut filters = Self::default();
        for rest in text.split('[').skip(1) {
            let Some((inside, _)) = rest.split_once(']') else { continue };
            let mut parts = inside.split(',');
            let spelling = parts.next().unwrap_or_default();
            let namespace = parts.next().unwrap_or_default();
            let name = parts.next().unwrap_or_default();
            let filter = || Filter { namespace: Glob::new(namespace), name: Glob::new(name) };
            if covers(spelling, Kind::Namespace) {
                filters.namespaces.push(filter());
            }
            if covers(spelling, Kind::ServiceAccount) {
                filters.accounts.push(filter());
            }
        }
        filters
    }

    pub fn hide(&self, object: &Object, namespace: &str) -> bool {
        match object.kind {
            Kind::Namespace => self.hide_namespace(namespace),
            Kind::ServiceAccount => self.accounts.iter().any(|filter| {
                filter.namespace.matches(namespace) && filter.name.matches(&object.name)
            }),
        }
    }

    /// Whether they hide the Namespace and each account in it.
    pub fn hide_all_of(&self, namespace: &str) -> bool {
        let hides_accounts =
            |filter: &Filter| filter.namespace.matches(namespace) && filter.name.as_str() == "*";
        self.hide_namespace(namespace) && self.accounts.iter().any(hides_accounts)
    }

    fn hide_namespace(&self, name: &str) -> bool {
        self.namespaces.iter().any(|filter| {
            filter.namespace.matches(name)
                || (filter.namespace.matches("") && filter.name.matches(name))
        })
    }
}

/// `/*` after a kind stands for the object and its subresources.
fn covers(spelling: &str, kind: Kind) -> bool {
    kind.is_matched_by(spelling)
        || spelling.strip_suffix("/*").is_some_and(|without| kind.is_matched_by(without))
}
