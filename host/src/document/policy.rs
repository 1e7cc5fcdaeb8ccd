use super::{ModuleRef, yaml};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const API_VERSION: &str = "sakeeper.dev/v1alpha1";
pub const KIND: &str = "ServiceAccountPolicy";

/// A sakeeper policy document: the same as a file and as a cluster resource.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicyDocument {
    #[schemars(extend("const" = API_VERSION))]
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[schemars(extend("const" = KIND))]
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: Spec,
    /// Ignored, so that what `kubectl get` prints works as a file.
    #[serde(default, rename = "status")]
    _status: Value,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Metadata {
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// builtin, ./FILE.wasm (in a file only), configmap://NAMESPACE/NAME/KEY, or
    /// oci://REGISTRY/REPO with :TAG or @sha256:DIGEST.
    #[schemars(with = "String")]
    pub module: ModuleRef,
    /// Whether to delete accounts that sakeeper created and the policy no longer wants.
    pub prune: bool,
    /// The most objects that one change of policy may remove things from, and the most accounts
    /// that may be deleted in ten minutes. Removals beyond that are held.
    pub max_removals: u64,
    /// Releases the hold with this ID, which `sakeeper plan` and the status print.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_hold: Option<String>,
    /// Passed to the module.
    pub settings: Map<String, Value>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            module: ModuleRef::Builtin,
            prune: false,
            max_removals: 50,
            release_hold: None,
            settings: Map::new(),
        }
    }
}

impl Spec {
    /// The policy itself: a release is spent once it has been applied.
    pub fn without_release(&self) -> Self {
        Self { release_hold: None, ..self.clone() }
    }

    /// Reads the `spec` of a cluster resource.
    pub fn of_resource(resource: &Value) -> Result<Self, String> {
        let spec =
            resource.get("spec").ok_or("spec is missing; write `spec: {}` for the defaults")?;
        yaml::refuse_empty_keys(spec, "spec")?;
        yaml::typed(spec, "spec")
    }
}

impl PolicyDocument {
    /// On another thread, because a large file takes seconds.
    pub async fn read(file: &std::path::Path) -> anyhow::Result<Self> {
        let file = file.to_owned();
        tokio::task::spawn_blocking(move || super::read(&file, Self::parse)).await?
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let value = match yaml::documents(bytes)?.as_mut_slice() {
            [value] => value.take(),
            [] => return Err(format!("it is empty; expected a {KIND}")),
            many => {
                let count = many.len();
                return Err(format!("it holds {count} documents; keep one {KIND} to a file"));
            }
        };
        // First, so that the wrong sort of file is not reported as having an unknown field.
        for (key, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            if value[key] != expected {
                let found = value.get(key).map_or("missing".to_owned(), Value::to_string);
                return Err(format!("{key} is {found}; write `{key}: {expected}`"));
            }
        }
        yaml::refuse_empty_keys(&value, "")?;
        yaml::refuse_empty_keys(&value["spec"], "spec")?;
        yaml::typed(&value, "")
    }
}
