use sakeeper_engine::document::Spec;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::ops::Deref;
use std::sync::LazyLock;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Spec).to_value());

/// A spec that a status remembers. A newer version may have accepted it with fields that this one
/// does not know. It is then read without them, and written back as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Value")]
pub struct StoredSpec {
    known: Spec,
    /// Only if it has unknown fields.
    verbatim: Option<Map<String, Value>>,
}

impl StoredSpec {
    pub fn has_unknown_fields(&self) -> bool {
        self.verbatim.is_some()
    }
}

impl Deref for StoredSpec {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.known
    }
}

impl From<Spec> for StoredSpec {
    fn from(known: Spec) -> Self {
        Self { known, verbatim: None }
    }
}

impl TryFrom<Map<String, Value>> for StoredSpec {
    type Error = serde_json::Error;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, Self::Error> {
        let is_known = |name: &String| SCHEMA["properties"].get(name).is_some();
        let verbatim = if fields.keys().all(is_known) { None } else { Some(fields.clone()) };
        fields.retain(|name, _| is_known(name));
        Ok(Self { known: serde_json::from_value(fields.into())?, verbatim })
    }
}

impl From<StoredSpec> for Value {
    fn from(spec: StoredSpec) -> Self {
        match spec.verbatim {
            Some(fields) => fields.into(),
            None => serde_json::json!(spec.known),
        }
    }
}
