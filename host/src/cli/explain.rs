//! Why one namespace has, or does not have, something.

use super::Exit;
use super::eval::Entry;
use super::flags::values::namespace_name;
use super::output::decision_lines;
use super::preview::{PlannedChange, Preview, of_changes};
use super::selection::{Selection, Used, Version, overlooked};
use crate::cluster::{Caches, Client, Watches};
use crate::kinds::{Managed, RoleBinding, SecretCopy, ServiceAccount, Snapshot};
use crate::model::{Grants, Note, PolicyName, Reason, RuleResult, Wanted, printable};
use crate::modules::Modules;
use anyhow::Context;
use console::style;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(value_parser = namespace_name)]
    namespace: String,
    #[command(flatten)]
    inputs: super::plan::Inputs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    #[serde(flatten)]
    entry: Entry,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<Note>,
    policies: Vec<Used>,
    rules: Vec<Rule>,
    existing: Vec<Object>,
    /// What is not yet as it is wanted.
    changes: Vec<PlannedChange>,
    failed_writes: Vec<FailedWrite>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Rule {
    policy: PolicyName,
    #[serde(flatten)]
    result: RuleResult,
}

#[derive(Serialize)]
struct Object {
    kind: &'static str,
    name: String,
    /// Whether it carries anything of sakeeper's.
    managed: bool,
    terminating: bool,
}

#[derive(Serialize)]
struct FailedWrite {
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
}

pub async fn run(Options { namespace: name, inputs }: Options) -> anyhow::Result<Exit> {
    let modules = inputs.modules.open()?;
    let selection =
        Selection::load(&inputs.policy, &modules, inputs.grants, Version::Serving).await?;
    let mut found = Explanation { policies: selection.used.clone(), ..Explanation::default() };
    found.warnings.extend(selection.refusals.iter().map(|(_, text)| text.clone()));
    let decision = match selection.engine.grants.covers(&name) {
        true => found.look_at(&name, &selection, &modules).await?,
        false => Wanted::out_of_scope("it is not in --namespaces".to_owned()),
    };
    found.entry = Entry::new(&name, &decision, true);
    found.warnings.extend(overlooked(&inputs.policy, &modules.cluster).await);
    inputs.output.show(&found, || [selection.lines(), found.lines(&name, &decision)].concat())?;
    found.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(Exit::Clean)
}

impl Explanation {
    async fn look_at(
        &mut self,
        name: &str,
        selection: &Selection,
        modules: &Modules,
    ) -> anyhow::Result<Wanted> {
        let (engine, client) =
            (&selection.engine_with_peers(modules).await?, modules.cluster.client().await?);
        let only = Grants { namespaces: vec![name.to_owned()], ..Grants::clone(&engine.grants) };
        let caches = Caches::fill(&Watches::new(client.clone(), None), &only, true).await?;
        let snapshot = caches
            .snapshot(name)
            .context(format!("namespace {name} does not exist or is being deleted"))?;
        let outcome = engine.run(&snapshot);
        if let (Some(error), [_]) = (outcome.failures().next(), engine.members()) {
            return Err(error.clone().into());
        }
        let decision = Wanted::clone(&outcome.decision);
        for answer in outcome.answers.iter().flatten() {
            let out_of_scope = answer.decision.as_ref().ok().and_then(|it| it.out_of_scope.clone());
            let scope = out_of_scope.filter(|_| decision.in_scope());
            let scope = scope.map(|reason| RuleResult {
                name: "scope".into(),
                reason,
                ..RuleResult::default()
            });
            let results = scope.into_iter().chain(answer.rules().unwrap_or_default());
            self.rules.extend(
                results.map(|result| Rule { policy: answer.question.policy.clone(), result }),
            );
        }
        self.existing.extend(
            objects::<ServiceAccount>(&snapshot)
                .chain(objects::<RoleBinding>(&snapshot))
                .chain(objects::<SecretCopy>(&snapshot)),
        );
        self.notes
            .extend(outcome.plan.notes.into_iter().filter(|it| it.reason != Reason::PolicyProblem));
        let removes = outcome
            .plan
            .changes
            .iter()
            .any(|change| change.removes || !change.counts_for.is_empty());
        self.changes = PlannedChange::all(&snapshot, outcome.plan.changes, Vec::new());
        // Whether a removal is held depends on all the others.
        if removes {
            match Preview::of(selection, modules).await {
                Ok(mut all) => {
                    self.changes = all.changes.extract_if(.., |it| it.namespace == name).collect();
                    if self.changes.iter().any(|it| it.held) {
                        let advice = all.advice(&selection.statuses, &modules.cluster.flags());
                        let advice = advice
                            .chunks(2)
                            .filter_map(|pair| pair.last().cloned())
                            .collect::<Vec<_>>()
                            .join(" ");
                        self.notes.push(Note::new(
                            Reason::RemovalHeld,
                            format!(
                                "maxRemovals holds these with those in other namespaces. {advice}"
                            ),
                        ));
                    }
                }
                Err(error) => {
                    self.warnings.push(format!("the removals may be held, but {error:#}"))
                }
            }
        }
        if self.changes.iter().any(|it| !it.held) {
            self.find_failed_writes(name, selection, client).await;
        }
        Ok(decision)
    }

    /// The last for each object that is still to be written. The status lists only some namespaces.
    async fn find_failed_writes(&mut self, name: &str, selection: &Selection, client: &Client) {
        let chosen = kube::api::ListParams::default().fields("reason=WriteFailed,source=sakeeper");
        let mut events =
            client.api_in::<Event>(name).list(&chosen).await.map(|it| it.items).unwrap_or_else(
                |error| {
                    let error = crate::cluster::ApiError::from(error);
                    self.warnings.push(format!("a write may have failed, but {error}"));
                    Vec::new()
                },
            );
        events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp.clone()));
        let events = events
            .into_iter()
            .filter_map(|it| Some((it.message?, it.last_timestamp.map(|time| time.0.to_string()))));
        let listed = selection.statuses.values().flat_map(|status| &status.failures);
        let listed = listed.filter(|it| it.namespace == name && it.reason == "WriteFailed");
        let all = Vec::from_iter(listed.map(|it| (it.message.clone(), None)).chain(events));
        for change in self.changes.iter().filter(|it| !it.held) {
            let target = format!("{}s {:?}", change.kind.to_lowercase(), change.name);
            let last = all.iter().find(|(message, _)| message.contains(&target));
            self.failed_writes.extend(last.map(|(message, time)| FailedWrite {
                message: printable(message),
                time: time.clone(),
            }));
        }
    }

    fn state(&self, kind: &str, name: &str) -> String {
        let found = self.existing.iter().find(|it| it.kind == kind && it.name == name);
        let is_pending = self.changes.iter().any(|it| it.kind == kind && it.name == name);
        let state = match found {
            None => style("missing").red(),
            Some(it) if it.terminating => style("deleted, and held by a finalizer").red(),
            Some(_) if is_pending => style("differs").yellow(),
            Some(it) if !it.managed && kind != "ServiceAccount" => style("someone else's").yellow(),
            Some(_) => style("exists").green(),
        };
        format!(": {state}")
    }

    fn lines(&self, name: &str, decision: &Wanted) -> Vec<String> {
        let mut lines = decision_lines(name, decision, |kind, name| self.state(kind, name));
        for Note { reason, message, .. } in &self.notes {
            lines.push(format!("  {} {message}", style(format!("{reason:?}:")).yellow()));
        }
        let rules = self.rules.iter().flat_map(|Rule { policy, result }| {
            let whose =
                if self.policies.len() > 1 { format!("policy {policy}: ") } else { String::new() };
            let verdict = if result.applies {
                "applies".to_owned()
            } else {
                format!("does not match: {}", result.reason)
            };
            let remarks = result.remarks.iter().map(|remark| format!("  {remark}"));
            std::iter::once(format!("{whose}{} {verdict}", result.name)).chain(remarks)
        });
        let others = self
            .existing
            .iter()
            .filter(|it| it.kind == "ServiceAccount" && decision.account(&it.name).is_none());
        let failed = self.failed_writes.iter().map(|FailedWrite { message, time }| {
            time.as_ref().map_or(message.clone(), |time| format!("{message} (at {time})"))
        });
        let sections = [
            ("Rules", rules.collect()),
            (
                "Accounts that no policy wants anything of",
                others.map(|it| it.name.clone()).collect(),
            ),
            ("Still to change", of_changes(self.changes.iter())),
            ("Last failed write", failed.collect()),
        ];
        for (title, body) in
            sections.into_iter().filter(|(_, body): &(_, Vec<String>)| !body.is_empty())
        {
            lines.push(style(format!("{title}:")).bold().to_string());
            lines.extend(body.iter().map(|line| format!("  {line}")));
        }
        lines
    }
}

fn objects<K: Managed>(snapshot: &Snapshot) -> impl Iterator<Item = Object> {
    snapshot.all::<K>().iter().map(|it| Object {
        kind: K::Api::KIND,
        name: it.meta().name.clone(),
        managed: it.is_marked(),
        terminating: it.meta().terminating,
    })
}
