//! Which policies a command uses, under which grants, and how it says so.

use crate::ambiguous_words;
use crate::controllers_grants::{
    boundary_of, fullest_status, other_boundary_warning, with_defaults,
};
use crate::flags::PolicyFlags;
use crate::rendered_chart::RenderedChart;
use crate::rights::{ReadablePolicies, readable_policies};
use sakeeper_controller::cluster::{ApiError, Cluster};
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::PolicySet;
use sakeeper_controller::policy_source::{
    DesiredPolicies, DesiredPolicy, LoadFailure, LoadedPolicies, PolicySource, Statuses,
    look_for_peers,
};
use sakeeper_controller::resource::{self, Condition, ServiceAccountPolicy, Status};
use sakeeper_engine::document::KIND;
use sakeeper_engine::model::{Boundary, Grants, PolicyName, Setting, Wanted, printable, quoted};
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
    /// The user may not list the policies, so others may run beside these.
    pub lacks_other_policies: bool,
    /// The rendered chart that the grants came from.
    chart_file: Option<String>,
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
        let mut source = flags.source();
        let may_need_resources =
            source.has_resources() || (!source.files.is_empty() && !grants.is_offline);
        let readable = if may_need_resources { try_reading(&loader.cluster).await } else { None };
        let own_names = names_of_a_team(readable.as_ref());
        // For a team these are all the policies, and its file always stands in for one of them.
        if !own_names.is_empty() && source.names.is_empty() {
            source.all = false;
            source.names.clone_from(&own_names);
        }
        let mut desired = source.read(loader).await?;
        // Before the modules see the settings, since a word may be why they refuse them.
        let mut file_warnings: Vec<String> =
            source.files.iter().flat_map(|file| ambiguous_words::check(file)).collect();
        let subjects: Vec<PolicyName> = (desired.all.iter())
            .filter(|policy| source.files.is_empty() || policy.file.is_some())
            .map(|policy| policy.name.clone())
            .collect();
        let resources = readable.map(|readable| readable.policies).unwrap_or_default();
        let status = controllers_status(&subjects, &desired.statuses, &resources);
        let is_team = !own_names.is_empty();
        if !is_team && !source.all && !status.followed.is_empty() {
            desired = followed_with(&status, &source, loader).await?;
        }
        let chart = RenderedChart::find(&source.files)?;
        let LiveChanges { dropped, boundary_warnings } =
            merge_with_live(&mut desired, chart.as_ref(), &resources);
        for warning in boundary_warnings {
            // The operator may well mean it, so only a team's fails --strict.
            if is_team {
                file_warnings.push(warning);
            } else {
                tracing::warn!("{warning}");
            }
        }
        let grants = match &chart {
            Some(chart) => chart.fill_in(grants),
            None => with_defaults(grants, &status),
        };
        let mut selection = Self::of(desired, loader, grants, version).await?;
        selection.file_warnings = file_warnings;
        selection.lacks_other_policies = is_team;
        selection.chart_file = chart.map(|chart| files::name(&chart.file));
        for used in &mut selection.used {
            used.is_subject = subjects.contains(&used.name);
            if dropped.contains(&used.name) && version == Version::Latest {
                used.source = "no longer in the chart, so it is withdrawn".into();
            }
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
        Ok(Self {
            set,
            statuses,
            used,
            refusals,
            file_warnings: Vec::new(),
            lacks_other_policies: false,
            chart_file: None,
        })
    }

    /// The boundaries of the policies that the command was asked about, if each has one.
    pub fn boundaries(&self) -> Option<Vec<&Arc<Boundary>>> {
        let subjects = self.used.iter().filter(|used| used.is_subject);
        let boundaries: Vec<_> =
            subjects.map(|used| self.set.boundary_of(&used.name)).collect::<Option<_>>()?;
        if boundaries.is_empty() { None } else { Some(boundaries) }
    }

    /// The set, with what the cluster shows of other controllers' policies.
    pub async fn set_with_peers(&self, loader: &Loader) -> anyhow::Result<PolicySet> {
        let client = loader.cluster.client().await?;
        let mut set = self.set.clone();
        set.peers = Arc::new(look_for_peers(&set.peers, &set.names(), client).await);
        Ok(set)
    }

    /// The decision for a namespace that the controller does not watch, if this is one.
    pub fn unwatched(&self, namespace: &str) -> Option<Wanted> {
        let grants = &self.set.grants;
        if grants.covers(namespace) {
            return None;
        }
        Some(Wanted::out_of_scope(format!("it is not in {}", grants.name_of(Setting::NAMESPACES))))
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.used.iter().map(Used::line).collect();
        if let Some(file) = &self.chart_file {
            lines.push(printable(&format!("Grants: those of the Deployment in {file}")));
        }
        lines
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

/// `None` for any failure. If the cluster is needed, a later call reports it.
async fn try_reading(cluster: &Cluster) -> Option<ReadablePolicies> {
    readable_policies(cluster.client().await.ok()?).await.ok()
}

/// For a user who may not list policies: those with a boundary that they may read. Otherwise none.
pub fn names_of_a_team(readable: Option<&ReadablePolicies>) -> Vec<String> {
    let Some(ReadablePolicies { policies, are_all: false }) = readable else { return Vec::new() };
    let bounded = policies.iter().filter(|resource| boundary_of(resource).is_some());
    bounded.map(|resource| resource.name().to_owned()).collect()
}

/// What writing the documents would do to the live policies, beside replacing their specs.
#[derive(Default)]
struct LiveChanges {
    /// The chart's policies that it no longer has.
    dropped: Vec<PolicyName>,
    boundary_warnings: Vec<String>,
}

/// Makes each policy what it would be after `helm upgrade` for a chart, or else after `push`.
fn merge_with_live(
    desired: &mut DesiredPolicies,
    chart: Option<&RenderedChart>,
    resources: &[ServiceAccountPolicy],
) -> LiveChanges {
    let mut changes = LiveChanges::default();
    for policy in &mut desired.all {
        let Some(live) = resources.iter().find(|live| *live.name() == *policy.name) else {
            continue;
        };
        match (policy.file.clone(), chart) {
            (Some(file), Some(chart)) if file == chart.file => {
                if let Some(teams) = chart.with_teams_spec(policy, live) {
                    *policy = teams;
                }
            }
            (Some(file), _) => {
                keep_live_boundary(policy, live);
                let warning = other_boundary_warning(&file, policy.boundary.as_ref(), live);
                changes.boundary_warnings.extend(warning);
            }
            (None, Some(chart)) if chart.would_delete(live) && !policy.orphans => {
                // As a deletion does, which leaves the last generation's refusal behind.
                policy.generation += 1;
                policy.is_withdrawn = true;
                changes.dropped.push(policy.name.clone());
            }
            (None, _) => {}
        }
    }
    changes
}

/// As `push` does, for a document that has none.
fn keep_live_boundary(document: &mut DesiredPolicy, live: &ServiceAccountPolicy) {
    if document.boundary.is_none() {
        document.replace_boundary(boundary_of(live));
    }
}

/// A status that a controller has written, if possible that of a subject. Empty if there is none.
fn controllers_status(
    subjects: &[PolicyName],
    statuses: &Statuses,
    readable: &[ServiceAccountPolicy],
) -> Status {
    let of_subjects = subjects.iter().filter_map(|name| statuses.get_key_value(name));
    let mut candidates = of_subjects.chain(statuses);
    match candidates.find(|(_, status)| status.observed_generation > 0) {
        Some((name, status)) => fullest_status(name, status.clone(), readable),
        None => Status::default(),
    }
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
    more: &PolicySource,
    loader: &Loader,
) -> anyhow::Result<DesiredPolicies> {
    let api = loader.cluster.client().await?.api::<ServiceAccountPolicy>();
    let all = status.followed == ["*"];
    let followed = PolicySource {
        all,
        names: [&status.followed[..], &more.names].concat(),
        ..PolicySource::default()
    };
    // A controller may follow a name that no resource has yet.
    let mut existing = PolicySource { all, files: more.files.clone(), ..PolicySource::default() };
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
