//! What can be done with an entry of any kind.

use super::account::AccountEntry;
use super::binding::BindingEntry;
use super::copy::CopyEntry;
use super::object::ObjectEntry;
use crate::error::FieldResult;
use crate::expression::{ObjectMeta, Text};
use crate::reader::{FieldReader, Mode};
use sakeeper_cel::{Expression, Fuel};
use sakeeper_guest::v2::{Account, Binding, ConfigMapCopy, Kept, Object, SecretCopy};
use std::fmt;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Account(&'a AccountEntry),
    Binding(&'a BindingEntry),
    Secret(&'a CopyEntry),
    ConfigMap(&'a CopyEntry),
    Object(&'a ObjectEntry),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    Account,
    Binding,
    Secret,
    ConfigMap,
    Object,
}

/// What an entry evaluates to for one name.
#[derive(PartialEq)]
pub enum WantedObject {
    Account(Account),
    Binding(Binding),
    Secret(SecretCopy),
    ConfigMap(ConfigMapCopy),
    Object(Object),
}

impl<'a> Entry<'a> {
    pub fn kind(self) -> EntryKind {
        match self {
            Self::Account(_) => EntryKind::Account,
            Self::Binding(_) => EntryKind::Binding,
            Self::Secret(_) => EntryKind::Secret,
            Self::ConfigMap(_) => EntryKind::ConfigMap,
            Self::Object(_) => EntryKind::Object,
        }
    }

    /// What messages call its kind: `binding`, or for an object `NetworkPolicy`.
    pub fn kind_as_written(self) -> String {
        match self {
            Self::Object(entry) => entry.kind().to_string(),
            _ => self.kind().to_string(),
        }
    }

    /// What messages call it. A copy without a name goes by its source.
    pub fn name_as_written(self) -> &'a Text {
        match self {
            Self::Account(entry) => &entry.name,
            Self::Binding(entry) => &entry.name,
            Self::Secret(entry) | Self::ConfigMap(entry) => {
                entry.name.as_ref().unwrap_or(&entry.from)
            }
            Self::Object(entry) => entry.name(),
        }
    }

    pub fn for_each(self) -> Option<&'a Expression> {
        match self {
            Self::Account(entry) => entry.for_each.as_ref(),
            Self::Binding(entry) => entry.for_each.as_ref(),
            Self::Secret(entry) | Self::ConfigMap(entry) => entry.for_each.as_ref(),
            Self::Object(entry) => entry.for_each(),
        }
    }

    pub fn when(self) -> Option<&'a Expression> {
        match self {
            Self::Account(entry) => entry.when.as_ref(),
            Self::Binding(entry) => entry.when.as_ref(),
            Self::Secret(entry) | Self::ConfigMap(entry) => entry.when.as_ref(),
            Self::Object(entry) => entry.when(),
        }
    }

    /// Whether it amends the accounts that its name matches, and creates none.
    pub fn is_pattern(self) -> bool {
        match self {
            Self::Account(entry) => entry.is_pattern(),
            _ => false,
        }
    }

    pub fn read_name(self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        match self {
            Self::Account(entry) => entry.read_name(reader),
            Self::Binding(entry) => entry.read_name(reader),
            Self::Secret(entry) | Self::ConfigMap(entry) => entry.read_name(reader),
            Self::Object(entry) => entry.read_name(reader),
        }
    }

    /// Reads the object of this name. It fails if any one of its fields does.
    pub fn read_object(
        self,
        name: String,
        reason: &str,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<WantedObject> {
        match self {
            Self::Account(entry) => {
                let account = entry.read_account(name, reader)?;
                Ok(WantedObject::Account(account.because(reason)))
            }
            Self::Binding(entry) => {
                let binding = entry.read_binding(name, reader)?;
                Ok(WantedObject::Binding(binding.because(reason)))
            }
            Self::Secret(entry) => {
                let copy = entry.read_secret(name, reader)?;
                Ok(WantedObject::Secret(copy.because(reason)))
            }
            Self::ConfigMap(entry) => {
                let copy = entry.read_config_map(name, reader)?;
                Ok(WantedObject::ConfigMap(copy.because(reason)))
            }
            Self::Object(entry) => {
                let object = entry.read_object(name, reader)?;
                Ok(WantedObject::Object(object.because(reason)))
            }
        }
    }

    /// What stays when the entry is skipped for this name, whatever went wrong: an object, and
    /// an account's fields that give nobody access.
    pub fn kept_for_name(self, name: String, namespace: ObjectMeta<'a>) -> Option<Kept> {
        let reader = FieldReader::new(namespace, Mode::Placeholder("*"));
        let object = self.read_object(name, "", reader).ok()?;
        Kept::from(object).harmless()
    }

    /// [`Self::kept_for_name`], for any name that the entry could have.
    pub fn kept_for_any_name(self, namespace: ObjectMeta<'a>) -> Option<Kept> {
        let reader = FieldReader::new(namespace, Mode::Placeholder("*"));
        let pattern = self.read_name(reader).ok()?;
        self.kept_for_name(pattern, namespace)
    }

    /// The access that also stays where the entry applies but one of its fields fails: that which
    /// can still be computed.
    pub fn kept_access(
        self,
        name: String,
        reader: FieldReader<'_, 'a>,
        fuel: &Fuel,
    ) -> Option<Kept> {
        // An object is kept whole, by its name.
        if self.kind() == EntryKind::Object {
            return None;
        }
        let reader = reader.with_mode(Mode::BestEffort(fuel));
        let object = self.read_object(name, "", reader).ok()?;
        Kept::from(object).computed()
    }

    /// Whether it is one object, which no label or annotation can change.
    pub fn is_constant(self, namespace: ObjectMeta<'a>) -> bool {
        if self.is_pattern() || self.for_each().is_some() {
            return false;
        }
        self.read_with_placeholder("a", namespace) == self.read_with_placeholder("b", namespace)
    }

    /// Reads every field once, each with the variables that it has when it is evaluated.
    pub fn validate(self, reader: FieldReader<'_, 'a>) -> FieldResult<()> {
        let mut items = reader.for_each(self.for_each())?;
        let mut reader = reader.with_item(items.next().flatten());
        let name = self.read_name(reader)?;
        if let Self::Account(entry) = self {
            reader = reader.with_account(ObjectMeta::named(""));
            reader.validate("match", |inputs| entry.validate_match(inputs))?;
        }
        reader.when(self.when())?;
        self.read_object(name, "", reader)?;
        Ok(())
    }

    fn read_with_placeholder(
        self,
        placeholder: &'static str,
        namespace: ObjectMeta<'a>,
    ) -> Option<WantedObject> {
        let reader = FieldReader::new(namespace, Mode::Placeholder(placeholder));
        let name = self.read_name(reader).ok()?;
        self.read_object(name, "", reader).ok()
    }
}

impl fmt::Display for EntryKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Account => f.write_str("account"),
            Self::Binding => f.write_str("binding"),
            Self::Secret => f.write_str("secret"),
            Self::ConfigMap => f.write_str("ConfigMap"),
            Self::Object => f.write_str("object"),
        }
    }
}

impl From<WantedObject> for Kept {
    fn from(object: WantedObject) -> Self {
        match object {
            WantedObject::Account(account) => account.into(),
            WantedObject::Binding(binding) => binding.into(),
            WantedObject::Secret(copy) => copy.into(),
            WantedObject::ConfigMap(copy) => copy.into(),
            WantedObject::Object(object) => object.into(),
        }
    }
}
