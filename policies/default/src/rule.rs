//! One of the settings' `rules`: where it applies, and its entries.

use crate::entry::{AccountEntry, BindingEntry, CopyEntry, Entry, ObjectEntry};
use crate::error::{FieldError, FieldResult};
use crate::reader::FieldReader;
use sakeeper_cel::Expression;
use sakeeper_guest::v2::Filter;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// Shown as the reason for what the rule wants.
    #[serde(default)]
    name: Option<String>,
    /// Which namespaces in scope the rule applies to. Absent: all.
    #[serde(default, rename = "match")]
    pub filter: Filter,
    /// The rule applies only where this is true.
    #[serde(default)]
    pub when: Option<Expression>,
    /// Lets the rule match no namespace, also under `--strict`.
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    accounts: Option<Vec<AccountEntry>>,
    #[serde(default)]
    bindings: Option<Vec<BindingEntry>>,
    #[serde(default)]
    secrets: Option<Vec<CopyEntry>>,
    #[serde(default)]
    config_maps: Option<Vec<CopyEntry>>,
    #[serde(default)]
    objects: Option<Vec<ObjectEntry>>,
}

impl Rule {
    /// Its accounts, bindings, secrets, ConfigMaps and objects, in that order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let accounts = self.accounts.iter().flatten().map(Entry::Account);
        let bindings = self.bindings.iter().flatten().map(Entry::Binding);
        let secrets = self.secrets.iter().flatten().map(Entry::Secret);
        let config_maps = self.config_maps.iter().flatten().map(Entry::ConfigMap);
        let objects = self.objects.iter().flatten().map(Entry::Object);
        accounts.chain(bindings).chain(secrets).chain(config_maps).chain(objects)
    }

    fn validate<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<()> {
        if self.accounts.is_none()
            && self.bindings.is_none()
            && self.secrets.is_none()
            && self.config_maps.is_none()
            && self.objects.is_none()
        {
            let message =
                "the rule wants nothing; add accounts, bindings, secrets, configMaps or objects";
            return Err(FieldError::new("accounts", message));
        }
        reader.when(self.when.as_ref())?;
        for (index, account) in self.accounts.iter().flatten().enumerate() {
            let entry = Entry::Account(account);
            entry.validate(reader).map_err(|error| error.within("accounts", index))?;
        }
        for (index, binding) in self.bindings.iter().flatten().enumerate() {
            let entry = Entry::Binding(binding);
            entry.validate(reader).map_err(|error| error.within("bindings", index))?;
        }
        for (index, secret) in self.secrets.iter().flatten().enumerate() {
            let entry = Entry::Secret(secret);
            entry.validate(reader).map_err(|error| error.within("secrets", index))?;
        }
        for (index, config_map) in self.config_maps.iter().flatten().enumerate() {
            let entry = Entry::ConfigMap(config_map);
            entry.validate(reader).map_err(|error| error.within("configMaps", index))?;
        }
        for (index, object) in self.objects.iter().flatten().enumerate() {
            let entry = Entry::Object(object);
            entry.validate(reader).map_err(|error| error.within("objects", index))?;
        }
        Ok(())
    }
}

/// A rule, and its index in `rules`.
#[derive(Clone, Copy)]
pub struct IndexedRule<'a> {
    pub index: usize,
    pub rule: &'a Rule,
}

impl<'a> IndexedRule<'a> {
    /// What messages call it: `rule ci`, or `rules[2]` if it has no name.
    pub fn title(self) -> String {
        match &self.rule.name {
            // This runs for every rule that applies, and `format!` would take more fuel.
            Some(name) => ["rule ", name].concat(),
            None => format!("rules[{}]", self.index),
        }
    }

    /// Refuses what would fail in every namespace.
    pub fn validate(self, reader: FieldReader<'_, 'a>) -> Result<(), String> {
        let Err(error) = self.rule.validate(reader) else { return Ok(()) };
        let location = match (&self.rule.name, error.cause.position) {
            (Some(_), Some(position)) => format!(" ({}, {position})", self.title()),
            (Some(_), None) => format!(" ({})", self.title()),
            (None, Some(position)) => format!(" ({position})"),
            (None, None) => String::new(),
        };
        let error = error.within("settings.rules", self.index);
        Err(format!("{}: {}{location}", error.field, error.cause.message))
    }
}
