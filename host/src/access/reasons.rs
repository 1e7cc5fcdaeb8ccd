//! What only the policies can add to the rows: why each is wanted, or why it is there although it is not.
//!
//! An auditor may have the right to list bindings and no other, so whatever fails here is only a warning.

use super::rows::{Mark, Row};
use crate::flags::PolicyFlags;
use crate::preview::Preview;
use crate::selection::{Selection, Version};
use sakeeper_controller::caches::Caches;
use sakeeper_controller::cluster::Watches;
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::{Answer, Outcome};
use sakeeper_engine::kinds::binding::reason_in;
use sakeeper_engine::model::{Grants, Owner, PolicyName, printable};
use sakeeper_engine::objects::AccessChange;
use std::collections::{BTreeSet, HashSet};

pub struct Reasons<'a> {
    pub loader: &'a Loader,
    /// From the flags.
    pub grants: &'a Grants,
    /// Those that were listed. Empty for all.
    pub namespaces: &'a [String],
}

impl Reasons<'_> {
    /// Asks the policies that the flags give, or else the resources that the records name.
    pub async fn add_to(&self, rows: &mut [Row], flags: &PolicyFlags) {
        if flags.are_given() {
            self.ask_or_warn(rows, flags).await;
            return;
        }
        let owners: BTreeSet<Owner> = rows.iter().flat_map(|row| row.owners.clone()).collect();
        let mut asked = Vec::new();
        for owner in owners.iter().filter(|owner| !owner.is_from_file()) {
            // A resource comes with the others that its controller follows.
            if !asked.contains(&owner.name) {
                asked.extend(self.ask_or_warn(rows, &PolicyFlags::named(&owner.name)).await);
            }
        }
        if owners.iter().any(Owner::is_from_file) {
            tracing::warn!(
                "reasons and notes are missing for policies that run from files; \
                 add their controller's --policy and grants"
            );
        }
    }

    /// Returns the policies that it has asked.
    async fn ask_or_warn(&self, rows: &mut [Row], flags: &PolicyFlags) -> Vec<PolicyName> {
        self.ask(rows, flags).await.unwrap_or_else(|error| {
            tracing::warn!(
                "reasons and notes may be missing: {}",
                printable(&format!("{error:#}"))
            );
            Vec::new()
        })
    }

    async fn ask(&self, rows: &mut [Row], flags: &PolicyFlags) -> anyhow::Result<Vec<PolicyName>> {
        let serving =
            Selection::load(flags, self.loader, self.grants.clone(), Version::Serving).await?;
        for refused in &serving.refusals {
            tracing::warn!("{}", refused.message);
        }
        let set = serving.set_with_peers(self.loader).await?;
        let caches = self.read_cluster(&set.grants).await?;
        for rows_here in rows.chunk_by_mut(|a, b| a.namespace == b.namespace) {
            if let Some(first) = rows_here.first()
                && set.grants.covers(&first.namespace)
                && let Some(snapshot) = caches.snapshot(&first.namespace)
            {
                let outcome = set.preview(&snapshot).await;
                for row in rows_here.iter_mut().filter(|row| row.note.is_none()) {
                    explain(row, &outcome);
                }
            }
        }
        // A version that is held whole is among the refusals.
        let is_any_due = rows.iter().any(|row| row.note == Some(Mark::RemovalDue));
        if is_any_due || !serving.refusals.is_empty() {
            self.mark_held(rows, flags).await?;
        }
        Ok(set.names())
    }

    /// Only namespaces, accounts and bindings, so that it takes no right to read a Secret.
    async fn read_cluster(&self, grants: &Grants) -> anyhow::Result<Caches> {
        let namespaces =
            if self.namespaces.is_empty() { &grants.namespaces } else { self.namespaces };
        let only_bindings =
            Grants { namespaces: namespaces.to_vec(), revoke_bindings: true, ..Grants::default() };
        let watches = Watches::new(self.loader.cluster.client().await?.clone(), None);
        Ok(Caches::fill(&watches, &only_bindings, false).await?)
    }

    /// Whether a removal is held depends on all the others, so this plans for the whole cluster.
    async fn mark_held(&self, rows: &mut [Row], flags: &PolicyFlags) -> anyhow::Result<()> {
        let latest =
            Selection::load(flags, self.loader, self.grants.clone(), Version::Latest).await?;
        let preview = Preview::of(&latest, self.loader).await?;
        let mut held = HashSet::new();
        for change in preview.changes.iter().filter(|change| change.held) {
            for revocation in &change.revokes {
                held.insert((&change.namespace, &change.name, &revocation.subject));
            }
        }
        for row in rows {
            if matches!(row.note, None | Some(Mark::RemovalDue))
                && held.contains(&(&row.namespace, &row.binding, &row.subject.to_string()))
            {
                row.note = Some(Mark::RemovalHeld);
            }
        }
        Ok(())
    }
}

fn explain(row: &mut Row, outcome: &Outcome) {
    let revokes_it = |access: &AccessChange| !access.is_grant && access.subject == row.subject;
    let mut changes =
        outcome.plan.changes.iter().filter(|change| change.object.name == row.binding);
    if changes.any(|change| change.access.iter().any(revokes_it)) {
        row.note = Some(Mark::RemovalDue);
        return;
    }
    let is_owner = |name: &PolicyName| row.owners.iter().any(|owner| owner.name == *name);
    let mut answers = Vec::from_iter(outcome.answers.iter().flatten());
    // The oldest records name no policy.
    answers.retain(|answer| row.owners.is_empty() || is_owner(&answer.input.policy));

    if let Some(reason) = answers.iter().find_map(|answer| reason_for(row, answer)) {
        row.reason = Some(reason.to_owned());
    } else if answers.len() == row.owners.len() && !answers.is_empty() {
        // Every owner was asked, none wants it, and yet the plan leaves it.
        row.note = Some(Mark::KeptByProblem);
    }
}

/// `None` if the answer does not want the row's subject in its binding.
fn reason_for<'a>(row: &Row, answer: &'a Answer) -> Option<&'a str> {
    let wanted = answer.decision.as_ref().ok()?;
    if let Some(named) = wanted.bindings.iter().find(|binding| binding.name == row.binding)
        && !named.subjects.contains(&row.subject)
    {
        return None;
    }
    reason_in(wanted, &row.binding, &row.role)
}
