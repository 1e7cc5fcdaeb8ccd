//! The labels and annotations by which a tool claims an object.
//!
//! A copy must not inherit them from its source. Argo CD would prune a copy that has its tracking
//! label, and some of these annotations repeat all of the source's data.

use super::{Metadata, OwnMetadata};

/// Every key under these prefixes, or under their subdomains.
const DOMAINS: [&str; 20] = [
    "applyset.kubernetes.io",
    "argocd.argoproj.io",
    "cert-manager.io",
    "config.k8s.io",
    "config.kubernetes.io",
    "configmanagement.gke.io",
    "configsync.gke.io",
    "external-secrets.io",
    "helm.sh",
    "k8s.emberstack.com",
    "kapp.k14s.io",
    "kubectl.kubernetes.io",
    "kubed.appscode.com",
    "kyverno.io",
    "objectset.rio.cattle.io",
    "replicator.v1.mittwald.de",
    "sakeeper.dev",
    "sealedsecrets.bitnami.com",
    "secretgen.carvel.dev",
    "toolkit.fluxcd.io",
];
const KEYS: [&str; 6] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "banzaicloud.com/last-applied",
    "kubernetes.io/service-account.name",
    "kubernetes.io/service-account.uid",
    "rbac-manager",
];
/// These say what an object is for, and not whose it is.
const EXCEPTIONS: [&str; 2] =
    ["argocd.argoproj.io/secret-type", "cert-manager.io/allow-direct-injection"];

/// These tell a tool how to treat this one object, and several keep it from being pruned.
const INSTRUCTIONS: [&str; 9] = [
    "argocd.argoproj.io/compare-options",
    "argocd.argoproj.io/sync-options",
    "argocd.argoproj.io/sync-wave",
    "cert-manager.io/cluster-issuer",
    "cert-manager.io/issuer",
    "helm.sh/resource-policy",
    "kustomize.toolkit.fluxcd.io/prune",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "kustomize.toolkit.fluxcd.io/ssa",
];

/// Whether `adopt` takes it off, as another tool's claim on the object.
pub fn marks_ownership(key: &str) -> bool {
    is_tool_mark(key) && !INSTRUCTIONS.contains(&key) && !key.starts_with("sakeeper.dev/")
}

pub fn is_tool_mark(key: &str) -> bool {
    if EXCEPTIONS.contains(&key) {
        return false;
    }
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_under = |domain: &&str| {
        prefix.strip_suffix(*domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    KEYS.contains(&key) || DOMAINS.iter().any(is_under)
}

/// What `copyMetadata` takes from a source.
pub fn without_tool_marks(source: &Metadata) -> OwnMetadata {
    let mut copied =
        OwnMetadata { labels: source.labels.clone(), annotations: source.annotations.clone() };
    copied.labels.retain(|key| !is_tool_mark(key));
    copied.annotations.retain(|key| !is_tool_mark(key));
    copied
}
