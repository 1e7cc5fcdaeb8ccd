//! The items of a rule's `accounts`, `bindings` and `secrets`.

mod account;
mod binding;
mod pull_secret;
mod secret;

pub use account::AccountEntry;
pub use binding::BindingEntry;
pub use secret::SecretEntry;

use crate::expression::{Expression, Object, Text};
use crate::fuel::Fuel;
use crate::reader::{Fault, Mode, Reader, Reading};
use sakeeper_guest::v2::*;
use sakeeper_guest::{StringMap, names};
use std::collections::BTreeMap;

/// Kubernetes allows 256 KiB, and sakeeper's record repeats them.
const ANNOTATION_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Account(&'a AccountEntry),
    Binding(&'a BindingEntry),
    Secret(&'a SecretEntry),
}

/// What one use of an entry comes to.
#[derive(PartialEq)]
pub enum Wish {
    Account(Account),
    Binding(Binding),
    Secret(SecretCopy),
}

impl From<Wish> for Kept {
    fn from(wish: Wish) -> Self {
        match wish {
            Wish::Account(account) => account.into(),
            Wish::Binding(binding) => binding.into(),
            Wish::Secret(copy) => copy.into(),
        }
    }
}

impl<'a> Entry<'a> {
    /// What to call its kind, its name as written, its `forEach` and its `when`.
    pub fn header(
        self,
    ) -> (&'static str, &'a Text, Option<&'a Expression>, Option<&'a Expression>) {
        match self {
            Self::Account(it) => ("account", &it.name, it.for_each.as_ref(), it.when.as_ref()),
            Self::Binding(it) => ("binding", &it.name, it.for_each.as_ref(), it.when.as_ref()),
            Self::Secret(it) => (
                "secret",
                it.name.as_ref().unwrap_or(&it.from),
                it.for_each.as_ref(),
                it.when.as_ref(),
            ),
        }
    }

    pub fn name(self, reader: Reader<'_, 'a>) -> Reading<String> {
        match self {
            Self::Account(entry) => entry.read_name(reader),
            Self::Binding(entry) => entry.read_name(reader),
            Self::Secret(entry) => entry.read_name(reader),
        }
    }

    /// All of the entry's fields, or none.
    pub fn fill(self, name: String, reason: &str, reader: Reader<'_, 'a>) -> Reading<Wish> {
        Ok(match self {
            Self::Account(entry) => Wish::Account(entry.fill(name, reader)?.because(reason)),
            Self::Binding(entry) => Wish::Binding(entry.fill(name, reader)?.because(reason)),
            Self::Secret(entry) => Wish::Secret(entry.fill(name, reader)?.because(reason)),
        })
    }

    /// What stays of the entry whatever went wrong: for one name, or for any that it could have.
    pub fn kept(self, name: Option<&str>, namespace: Object<'a>) -> Option<Kept> {
        let reader = Reader::new(namespace, Mode::Sketch("*"));
        let name = name.map_or_else(|| self.name(reader).ok(), |name| Some(name.to_owned()))?;
        Kept::from(self.fill(name, "", reader).ok()?).harmless()
    }

    /// The access that stays too where the entry applies, but one of its fields fails.
    pub fn salvage(self, name: String, reader: Reader<'_, 'a>, fuel: &Fuel) -> Option<Kept> {
        let reader = Reader { variables: reader.variables, mode: Mode::Salvage(fuel) };
        Kept::from(self.fill(name, "", reader).ok()?).computed()
    }

    /// Whether it is one object, and the same in every namespace.
    pub fn is_fixed(self, namespace: Object<'a>) -> bool {
        let sketch = |stand_in| {
            let reader = Reader::new(namespace, Mode::Sketch(stand_in));
            self.name(reader).and_then(|name| self.fill(name, "", reader)).ok()
        };
        let is_pattern = matches!(self, Self::Account(entry) if entry.is_pattern());
        !is_pattern && self.header().2.is_none() && sketch("a") == sketch("b")
    }

    pub fn check(self, reader: Reader<'_, 'a>) -> Reading<()> {
        let (_, _, for_each, when) = self.header();
        let mut reader = reader.with_item(reader.items("forEach", for_each)?.next().flatten());
        let name = self.name(reader)?;
        if let Self::Account(entry) = self {
            reader = reader.with_account(Object::named(""));
            entry.check_match(reader)?;
        }
        reader.holds("when", when)?;
        self.fill(name, "", reader).map(drop)
    }
}

fn unchecked(_: &str) -> Result<(), String> {
    Ok(())
}

fn read_role<'a>(field: &str, role: Role<&'a Text>, reader: Reader<'_, 'a>) -> Reading<Role> {
    match role {
        Role::ClusterRole(name) => reader.text(field, name, unchecked).map(Role::ClusterRole),
        Role::Role(name) => reader.text(field, name, unchecked).map(Role::Role),
    }
}

type Keyed = BTreeMap<String, Text>;

fn read_labels<'a>(labels: &'a Keyed, reader: Reader<'_, 'a>) -> Reading<StringMap> {
    let mut read = StringMap::new();
    for (key, value) in labels {
        reader.check("labels", |_| names::check_label_key(key))?;
        let field = format_args!("labels.{key}");
        read.insert(key.clone(), reader.text(field, value, names::check_label_value)?);
    }
    Ok(read)
}

fn read_annotations<'a>(annotations: &'a Keyed, reader: Reader<'_, 'a>) -> Reading<StringMap> {
    let (mut read, mut bytes) = (StringMap::new(), 0);
    for (key, value) in annotations {
        reader.check("annotations", |_| names::check_annotation_key(key))?;
        let text = reader.text(format_args!("annotations.{key}"), value, unchecked)?;
        // The host would refuse the whole object, with what other entries want of it.
        bytes += if value.is_literal() { 0 } else { text.len() };
        if bytes > ANNOTATION_BYTES {
            let why =
                format!("with {key} its annotations pass 128 KiB, the most that sakeeper can set");
            return Err(Fault::new("annotations", why));
        }
        read.insert(key.clone(), text);
    }
    Ok(read)
}
