//! What other tools put on an object so that they can find it again, and delete it.

use serde_json::Value;

/// Of Kyverno, three Secret reflectors, and rbac-manager.
const DOMAINS: [&str; 4] =
    ["kyverno.io", "k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com"];
const KEYS: [&str; 2] = ["app.kubernetes.io/managed-by", "rbac-manager"];
/// A copier passes these on from the source, and one of them repeats the data.
const INHERITED: [&str; 4] =
    ["meta.helm.sh", "argocd.argoproj.io", "toolkit.fluxcd.io", "kubectl.kubernetes.io"];

/// Each with its map, `labels` or `annotations`. `more` are keys that the user names.
pub fn on<'a>(
    metadata: &'a Value,
    is_copy: bool,
    more: &[String],
) -> Vec<(&'static str, &'a String)> {
    let is_mark = |key: &&String| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_within = |it: &&str| domain == *it || domain.ends_with(&format!(".{it}"));
        KEYS.contains(&key.as_str())
            || more.contains(key)
            || DOMAINS.iter().any(is_within)
            || (is_copy && INHERITED.iter().any(is_within))
    };
    let keys = |map| {
        metadata[map]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .filter(is_mark)
            .map(move |key| (map, key))
    };
    keys("labels").chain(keys("annotations")).collect()
}
