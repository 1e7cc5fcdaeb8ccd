//! Finds the bindings whose role does not exist. The API server takes them, and they allow nothing.

use super::view::is_new;
use k8s_openapi::api::rbac::v1 as rbac;
use kube::api::ListParams;
use sakeeper_controller::cluster::{ApiError, Client, list_readable};
use sakeeper_controller::policy_set::Outcome;
use sakeeper_engine::model::{ManifestKey, Note, Reason, Role, Wanted, printable};
use sakeeper_engine::objects::Snapshot;
use std::collections::{BTreeSet, HashMap, HashSet};

pub struct RoleCheck<'a> {
    client: &'a Client,
    /// Whether each exists. `None` if it cannot be read.
    cluster_roles: HashMap<String, Option<bool>>,
    /// The namespaces that have a Role of each name. `None` if they cannot be listed.
    roles: HashMap<String, Option<HashSet<String>>>,
    /// Those that the log has named.
    unread: BTreeSet<String>,
}

impl<'a> RoleCheck<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self {
            client,
            cluster_roles: HashMap::new(),
            roles: HashMap::new(),
            unread: BTreeSet::new(),
        }
    }

    /// Adds a note for each role that is missing.
    pub async fn check(&mut self, snapshot: &Snapshot, outcome: &mut Outcome) {
        let wanted = outcome.decision.wanted.clone();
        let mut seen = HashSet::new();
        for role in roles_in(&wanted).filter(|role| seen.insert(*role)) {
            if is_on_its_way(role, &wanted, snapshot) {
                continue;
            }
            match self.exists(role, snapshot.name()).await {
                Some(true) => {}
                Some(false) => outcome.plan.notes.push(note(role, outcome)),
                None => self.report_unread(role),
            }
        }
    }

    fn report_unread(&mut self, role: &Role) {
        let role = printable(&role.to_string());
        if self.unread.insert(role.clone()) {
            tracing::info!("{role} cannot be read, so nothing shows whether it exists");
        }
    }

    async fn exists(&mut self, role: &Role, namespace: &str) -> Option<bool> {
        let name = role.name();
        if let Role::ClusterRole(_) = role {
            if !self.cluster_roles.contains_key(name) {
                let found = self.client.api::<rbac::ClusterRole>().get(name).await;
                self.cluster_roles.insert(name.to_owned(), is_found(found));
            }
            return *self.cluster_roles.get(name)?;
        }
        if !self.roles.contains_key(name) {
            let namespaces = self.namespaces_with_role(name).await;
            self.roles.insert(name.to_owned(), namespaces);
        }
        match self.roles.get(name)? {
            Some(namespaces) => Some(namespaces.contains(namespace)),
            None => is_found(self.client.api_in::<rbac::Role>(namespace).get(name).await),
        }
    }

    /// One call, where asking each namespace could take thousands.
    async fn namespaces_with_role(&self, name: &str) -> Option<HashSet<String>> {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let roles = list_readable(self.client.api::<rbac::Role>(), &named).await.ok()?;
        Some(roles.into_iter().filter_map(|role| role.metadata.namespace).collect())
    }
}

/// `None` if the call failed.
fn is_found<K>(reply: kube::Result<K>) -> Option<bool> {
    ApiError::unless_gone(reply).ok().map(|found| found.is_some())
}

fn roles_in(wanted: &Wanted) -> impl Iterator<Item = &Role> {
    let of_accounts = wanted.accounts.iter().flat_map(|account| &account.roles);
    of_accounts.chain(wanted.bindings.iter().map(|binding| &binding.role))
}

/// Whether a policy makes the Role, or it may come with a namespace that does not exist yet.
fn is_on_its_way(role: &Role, wanted: &Wanted, snapshot: &Snapshot) -> bool {
    let Role::Role(name) = role else { return false };
    let key = ManifestKey { kind: "Role", name, group: "rbac.authorization.k8s.io" };
    is_new(snapshot) || wanted.object(key).is_some()
}

fn note(role: &Role, outcome: &Outcome) -> Note {
    let mut policies = Vec::new();
    if outcome.answers.len() > 1 {
        for answer in outcome.answers.iter().flatten() {
            let Ok(wanted) = &answer.decision else { continue };
            if roles_in(wanted).any(|bound| bound == role) {
                policies.push(answer.input.policy.clone());
            }
        }
    }
    let text = format!(
        "{role} does not exist, so a binding to it allows nothing; create it, or correct its name"
    );
    Note::new(Reason::RoleMissing, text).of(&policies)
}
