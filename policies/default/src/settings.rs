//! The policy's settings, and the binary form in which they are passed to each evaluation.
//!
//! Most rules match few namespaces, so each rule is encoded on its own, beside its `match`. For
//! example, with 500 rules of which two match a namespace, only those two are decoded.

use crate::expression::ObjectMeta;
use crate::reader::{FieldReader, Mode};
use crate::rule::{IndexedRule, Rule};
use sakeeper_guest::v2::{AccountInput, Filter, Inputs, Keys, Scope};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeSet;

const MAX_SHOWN_REFUSALS: usize = 10;

/// The settings of sakeeper's built-in policy.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Whether every namespace in scope gets `default`.
    #[serde(default = "default_true")]
    pub ensure_default: bool,
    /// Which namespaces to serve. Absent: all.
    #[serde(default)]
    pub scope: Scope,
    /// Applied in order: lists are joined and the later scalar wins.
    #[serde(default)]
    rules: Vec<Rule>,
    /// Takes the place of `rules` in settings that were decoded.
    #[serde(skip)]
    encoded_rules: Vec<EncodedRule<'static>>,
}

fn default_true() -> bool {
    true
}

#[derive(Serialize, Deserialize)]
struct EncodedSettings<'a> {
    ensure_default: bool,
    scope: Scope,
    #[serde(borrow)]
    rules: Vec<EncodedRule<'a>>,
}

#[derive(Serialize, Deserialize)]
struct EncodedRule<'a> {
    filter: Filter,
    bytes: &'a [u8],
}

// What these methods leak is freed with the instance, which lives for one call.
impl Settings {
    pub fn encode(&self) -> postcard::Result<Vec<u8>> {
        let mut rules = Vec::new();
        for rule in &self.rules {
            let bytes = postcard::to_allocvec(rule)?.leak();
            rules.push(EncodedRule { filter: rule.filter.clone(), bytes });
        }
        let encoded = EncodedSettings {
            ensure_default: self.ensure_default,
            scope: self.scope.clone(),
            rules,
        };
        postcard::to_allocvec(&encoded)
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let encoded: EncodedSettings = postcard::from_bytes(bytes.to_vec().leak())?;
        Ok(Self {
            ensure_default: encoded.ensure_default,
            scope: encoded.scope,
            rules: Vec::new(),
            encoded_rules: encoded.rules,
        })
    }

    pub fn all_rules(&self) -> Vec<IndexedRule<'_>> {
        self.rules_where(|_| true)
    }

    /// The rules whose `match` is chosen, in order. Only one of the two lists has any.
    pub fn rules_where(&self, is_chosen: impl Fn(&Filter) -> bool) -> Vec<IndexedRule<'_>> {
        let mut chosen = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            if is_chosen(&rule.filter) {
                chosen.push(IndexedRule { index, rule });
            }
        }
        for (index, encoded) in self.encoded_rules.iter().enumerate() {
            if is_chosen(&encoded.filter) {
                chosen.push(IndexedRule { index, rule: encoded.decode() });
            }
        }
        chosen
    }

    /// Refuses what would fail in every namespace, and returns what the settings read.
    pub fn validate_and_find_inputs(&self) -> Result<Inputs, String> {
        let rules = self.all_rules();
        let inputs = RefCell::new(self.inputs_of_selectors(&rules));
        let reader = FieldReader::new(ObjectMeta::named(""), Mode::Validate(&inputs));
        let refusals: Vec<String> =
            rules.iter().filter_map(|rule| rule.validate(reader).err()).collect();
        if !refusals.is_empty() {
            return Err(describe_refusals(&refusals));
        }
        let mut inputs = inputs.into_inner();
        if has_any_key(&inputs.account_labels) || has_any_key(&inputs.account_annotations) {
            inputs.accounts = AccountInput::Batched;
        }
        Ok(inputs)
    }

    /// Inputs with only the labels that the scope and each rule's `match` read.
    fn inputs_of_selectors(&self, rules: &[IndexedRule]) -> Inputs {
        let rule_keys = rules.iter().flat_map(|indexed| indexed.rule.filter.keys());
        let label_keys = rule_keys.chain(self.scope.keys()).map(str::to_owned).collect();
        let mut inputs = Inputs::namespace_only();
        inputs.namespace_labels = Some(label_keys);
        inputs.namespace_annotations = Some(BTreeSet::new());
        inputs.account_labels = Some(BTreeSet::new());
        inputs.account_annotations = Some(BTreeSet::new());
        inputs
    }
}

/// Several rules are named at once, so that they can all be mended in one go.
fn describe_refusals(refusals: &[String]) -> String {
    let (shown, others) = refusals.split_at(refusals.len().min(MAX_SHOWN_REFUSALS));
    let mut message = shown.join(". Also ");
    if !others.is_empty() {
        message += &format!(". Also {} more", others.len());
    }
    message
}

/// `None` stands for all keys.
fn has_any_key(keys: &Keys) -> bool {
    keys.as_ref().is_none_or(|keys| !keys.is_empty())
}

impl EncodedRule<'_> {
    fn decode(&self) -> &'static Rule {
        match postcard::from_bytes(self.bytes) {
            Ok(rule) => Box::leak(Box::new(rule)),
            // Leaving the rule out would revoke what it wants.
            Err(_) => std::process::abort(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_matches_the_settings() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/schemas/settings.json");
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        let schema = generator.into_root_schema_for::<super::Settings>();
        let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == schema, "run `make generate`");
    }
}
