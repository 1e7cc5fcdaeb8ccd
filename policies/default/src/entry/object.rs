//! An item of a rule's `objects`: a manifest without a namespace.

use super::fields::{TextMap, read_annotations, read_labels};
use super::manifest_field::ManifestField;
use crate::error::{FieldError, FieldResult};
use crate::expression::Text;
use crate::reader::{FieldReader, TextCheck};
use sakeeper_cel::Expression;
use sakeeper_guest::names;
use sakeeper_guest::v2::Object;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// The entry's own keys. Any other is a field of the manifest.
const OWN_KEYS: [&str; 3] = ["when", "forEach", "ifNotPresent"];

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "Manifest"))]
pub struct ObjectEntry(ParsedManifest);

/// A manifest without a namespace. Its kind needs the controller's `--allow-resource`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", expecting = "a manifest")]
struct Manifest {
    api_version: Text,
    kind: Text,
    metadata: ManifestMetadata,
    /// The entry applies only where this is true.
    #[serde(default)]
    when: Option<Expression>,
    /// A list. The entry applies once for each `item` of it.
    #[serde(default)]
    for_each: Option<Expression>,
    /// Create it when it is missing, and never update or delete it.
    #[serde(default)]
    if_not_present: bool,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct ParsedManifest {
    api_version: Text,
    kind: Text,
    metadata: ManifestMetadata,
    when: Option<Expression>,
    for_each: Option<Expression>,
    if_not_present: bool,
    fields: Vec<ManifestField>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct ManifestMetadata {
    name: Text,
    #[serde(default)]
    labels: TextMap,
    #[serde(default)]
    annotations: TextMap,
    /// Read only to be refused with advice.
    #[serde(default)]
    #[cfg_attr(test, schemars(skip))]
    namespace: Option<String>,
}

impl ObjectEntry {
    pub(super) fn kind(&self) -> &Text {
        &self.0.kind
    }

    pub(super) fn name(&self) -> &Text {
        &self.0.metadata.name
    }

    pub(super) fn when(&self) -> Option<&Expression> {
        self.0.when.as_ref()
    }

    pub(super) fn for_each(&self) -> Option<&Expression> {
        self.0.for_each.as_ref()
    }

    pub(super) fn read_name<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        let is_role = self.kind().as_literal() == Some("Role");
        let check: TextCheck = if is_role { check_role_name } else { names::check_object_name };
        reader.text("metadata.name", self.name(), check)
    }

    pub(super) fn read_object<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<Object> {
        let manifest = &self.0;
        let api_version = reader.text("apiVersion", &manifest.api_version, check_api_version)?;
        let kind = reader.text("kind", &manifest.kind, check_kind)?;
        let mut object = Object::new(api_version, kind, name);
        object.if_not_present = manifest.if_not_present;
        manifest.metadata.add_to(&mut object, reader).map_err(|error| error.under("metadata"))?;
        for field in &manifest.fields {
            reader.validate(&field.name, |_| check_field_name(&field.name))?;
            object.fields.insert(field.name.clone(), field.read_json(reader)?);
        }
        Ok(object)
    }
}

impl ManifestMetadata {
    fn add_to<'a>(&'a self, object: &mut Object, reader: FieldReader<'_, 'a>) -> FieldResult<()> {
        if self.namespace.is_some() {
            let message = "the object is made in each namespace that the rule matches; remove it, \
                and choose namespaces with the rule's match";
            return Err(FieldError::new("namespace", message));
        }
        object.labels = read_labels(&self.labels, reader)?;
        object.annotations = read_annotations(&self.annotations, reader)?;
        Ok(())
    }
}

// A binary format holds the parsed fields, so that no evaluation parses anything.
impl<'de> Deserialize<'de> for ObjectEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return ParsedManifest::deserialize(deserializer).map(Self);
        }
        let manifest = Manifest::deserialize(deserializer)?;
        let fields = manifest.fields.iter().map(|(name, value)| ManifestField::parse(name, value));
        Ok(Self(ParsedManifest {
            fields: fields.collect(),
            api_version: manifest.api_version,
            kind: manifest.kind,
            metadata: manifest.metadata,
            when: manifest.when,
            for_each: manifest.for_each,
            if_not_present: manifest.if_not_present,
        }))
    }
}

/// Only the API server knows a kind's fields, so this refuses just those that no kind can take.
fn check_field_name(name: &str) -> Result<(), String> {
    if name == "status" {
        return Err("the cluster writes an object's status; remove it".to_owned());
    }
    let letters = name.replace(['_', '-'], "");
    match OWN_KEYS.iter().find(|key| key.eq_ignore_ascii_case(&letters)) {
        Some(key) => Err(format!("it is spelt {key}")),
        None => Ok(()),
    }
}

fn check_api_version(api_version: &str) -> Result<(), String> {
    if api_version.starts_with("sakeeper.dev/") {
        return Err("sakeeper's own kinds are not objects of a namespace".to_owned());
    }
    if api_version.splitn(2, '/').any(|part| names::check_object_name(part).is_err()) {
        return Err("write the apiVersion as v1 or as GROUP/VERSION".to_owned());
    }
    Ok(())
}

fn check_kind(kind: &str) -> Result<(), String> {
    if !(1..=63).contains(&kind.len()) || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err("write the kind in letters and digits, such as NetworkPolicy".to_owned());
    }
    Ok(())
}

/// A Role's name is freer than others. A wildcard would make a problem keep other Roles too.
fn check_role_name(name: &str) -> Result<(), String> {
    let is_valid = (1..=253).contains(&name.len())
        && !name.contains(['/', '%', '*', '?'])
        && !matches!(name, "." | "..");
    if !is_valid {
        return Err("a Role's name has 1 to 253 characters, and no '/', '%', '*' or '?'".to_owned());
    }
    Ok(())
}
