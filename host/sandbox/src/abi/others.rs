//! What a guest sends as a `wanted-object`: objects of any kind, copies with options, bindings
//! that expire, and its rules.
//!
//! docs/interface.md gives the form of each one's `fields`.

use super::bindings::wit;
use sakeeper_engine::model::{
    Body, KeptBinding, OwnMetadata, Role, RuleResult, StringMap, Subject, Wanted, WantedBinding,
    WantedCopy, WantedManifest, parse_time, printable,
};
use serde::Deserialize;
use serde_json::{Map, Value};

const OWN_GROUP: &str = "sakeeper.dev/";
pub const CONFIG_MAP_COPY: &str = "ConfigMapCopy";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CopyFields {
    from: String,
    keys: Option<Vec<String>>,
    labels: StringMap,
    annotations: StringMap,
    copy_metadata: bool,
    if_not_present: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ManifestMetadata {
    name: Option<String>,
    labels: StringMap,
    annotations: StringMap,
    /// `kubectl create --dry-run` prints it as null.
    creation_timestamp: (),
}

/// The whole binding comes this way, so that a host which knows no expiry grants nothing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct BindingFields {
    role: Role,
    subjects: Vec<Subject>,
    #[serde(default)]
    labels: StringMap,
    #[serde(default)]
    annotations: StringMap,
    expires_at: String,
}

/// Adds it to the decision, or else a problem.
pub fn add(object: wit::WantedObject, namespace: &str, decision: &mut Wanted) {
    let is_own = object.api_version.starts_with(OWN_GROUP);
    let added = match object.kind.as_str() {
        "Rule" if is_own => return decision.rules.push(rule_result(&object)),
        "Binding" if is_own => {
            binding(&object, namespace).map(|binding| decision.bindings.push(binding))
        }
        "KeptBinding" if is_own => {
            kept_binding(&object, namespace).map(|kept| decision.protected.bindings.push(kept))
        }
        "SecretCopy" if is_own => copy(&object).map(|copy| decision.secrets.push(copy)),
        CONFIG_MAP_COPY if is_own => copy(&object).map(|copy| decision.config_maps.push(copy)),
        _ if is_own => Err("this sakeeper does not manage that kind".to_owned()),
        _ => manifest(&object).map(|manifest| decision.objects.push(manifest)),
    };
    if let Err(why) = added {
        decision.problems.push(format!("{} {} is refused: {why}", object.kind, object.name));
        // A refusal removes no guardrail.
        decision.protected.accounts = true;
        decision.protected.objects.push((object.kind, object.name));
    }
}

fn rule_result(object: &wit::WantedObject) -> RuleResult {
    let fields: RuleResult = serde_json::from_str(&object.fields).unwrap_or_default();
    RuleResult {
        name: printable(&object.name),
        applies: fields.applies,
        optional: fields.optional,
        reason: printable(&object.reason),
        remarks: fields.remarks.iter().map(|remark| printable(remark)).collect(),
    }
}

fn binding(object: &wit::WantedObject, namespace: &str) -> Result<WantedBinding, String> {
    let fields: BindingFields =
        serde_json::from_str(&object.fields).map_err(|why| why.to_string())?;
    let mut subjects = Vec::new();
    for Subject { kind, name, namespace: home } in fields.subjects {
        if !["User", "Group", "ServiceAccount"].contains(&kind.as_str()) {
            return Err(format!("{kind:?} is not a kind of subject"));
        }
        subjects.push(Subject::new(&kind, name, Some(home), namespace));
    }
    Ok(WantedBinding {
        name: object.name.clone(),
        role: fields.role,
        subjects,
        labels: fields.labels,
        annotations: fields.annotations,
        expires_at: Some(
            parse_time(&fields.expires_at).map_err(|why| format!("expiresAt: {why}"))?,
        ),
        reason: printable(&object.reason),
    })
}

fn kept_binding(object: &wit::WantedObject, namespace: &str) -> Result<KeptBinding, String> {
    let WantedBinding { name, role, subjects, expires_at, .. } = binding(object, namespace)?;
    Ok(KeptBinding { name, role: Some(role), subjects: Some(subjects), expires_at })
}

fn copy(object: &wit::WantedObject) -> Result<WantedCopy, String> {
    let fields: CopyFields = serde_json::from_str(&object.fields).map_err(|why| why.to_string())?;
    Ok(WantedCopy {
        name: object.name.clone(),
        source: fields.from,
        keys: fields.keys,
        metadata: OwnMetadata { labels: fields.labels, annotations: fields.annotations },
        copy_metadata: fields.copy_metadata,
        if_not_present: fields.if_not_present,
        reason: printable(&object.reason),
    })
}

fn manifest(object: &wit::WantedObject) -> Result<WantedManifest, String> {
    let mut fields: Map<String, Value> = serde_json::from_str(&object.fields)
        .map_err(|why| format!("its fields are not a JSON object: {why}"))?;
    let if_not_present = match fields.remove("ifNotPresent") {
        None | Some(Value::Null) => false,
        Some(Value::Bool(given)) => given,
        Some(_) => return Err("ifNotPresent must be true or false".to_owned()),
    };
    let metadata =
        Option::<ManifestMetadata>::deserialize(fields.remove("metadata").unwrap_or_default())
            .map_err(|why| {
                format!("its metadata may have only a name, labels and annotations: {why}")
            })?
            .unwrap_or_default();
    if metadata.name.is_some_and(|name| name != object.name) {
        return Err("its metadata has another name".to_owned());
    }
    Ok(WantedManifest {
        api_version: object.api_version.clone(),
        kind: object.kind.clone(),
        name: object.name.clone(),
        metadata: OwnMetadata { labels: metadata.labels, annotations: metadata.annotations },
        body: Body::new(fields),
        if_not_present,
        reason: printable(&object.reason),
    })
}
