//! One item of a rule's `accounts`.

use sakeeper_guest::names;
use sakeeper_guest::prelude::*;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    /// The account to create. With `*` or `?` it is a pattern, which amends and never creates.
    pub name: Template,
    #[serde(default)]
    labels: BTreeMap<String, Template>,
    #[serde(default)]
    annotations: BTreeMap<String, Template>,
    #[serde(default)]
    image_pull_secrets: Vec<PullSecret>,
    #[serde(default)]
    automount_service_account_token: Option<bool>,
    /// The controller binds only roles named by `--allow-role`.
    #[serde(default)]
    role_bindings: Vec<Role<Template>>,
}

pub enum Target {
    Name(String),
    Pattern(Glob),
}

impl Entry {
    pub fn target(&self, namespace: &Namespace) -> Result<Target, String> {
        let name = self.name.render(namespace, "")?;
        // Only the policy's author may write a wildcard; one from a namespace is a bad name.
        let wildcards = |text: &str| text.matches(Glob::WILDCARDS).count();
        if name.contains(Glob::WILDCARDS) && wildcards(&name) == wildcards(&self.name.sample("")) {
            return Ok(Target::Pattern(Glob::new(name)));
        }
        names::check_object_name(&name)?;
        Ok(Target::Name(name))
    }

    /// Gives the account all of this entry's fields, or fails without giving it any.
    pub fn fill(&self, mut account: Account, namespace: &Namespace) -> Result<Account, String> {
        let name = account.name.clone();
        let render = |template: &Template| template.render(namespace, &name);
        for (key, value) in &self.labels {
            let value = render(value)?;
            names::check_label_value(&value)?;
            account = account.label(key, value);
        }
        for (key, value) in &self.annotations {
            account = account.annotation(key, render(value)?);
        }
        for PullSecret(secret) in &self.image_pull_secrets {
            let secret = render(secret)?;
            names::check_object_name(&secret)?;
            account = account.pull_secret(secret);
        }
        for role in &self.role_bindings {
            account = match role {
                Role::ClusterRole(role) => account.cluster_role(render(role)?),
                Role::Role(role) => account.role(render(role)?),
            };
        }
        account.automount_token = self.automount_service_account_token;
        Ok(account)
    }

    /// Refuses what would be invalid in every namespace. The error starts with the field.
    pub fn validate(&self) -> Result<(), String> {
        let at = |field: &'static str| move |why: String| format!("{field}: {why}");
        if self.name.uses_account_name() {
            return Err("name: it cannot read account.name, which is itself".to_owned());
        }
        names::check_object_name(&self.name.sample("x").replace(Glob::WILDCARDS, "x"))
            .map_err(at("name"))?;
        for (key, value) in &self.labels {
            names::check_label_key(key).map_err(at("labels"))?;
            names::check_label_value(&value.sample("x")).map_err(at("labels"))?;
        }
        for key in self.annotations.keys() {
            names::check_annotation_key(key).map_err(at("annotations"))?;
        }
        for PullSecret(secret) in &self.image_pull_secrets {
            names::check_object_name(&secret.sample("x")).map_err(at("imagePullSecrets"))?;
        }
        Ok(())
    }
}

/// Written `registry` or, as in a manifest, `{name: registry}`.
#[derive(Serialize)]
#[serde(transparent)]
struct PullSecret(Template);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct SecretReference {
    name: Template,
}

impl<'de> Deserialize<'de> for PullSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(NameOrReference).map(Self)
        } else {
            Template::deserialize(deserializer).map(Self)
        }
    }
}

struct NameOrReference;

impl<'de> Visitor<'de> for NameOrReference {
    type Value = Template;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Secret's name, or {name: NAME}")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Template, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Template, A::Error> {
        Ok(SecretReference::deserialize(MapAccessDeserializer::new(map))?.name)
    }
}

#[cfg(test)]
impl schemars::JsonSchema for PullSecret {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "PullSecret".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let forms =
            [generator.subschema_for::<Template>(), generator.subschema_for::<SecretReference>()];
        schemars::json_schema!({ "anyOf": forms })
    }
}
