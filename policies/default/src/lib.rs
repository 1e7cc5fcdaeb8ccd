//! The built-in policy: a scope, `default`, and rules that name accounts, bindings and copies.

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, reason = "an allocator cannot do without")]
mod arena;
mod decide;
mod entry;
mod explain;
mod expression;
mod fuel;
mod reader;
mod size;
mod work;

use entry::{AccountEntry, BindingEntry, Entry, SecretEntry};
use expression::{Expression, Object};
use reader::{Fault, Mode, Reader};
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// The settings of sakeeper's built-in policy.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Whether every namespace in scope gets `default`.
    #[serde(default = "yes")]
    ensure_default: bool,
    /// Which namespaces to serve. Absent: all.
    #[serde(default)]
    scope: Scope,
    /// Applied in order: lists are joined and the later scalar wins.
    #[serde(default)]
    rules: Vec<Rule>,
    /// The rules once they are restored. Most match few namespaces, so each is decoded if it does.
    #[serde(skip)]
    packed: Vec<(Filter, &'static [u8])>,
}

fn yes() -> bool {
    true
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Rule {
    /// Shown as the reason for what the rule wants.
    #[serde(default)]
    name: Option<String>,
    /// Which namespaces in scope the rule applies to. Absent: all.
    #[serde(default, rename = "match")]
    filter: Filter,
    /// The rule applies only where this is true.
    #[serde(default)]
    when: Option<Expression>,
    #[serde(default)]
    accounts: Option<Vec<AccountEntry>>,
    #[serde(default)]
    bindings: Option<Vec<BindingEntry>>,
    #[serde(default)]
    secrets: Option<Vec<SecretEntry>>,
}

impl Policy for Settings {
    fn evaluate(&self, request: &Request) -> Decision {
        match self.scope.check(&request.namespace) {
            Ok(()) => decide::decide(self, request),
            Err(reason) => Decision::out_of_scope(reason),
        }
    }

    fn validate(&self) -> Result<(), String> {
        self.check().map(drop)
    }

    fn inputs(&self) -> Inputs {
        self.check().unwrap_or_default()
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(self.scope.selectors())
    }

    fn prepare(&self, _json: String) -> Result<Vec<u8>, String> {
        let pack = |rule: &Rule| Ok((rule.filter.clone(), postcard::to_allocvec(rule)?));
        let rules = self.rules.iter().map(pack).collect::<postcard::Result<Vec<_>>>();
        let all = rules
            .and_then(|rules| postcard::to_allocvec(&(self.ensure_default, &self.scope, rules)));
        all.map_err(|error| error.to_string())
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        let restored = postcard::from_bytes(prepared.to_vec().leak());
        let (ensure_default, scope, packed) = restored.map_err(|error| error.to_string())?;
        Ok(Self { ensure_default, scope, rules: Vec::new(), packed })
    }
}

export_policy!(Settings);

impl Settings {
    /// The rules whose filters are chosen, each with its place.
    fn rules(&self, is_chosen: impl Fn(&Filter) -> bool) -> Vec<(usize, &Rule)> {
        let whole = self.rules.iter().enumerate().filter(|(_, rule)| is_chosen(&rule.filter));
        let packed = self.packed.iter().enumerate().filter(|(_, (filter, _))| is_chosen(filter));
        let unpack =
            |(index, (_, bytes)): (usize, &(Filter, &[u8]))| match postcard::from_bytes(bytes) {
                Ok(rule) => (index, &*Box::leak(Box::new(rule))),
                // Leaving it out would revoke what it wants.
                Err(_) => std::process::abort(),
            };
        whole.chain(packed.map(unpack)).collect()
    }

    /// Refuses what would fail in every namespace, and returns what the settings read.
    fn check(&self) -> Result<Inputs, String> {
        let rules = self.rules(|_| true);
        let filters = rules.iter().flat_map(|(_, rule)| rule.filter.keys());
        let mut inputs = Inputs::namespace_only();
        inputs.namespace_labels =
            Some(filters.chain(self.scope.keys()).map(str::to_owned).collect());
        let none = Some(Default::default());
        inputs.namespace_annotations.clone_from(&none);
        (inputs.account_labels, inputs.account_annotations) = (none.clone(), none.clone());
        let inputs = RefCell::new(inputs);
        for (index, rule) in rules {
            rule.check(Reader::new(Object::named(""), Mode::Check(&inputs))).map_err(|fault| {
                let place = [
                    rule.name.as_ref().map(|_| rule.title(index)),
                    fault.failure.at.map(|at| at.to_string()),
                ];
                let place = Vec::from_iter(place.into_iter().flatten()).join(", ");
                let place = if place.is_empty() { place } else { format!(" ({place})") };
                format!("settings.rules[{index}].{}: {}{place}", fault.field, fault.failure.why)
            })?;
        }
        let mut inputs = inputs.into_inner();
        if inputs.account_labels != none || inputs.account_annotations != none {
            inputs.accounts = AccountInput::Batched;
        }
        Ok(inputs)
    }
}

impl Rule {
    fn title(&self, index: usize) -> String {
        self.name
            .as_ref()
            .map_or_else(|| format!("rules[{index}]"), |name| ["rule ", name].concat())
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let accounts = self.accounts.iter().flatten().map(Entry::Account);
        let bindings = self.bindings.iter().flatten().map(Entry::Binding);
        accounts.chain(bindings).chain(self.secrets.iter().flatten().map(Entry::Secret))
    }

    fn check<'a>(&'a self, reader: Reader<'_, 'a>) -> Result<(), Fault> {
        if self.accounts.is_none() && self.bindings.is_none() && self.secrets.is_none() {
            return Err(Fault::new(
                "accounts",
                "the rule wants nothing; add accounts, bindings or secrets",
            ));
        }
        reader.holds("when", self.when.as_ref())?;
        let entries = Vec::from_iter(self.entries());
        for of_one_kind in entries.chunk_by(|a, b| a.header().0 == b.header().0) {
            for (index, entry) in of_one_kind.iter().enumerate() {
                let field = |field| format!("{}s[{index}].{field}", entry.header().0);
                entry
                    .check(reader)
                    .map_err(|fault| Fault { field: field(fault.field), ..fault })?;
            }
        }
        Ok(())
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
