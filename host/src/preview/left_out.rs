//! What a preview leaves out, because the user may not read it or it does not exist.

use super::groups::{group_by, places};
use sakeeper_controller::policy_set::Outcome;
use sakeeper_engine::model::{ManifestKey, PolicyName, ResourceGrant, ResourceName, printable};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct LeftOut {
    pub other_policies: bool,
    /// The boundary may cover namespaces whose names are not known.
    pub unknown_namespaces: bool,
    pub namespaces: Vec<String>,
    /// The namespaces that do not exist, and have no manifest.
    pub missing_namespaces: Vec<String>,
    /// Each with its namespace.
    pub objects: Vec<(String, ResourceGrant)>,
    /// The sources of copies, as in `Secret infra/registry`.
    pub sources: BTreeSet<String>,
}

impl LeftOut {
    pub fn has_namespaces(&self) -> bool {
        self.unknown_namespaces || !self.namespaces.is_empty()
    }

    pub fn has_object(&self, namespace: &str, key: ManifestKey) -> bool {
        let resource = ResourceName::guessed_from(key.kind, key.group);
        self.objects.iter().any(|(place, unread)| {
            place == namespace && unread.resource == resource && unread.covers(key.name)
        })
    }

    /// Takes out of a plan what is only there because of what was not read.
    pub fn trim(&self, namespace: &str, outcome: &mut Outcome, known: &[PolicyName]) {
        let plan = &mut outcome.plan;
        plan.changes.retain(|change| {
            let object = &change.object;
            let key = ManifestKey { kind: object.kind, name: &object.name, group: object.group };
            !self.has_object(namespace, key)
        });
        // Whatever names none of the known policies may be wanted by another.
        if self.other_policies {
            plan.changes.retain(|change| change.policies.iter().any(|name| known.contains(name)));
            plan.notes.retain(|note| known.iter().any(|name| note.names(name)));
        }
    }

    /// Each finishes the sentence "This leaves out".
    pub fn sentences(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.other_policies {
            lines
                .push("other policies, which you may not read, and which may overrule this".into());
        }
        if self.unknown_namespaces {
            lines.push(
                "any other namespaces in the boundary, since you may not list namespaces; name \
                 them with --namespaces"
                    .into(),
            );
        }
        if !self.namespaces.is_empty() {
            let places = places(self.namespaces.iter());
            lines.push(format!(
                "everything {places}, where you may not get the namespace or list its accounts"
            ));
        }
        for name in &self.missing_namespaces {
            lines.push(format!("namespace {name}, which does not exist"));
        }
        for alike in group_by(self.objects.iter(), |(_, unread)| unread.to_string()) {
            let (_, unread) = alike[0];
            let places = places(alike.iter().map(|(namespace, _)| namespace));
            lines.push(format!("{unread} {places}, which you may not list"));
        }
        for source in &self.sources {
            lines.push(format!("new and changed copies of {source}, which you may not read"));
        }
        lines.iter().map(|line| printable(line)).collect()
    }
}

/// For a terminal.
pub fn left_out_lines(sentences: &[String]) -> Vec<String> {
    sentences.iter().map(|sentence| format!("This leaves out {sentence}.")).collect()
}
