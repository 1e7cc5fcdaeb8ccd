//! An item of a rule's `secrets`.

use super::fields::accept_any;
use crate::error::FieldResult;
use crate::expression::Text;
use crate::reader::{FieldReader, Mode, TextCheck};
use sakeeper_cel::Expression;
use sakeeper_guest::names;
use sakeeper_guest::v2::SecretCopy;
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
    pub(super) fn read_name<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        match &self.name {
            Some(name) => reader.text("name", name, names::check_object_name),
            None => {
                let source = self.read_source(reader)?;
                Ok(SecretCopy::of(source).name)
            }
        }
    }

    pub(super) fn read_copy<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<SecretCopy> {
        let source = self.read_source(reader)?;
        Ok(SecretCopy::of(source).named(name))
    }

    fn read_source<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        // The slash may come from an expression, so validation can check only a literal.
        let is_unknown = matches!(reader.mode, Mode::Validate(_)) && !self.from.is_literal();
        let check: TextCheck = if is_unknown { accept_any } else { check_source };
        reader.text("from", &self.from, check)
    }
}

fn check_source(source: &str) -> Result<(), String> {
    let (namespace, name) = source.split_once('/').ok_or("write the source as NAMESPACE/NAME")?;
    names::check_namespace_name(namespace)?;
    names::check_object_name(name)
}
