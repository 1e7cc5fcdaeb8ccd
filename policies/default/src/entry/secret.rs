use super::unchecked;
use crate::expression::{Expression, Text};
use crate::reader::{Check, Mode, Reader, Reading};
use sakeeper_guest::names;
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretEntry {
    /// The Secret to copy, as NAMESPACE/NAME. It needs the controller's `--allow-secret`.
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
}

impl SecretEntry {
    pub(super) fn read_name<'a>(&'a self, reader: Reader<'_, 'a>) -> Reading<String> {
        match &self.name {
            Some(name) => reader.text("name", name, names::check_object_name),
            None => Ok(SecretCopy::of(self.read_source(reader)?).name),
        }
    }

    pub(super) fn fill<'a>(&'a self, name: String, reader: Reader<'_, 'a>) -> Reading<SecretCopy> {
        Ok(SecretCopy::of(self.read_source(reader)?).named(name))
    }

    fn read_source<'a>(&'a self, reader: Reader<'_, 'a>) -> Reading<String> {
        // An expression may bring the slash.
        let is_unknown = matches!(reader.mode, Mode::Check(_)) && !self.from.is_literal();
        let check: Check = if is_unknown { unchecked } else { check_source };
        reader.text("from", &self.from, check)
    }
}

fn check_source(source: &str) -> Result<(), String> {
    let (namespace, name) = source.split_once('/').ok_or("write the source as NAMESPACE/NAME")?;
    names::check_namespace_name(namespace).and(names::check_object_name(name))
}
