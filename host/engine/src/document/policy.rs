use super::{ModuleRef, yaml};
use crate::model::naming_invisible;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const API_VERSION: &str = "sakeeper.dev/v1alpha1";
pub const KIND: &str = "ServiceAccountPolicy";
/// Keeps a deleted policy there until what it made is withdrawn.
pub const FINALIZER: &str = "sakeeper.dev/withdraw";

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
    /// builtin, kyverno, ./FILE.wasm (in a file only), configmap://NAMESPACE/NAME/KEY, or
    /// oci://REGISTRY/REPO with :TAG or @sha256:DIGEST.
    #[schemars(with = "String")]
    pub module: ModuleRef,
    /// Any text. A tag in `module` is resolved again when this changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<String>,
    /// Whether to delete accounts that sakeeper created and the policy no longer wants.
    pub prune: bool,
    /// A version that would remove things from more objects, or overwrite others' values on more, is
    /// held. It is also the most accounts that may be deleted in ten minutes.
    pub max_removals: u64,
    /// Releases the hold with this ID, which `sakeeper plan` and the status print.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_hold: Option<String>,
    /// Of several policies that want different things under one key or name, the highest wins.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i64,
    /// What becomes of what the policy made when it is deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub on_delete: OnDelete,
    /// Passed to the module.
    pub settings: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    /// The policy is treated as wanting nothing, under its `prune` and `maxRemovals`.
    #[default]
    Withdraw,
    /// It stays.
    Orphan,
}

/// One document of a file that may hold several.
pub struct NamedSpec {
    pub name: Option<String>,
    /// Or what is wrong with it.
    pub spec: Result<Spec, String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            module: ModuleRef::Builtin,
            refresh: None,
            prune: false,
            max_removals: 50,
            release_hold: None,
            priority: 0,
            on_delete: OnDelete::Withdraw,
            settings: Map::new(),
        }
    }
}

impl Spec {
    /// The policy itself: a release or a refresh is spent once it has been applied.
    pub fn without_release(&self) -> Self {
        Self { release_hold: None, refresh: None, ..self.clone() }
    }

    /// Reads the `spec` of a cluster resource.
    pub fn from_json(spec: &Value) -> Result<Self, String> {
        yaml::refuse_empty_keys(spec, "spec")?;
        yaml::typed(spec, "spec")
    }
}

impl PolicyDocument {
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<NamedSpec>, String> {
        let text = yaml::decode(bytes)?;
        let mut all = Vec::new();
        for (place, value) in Self::values(bytes)? {
            let name = value["metadata"]["name"].as_str().map(str::to_owned);
            let spec = match Self::of(&value) {
                Ok(document) => Ok(document.spec),
                Err(why) => Err(naming_invisible(&format!("{place}{why}"), &text)),
            };
            all.push(NamedSpec { name, spec });
        }
        Ok(all)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        match &Self::values(bytes)?[..] {
            [(place, value)] => Self::of(value).map_err(|why| format!("{place}{why}")),
            many => {
                Err(format!("it holds {} documents; this command takes one {KIND}", many.len()))
            }
        }
    }

    /// Each with its place. Beside a policy, as in a chart's output, other groups' objects are
    /// passed over. Whatever may be a misspelt policy is not, since its rules would go missing.
    fn values(bytes: &[u8]) -> Result<Vec<(String, Value)>, String> {
        let all = yaml::objects(bytes)?;
        let is_foreign = |value: &Value| {
            let group = value["apiVersion"].as_str();
            value["kind"].as_str().is_some_and(|kind| kind != KIND)
                && group.is_some_and(|group| !group.contains("sakeeper"))
        };
        let (are_several, has_own) = (all.len() > 1, !all.iter().all(is_foreign));
        let is_kyverno =
            |it: &Value| it["apiVersion"].as_str().is_some_and(|it| it.starts_with("kyverno.io/"));
        if !has_own && all.iter().any(is_kyverno) {
            return Err(format!("it is Kyverno's; `sakeeper policy import` wraps it in a {KIND}"));
        }
        if !has_own && all.len() != 1 {
            let found =
                if are_several { "none of its documents is a policy" } else { "it is empty" };
            return Err(format!("{found}; expected a {KIND}"));
        }
        let place = |index| if are_several { format!("document {index}: ") } else { String::new() };
        Ok((1..).map(place).zip(all).filter(|(_, it)| !has_own || !is_foreign(it)).collect())
    }

    fn of(value: &Value) -> Result<Self, String> {
        // First, so that the wrong sort of file is not reported as having an unknown field.
        for (key, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            if value[key] != expected {
                let found = value.get(key).map_or("missing".to_owned(), Value::to_string);
                return Err(format!("{key} is {found}; write `{key}: {expected}`"));
            }
        }
        yaml::refuse_empty_keys(value, "")?;
        yaml::refuse_empty_keys(&value["spec"], "spec")?;
        yaml::typed(value, "")
    }
}
