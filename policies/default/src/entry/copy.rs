//! An item of a rule's `secrets` or `configMaps`.

use super::fields::{TextMap, accept_any, read_annotations, read_labels};
use crate::error::{FieldError, FieldResult};
use crate::expression::Text;
use crate::reader::{FieldReader, Mode, TextCheck};
use sakeeper_cel::Expression;
use sakeeper_guest::names;
use sakeeper_guest::v2::{ConfigMapCopy, CopyOptions, SecretCopy};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CopyEntry {
    /// What to copy, as NAMESPACE/NAME. It needs the controller's `--allow-secret` or `--allow-configmap`.
    pub from: Text,
    /// The copy's name. Absent: the source's.
    #[serde(default)]
    pub name: Option<Text>,
    /// The entry applies only where this is true.
    #[serde(default)]
    pub when: Option<Expression>,
    /// A list. The entry applies once for each `item` of it.
    #[serde(default)]
    pub for_each: Option<Expression>,
    /// The keys to copy. Absent: all.
    #[serde(default)]
    keys: Option<Vec<Text>>,
    #[serde(default)]
    labels: TextMap,
    #[serde(default)]
    annotations: TextMap,
    /// Whether the copy also gets the source's labels and annotations.
    #[serde(default)]
    copy_metadata: bool,
    /// For a ConfigMap: create it when it is missing, and never update or delete it.
    #[serde(default)]
    if_not_present: bool,
}

impl CopyEntry {
    pub(super) fn read_name<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        match &self.name {
            Some(name) => reader.text("name", name, names::check_object_name),
            None => {
                let source = self.read_source(reader)?;
                Ok(SecretCopy::of(source).name)
            }
        }
    }

    pub(super) fn read_secret<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<SecretCopy> {
        if self.if_not_present {
            let message = "a Secret's copy always follows its source; remove it";
            return Err(FieldError::new("ifNotPresent", message));
        }
        let mut copy = SecretCopy::of(self.read_source(reader)?).named(name);
        copy.options = self.read_options(reader)?;
        Ok(copy)
    }

    pub(super) fn read_config_map<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<ConfigMapCopy> {
        let mut copy = ConfigMapCopy::of(self.read_source(reader)?).named(name);
        copy.options = self.read_options(reader)?;
        copy.if_not_present = self.if_not_present;
        Ok(copy)
    }

    fn read_source<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        // The slash may come from an expression, so validation can check only a literal.
        let is_unknown = matches!(reader.mode, Mode::Validate(_)) && !self.from.is_literal();
        let check: TextCheck = if is_unknown { accept_any } else { check_source };
        reader.text("from", &self.from, check)
    }

    fn read_options<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<CopyOptions> {
        let mut options = CopyOptions::default();
        if let Some(keys) = &self.keys {
            options.keys = Some(read_keys(keys, reader)?);
        }
        options.labels = read_labels(&self.labels, reader)?;
        options.annotations = read_annotations(&self.annotations, reader)?;
        options.copy_metadata = self.copy_metadata;
        Ok(options)
    }
}

fn read_keys<'a>(keys: &'a [Text], reader: FieldReader<'_, 'a>) -> FieldResult<Vec<String>> {
    if keys.is_empty() {
        return Err(FieldError::new("keys", "it is empty; add a key, or remove it to copy all"));
    }
    let mut rendered = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        rendered.push(reader.text(format_args!("keys[{index}]"), key, names::check_data_key)?);
    }
    Ok(rendered)
}

fn check_source(source: &str) -> Result<(), String> {
    let (namespace, name) = source.split_once('/').ok_or("write the source as NAMESPACE/NAME")?;
    names::check_namespace_name(namespace)?;
    names::check_object_name(name)
}
