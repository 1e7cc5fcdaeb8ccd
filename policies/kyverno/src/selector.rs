//! Kyverno's label selectors, whose `matchLabels` take wildcards in both keys and values.

use crate::kind::Kind;
use crate::reads::Reads;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Glob, Selector};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A `selector` or a `namespaceSelector`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    match_labels: StringMap,
    match_expressions: Vec<Value>,
}

impl Labels {
    /// `kind` is that of the objects whose labels it reads.
    pub fn check(&self, kind: Kind, reads: &mut Reads) -> Result<(), String> {
        if json!(self).to_string().contains("{{") {
            return Err("a variable in a selector is not supported".into());
        }
        let expressions = self.parse_expressions()?;
        for key in self.match_labels.keys() {
            reads.add_label(kind, key);
        }
        for key in expressions.keys() {
            reads.add_label(kind, key);
        }
        Ok(())
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        if !has_all(labels, &self.match_labels) {
            return false;
        }
        if self.match_expressions.is_empty() {
            return true;
        }
        self.parse_expressions().is_ok_and(|selector| selector.matches(labels))
    }

    fn parse_expressions(&self) -> Result<Selector, String> {
        let selector = json!({"matchExpressions": self.match_expressions});
        Selector::deserialize(selector).map_err(|error| error.to_string())
    }
}

/// Whether each wanted key and value, which may have wildcards, matches an entry of `actual`.
pub fn has_all(actual: &StringMap, wanted: &StringMap) -> bool {
    wanted.iter().all(|(wanted_key, wanted_value)| {
        let key_glob = Glob::new(wanted_key);
        let value_glob = Glob::new(wanted_value);
        actual.iter().any(|(key, value)| key_glob.matches(key) && value_glob.matches(value))
    })
}
