//! Which policies a command uses, under which grants, and how it says so.

use crate::ambiguous_words;
use crate::flags::PolicyFlags;
use sakeeper_controller::cluster::{ApiError, Cluster};
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::PolicySet;
use sakeeper_controller::policy_source::{
    DesiredPolicies, DesiredPolicy, LoadFailure, LoadedPolicies, PolicySource, Statuses,
    look_for_peers,
};
use sakeeper_controller::resource::{self, Condition, ServiceAccountPolicy, Status};
use sakeeper_engine::document::KIND;
use sakeeper_engine::model::{Grants, PolicyName, printable, quoted};
use sakeeper_modules::files;
use serde::Serialize;
use std::sync::Arc;

pub struct Selection {
    pub set: PolicySet,
    pub statuses: Statuses,
    pub used: Vec<Used>,
    pub refusals: Vec<RefusedPolicy>,
    /// About how the policies' files are written.
    pub file_warnings: Vec<String>,
}

/// What stands between a policy as it is written and its serving.
pub struct RefusedPolicy {
    pub policy: PolicyName,
    pub message: String,
}

/// One policy, and where it came from.
#[derive(Clone, Serialize)]
pub struct Used {
    pub name: PolicyName,
    pub source: String,
    /// Whether the command was asked about it, rather than having it along.
    #[serde(skip)]
    pub is_subject: bool,
}

/// Which version of a resource to take.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Latest,
    Serving,
}

impl Selection {
    /// A resource comes with the others that its controller follows, and with that one's grants.
    pub async fn load(
        flags: &PolicyFlags,
        loader: &Loader,
        grants: Grants,
        version: Version,
    ) -> anyhow::Result<Self> {
        let source = flags.source();
        let mut desired = source.read(loader).await?;
        // Before the modules see the settings, since a word may be why they refuse them.
        let file_warnings =
            source.files.iter().flat_map(|file| ambiguous_words::check(file)).collect();
        let subjects: Vec<PolicyName> = (desired.all.iter())
            .filter(|policy| source.files.is_empty() || policy.file.is_some())
            .map(|policy| policy.name.clone())
            .collect();
        let status = controllers_status(&subjects, &desired.statuses);
        if !source.all && !status.followed.is_empty() {
            desired = followed_with(&status, &source.names, loader).await?;
        }
        let grants = with_defaults(grants, &status);
        let mut selection = Self::of(desired, loader, grants, version).await?;
        selection.file_warnings = file_warnings;
        for used in &mut selection.used {
            used.is_subject = subjects.contains(&used.name);
            if !flags.are_given() {
                used.source =
                    "no policy was given, so this is a bare `default` in every namespace".into();
            }
        }
        Ok(selection)
    }

    /// A document that does not load is an error. A resource among others keeps what it had.
    pub async fn of(
        mut desired: DesiredPolicies,
        loader: &Loader,
        grants: Grants,
        version: Version,
    ) -> anyhow::Result<Self> {
        let mut used = Vec::new();
        let mut refusals = Vec::new();
        let are_several = desired.all.len() > 1;
        for policy in &mut desired.all {
            let name = policy.name.clone();
            let latest = policy.generation;
            let refusal = refusal_to_show(desired.statuses.get(&name), latest, version);
            if let Some(Condition { reason, message, .. }) = refusal {
                let message =
                    format!("{KIND} {name}: generation {latest} is refused ({reason}): {message}");
                refusals.push(RefusedPolicy { policy: name.clone(), message: printable(&message) });
            }
            if let Some(accepted) = policy.as_accepted()
                && (version == Version::Serving || (refusal.is_some() && are_several))
            {
                *policy = accepted;
            }
            used.push(Used { source: source_of(policy, latest), name, is_subject: false });
        }
        let LoadedPolicies { set, statuses, failures } = desired.load(loader, grants).await?;
        for LoadFailure { desired, error, .. } in failures {
            if desired.file.is_some() {
                return Err(error);
            }
            refusals.retain(|refused| refused.policy != desired.name);
            let message = format!("{error:#}; it keeps what it had");
            refusals.push(RefusedPolicy { policy: desired.name, message });
        }
        Ok(Self { set, statuses, used, refusals, file_warnings: Vec::new() })
    }

    /// The set, with what the cluster shows of other controllers' policies.
    pub async fn set_with_peers(&self, loader: &Loader) -> anyhow::Result<PolicySet> {
        let client = loader.cluster.client().await?;
        let mut set = self.set.clone();
        set.peers = Arc::new(look_for_peers(&set.peers, &set.names(), client).await);
        Ok(set)
    }

    pub fn lines(&self) -> Vec<String> {
        self.used.iter().map(Used::line).collect()
    }
}

impl Used {
    fn line(&self) -> String {
        let Self { name, source, .. } = self;
        if name.is_empty() {
            printable(&format!("Policy: {source}"))
        } else {
            printable(&format!("Policy {name}: {source}"))
        }
    }
}

/// A status that a controller has written, if possible that of a subject. Empty if there is none.
fn controllers_status(subjects: &[PolicyName], statuses: &Statuses) -> Status {
    let of_subjects = subjects.iter().filter_map(|name| statuses.get(name));
    let mut candidates = of_subjects.chain(statuses.values());
    candidates.find(|status| status.observed_generation > 0).cloned().unwrap_or_default()
}

fn refusal_to_show(status: Option<&Status>, latest: u64, version: Version) -> Option<&Condition> {
    let refusal = status?.refusal_of(latest)?;
    // A plan of the latest version shows its hold for itself.
    if refusal.reason == resource::HELD && version == Version::Latest {
        return None;
    }
    Some(refusal)
}

fn source_of(policy: &DesiredPolicy, latest: u64) -> String {
    let used = policy.generation;
    if let Some(file) = &policy.file {
        files::name(file)
    } else if policy.uid.is_empty() {
        "the built-in, with the scope from the flags".to_owned()
    } else if policy.is_withdrawn {
        "in the cluster, deleted and being withdrawn".to_owned()
    } else if used == latest {
        format!("in the cluster, generation {used}")
    } else {
        format!("in the cluster, generation {used}, which is serving in place of {latest}")
    }
}

/// The resources that the controller which wrote this status follows, and `more`.
pub async fn followed_with(
    status: &Status,
    more: &[String],
    loader: &Loader,
) -> anyhow::Result<DesiredPolicies> {
    let api = loader.cluster.client().await?.api::<ServiceAccountPolicy>();
    let all = status.followed == ["*"];
    let followed =
        PolicySource { all, names: [&status.followed, more].concat(), ..PolicySource::default() };
    // A controller may follow a name that no resource has yet.
    let mut existing = PolicySource { all, ..PolicySource::default() };
    if !all {
        for name in &followed.names {
            if ApiError::unless_gone(api.get(name).await)?.is_some() {
                existing.names.push(name.clone());
            }
        }
    }
    let peers = followed.peers();
    if !existing.has_resources() {
        return Ok(DesiredPolicies { all: Vec::new(), statuses: Statuses::new(), peers });
    }
    Ok(DesiredPolicies { peers, ..existing.read(loader).await? })
}

/// Each sort of grant that no flag gives is the controller's, as its status has it.
pub fn with_defaults(mut grants: Grants, status: &Status) -> Grants {
    fn fill<T: std::str::FromStr>(given: &mut Vec<T>, stored: &[String]) {
        if given.is_empty() {
            given.extend(stored.iter().filter_map(|text| text.parse().ok()));
        }
    }
    grants.revoke_bindings |= status.revoke_bindings;
    // What the controller lacks it refuses, also for a command that would allow everything.
    grants.lenient &= status.observed_generation == 0;
    fill(&mut grants.namespaces, &status.namespaces);
    fill(&mut grants.roles, &status.allowed_roles);
    fill(&mut grants.subjects, &status.allowed_subjects);
    fill(&mut grants.secrets, &status.allowed_secrets);
    fill(&mut grants.revoke_secrets, &status.revoke_secrets);
    fill(&mut grants.config_maps, &status.allowed_config_maps);
    fill(&mut grants.resources, &status.allowed_resources);
    fill(&mut grants.revoke_resources, &status.revoke_resources);
    if grants.protected_namespaces.is_none() {
        grants.protected_namespaces.clone_from(&status.protected_namespaces);
    }
    grants
}

/// For a command that was given no policy: those in the cluster, and what to type instead.
pub async fn overlooked(flags: &PolicyFlags, cluster: &Cluster) -> Option<String> {
    if flags.are_given() {
        return None;
    }
    let client = cluster.client().await.ok()?;
    let resources = resource::list(client).await.ok()?;
    let names: Vec<&str> = resources.iter().map(ServiceAccountPolicy::name).collect();
    let followed: Vec<&str> = resources
        .iter()
        .filter(|resource| resource.status().observed_generation > 0)
        .map(ServiceAccountPolicy::name)
        .collect();
    let choice = match (&names[..], &followed[..]) {
        ([], _) => return None,
        (_, [only]) | ([only], _) => format!("--policy-name {only}"),
        _ => "--all-policies".to_owned(),
    };
    Some(format!(
        "no policy was given, so this ignores the cluster's {KIND} {}; run `{} {choice}`",
        names.join(", "),
        typed_command()
    ))
}

/// The command line of this process, quoted for a shell.
pub fn typed_command() -> String {
    let mut command = "sakeeper".to_owned();
    for argument in std::env::args_os().skip(1) {
        command += &format!(" {}", quoted(argument.to_string_lossy()));
    }
    command
}
