//! What other tools put on an object so that they can find it again, and delete it.

use kube::ResourceExt;
use kube::api::DynamicObject;

/// Of Kyverno, three Secret reflectors, and rbac-manager.
const DOMAINS: [&str; 4] =
    ["kyverno.io", "k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com"];
const KEYS: [&str; 2] = ["app.kubernetes.io/managed-by", "rbac-manager"];
/// A copier passes these on from the source, and one of them repeats the data.
const INHERITED: [&str; 4] =
    ["meta.helm.sh", "argocd.argoproj.io", "toolkit.fluxcd.io", "kubectl.kubernetes.io"];

pub struct Mark<'a> {
    /// `labels` or `annotations`.
    pub map: &'static str,
    pub key: &'a str,
}

/// `more` are keys that the user names.
pub fn on<'a>(object: &'a DynamicObject, is_copy: bool, more: &[String]) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    for (map, entries) in [("labels", object.labels()), ("annotations", object.annotations())] {
        for key in entries.keys() {
            if more.contains(key) || is_known(key, is_copy) {
                marks.push(Mark { map, key });
            }
        }
    }
    marks
}

fn is_known(key: &str, is_copy: bool) -> bool {
    KEYS.contains(&key) || is_under(key, &DOMAINS) || (is_copy && is_under(key, &INHERITED))
}

/// Whether the key's prefix is one of these domains, or a subdomain of one.
fn is_under(key: &str, domains: &[&str]) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return false };
    domains.iter().any(|domain| prefix == *domain || prefix.ends_with(&format!(".{domain}")))
}
