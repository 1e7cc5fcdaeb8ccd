//! The ServiceAccountPolicy document, and finding those in a file.
//!
//! The doc comments on its types are published, as the descriptions in the schemas and the CRD.

use super::{ModuleRef, yaml};
use crate::model::{Boundary, naming_invisible};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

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
    /// oci://REGISTRY/REPO with :TAG or @sha256:DIGEST. The default is builtin.
    #[schemars(with = "String")]
    pub module: ModuleRef,
    /// Any text. A tag in `module` is resolved again when this changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<String>,
    /// Whether to delete accounts that sakeeper created and the policy no longer wants. The default is
    /// false.
    pub prune: bool,
    /// A version that would remove things from more objects, or overwrite others' values on more, is
    /// held. It is also the most accounts that may be deleted in ten minutes. The default is 50.
    pub max_removals: u64,
    /// Releases the hold with this ID, which `sakeeper plan` and the status print.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_hold: Option<String>,
    /// Of several policies that want different things under one key or name, the highest wins. The
    /// default is 0.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i64,
    /// What becomes of what the policy made when it is deleted. The default is Withdraw.
    #[serde(skip_serializing_if = "is_default")]
    pub on_delete: OnDelete,
    /// What this policy may reach. The one in force is always the latest spec's, whichever version is
    /// serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boundary: Option<Arc<Boundary>>,
    /// Passed to the module.
    // Shared, because a spec is cloned often and its settings can take tens of MiB.
    pub settings: Arc<Map<String, Value>>,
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
    /// It counts even if the rest of the spec is invalid.
    pub boundary: Option<Arc<Boundary>>,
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
            boundary: None,
            settings: Arc::default(),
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
        let mut specs = Vec::new();
        for candidate in candidates(bytes)? {
            let name = candidate.name().map(str::to_owned);
            let spec = match candidate.parse() {
                Ok(document) => Ok(document.spec),
                Err(why) => Err(naming_invisible(&why, &text)),
            };
            let boundary = Arc::deserialize(&candidate.value["spec"]["boundary"]).ok();
            specs.push(NamedSpec { name, spec, boundary });
        }
        Ok(specs)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        match candidates(bytes)?.as_slice() {
            [only] => only.parse(),
            many => {
                Err(format!("it holds {} documents; this command takes one {KIND}", many.len()))
            }
        }
    }

    /// The only document, or of several the one with this name.
    pub fn parse_named(bytes: &[u8], name: Option<&str>) -> Result<Self, String> {
        let all = candidates(bytes)?;
        if let [only] = all.as_slice() {
            return only.parse();
        }
        let named: Vec<&Candidate> = all.iter().filter(|one| one.name() == name).collect();
        if let ([only], Some(_)) = (named.as_slice(), name) {
            return only.parse();
        }
        let names: Vec<&str> = all.iter().filter_map(Candidate::name).collect();
        Err(format!(
            "it holds {} documents, with the names {names:?}; choose one with --name",
            all.len()
        ))
    }

    fn from_value(value: &Value) -> Result<Self, String> {
        // First, so that the wrong sort of file is not reported as having an unknown field.
        require_field(value, "kind", KIND)?;
        require_field(value, "apiVersion", API_VERSION)?;
        yaml::refuse_empty_keys(value, "")?;
        yaml::refuse_empty_keys(&value["spec"], "spec")?;
        yaml::typed(value, "")
    }
}

fn require_field(document: &Value, key: &str, expected: &str) -> Result<(), String> {
    let found = match document.get(key) {
        Some(value) if value == expected => return Ok(()),
        Some(value) => value.to_string(),
        None => "missing".to_owned(),
    };
    Err(format!("{key} is {found}; write `{key}: {expected}`"))
}

/// A document that has to be a valid policy.
struct Candidate {
    value: Value,
    /// Its place in a file that has several, from 1.
    number: Option<usize>,
}

impl Candidate {
    fn name(&self) -> Option<&str> {
        self.value["metadata"]["name"].as_str()
    }

    fn parse(&self) -> Result<PolicyDocument, String> {
        PolicyDocument::from_value(&self.value).map_err(|why| match self.number {
            Some(number) => format!("document {number}: {why}"),
            None => why,
        })
    }
}

/// Beside a policy, as in a chart's output, other groups' objects are passed over. Whatever may be
/// a misspelt policy is not, since its rules would go missing.
fn candidates(bytes: &[u8]) -> Result<Vec<Candidate>, String> {
    let mut objects = yaml::objects(bytes)?;
    if objects.is_empty() {
        return Err(format!("it is empty; expected a {KIND}"));
    }
    let has_no_policy = objects.iter().all(is_of_another_group);
    if has_no_policy && objects.iter().any(is_of_kyverno) {
        return Err(format!("it is Kyverno's; `sakeeper policy import` wraps it in a {KIND}"));
    }
    // One that is alone is never passed over, so that its error can name the kind that it has.
    if objects.len() == 1 {
        return Ok(vec![Candidate { value: objects.remove(0), number: None }]);
    }
    if has_no_policy {
        return Err(format!("none of its documents is a policy; expected a {KIND}"));
    }
    let mut candidates = Vec::new();
    for (index, value) in objects.into_iter().enumerate() {
        if !is_of_another_group(&value) {
            candidates.push(Candidate { value, number: Some(index + 1) });
        }
    }
    Ok(candidates)
}

fn is_of_another_group(object: &Value) -> bool {
    let Some(kind) = object["kind"].as_str() else { return false };
    let Some(api_version) = object["apiVersion"].as_str() else { return false };
    kind != KIND && !api_version.contains("sakeeper")
}

fn is_of_kyverno(object: &Value) -> bool {
    object["apiVersion"].as_str().is_some_and(|api_version| api_version.starts_with("kyverno.io/"))
}
