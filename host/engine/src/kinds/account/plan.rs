//! Whether to create, update or delete each account of a namespace.
//!
//! A missing account is created if a policy asks for that. One that exists is updated to what
//! `amend` works out. It is deleted only if we created it, no policy wants or keeps it, and all of
//! its owners have `prune`. `default` is never deleted.
//!
//! Say we created `ci` with a pull secret, and its policy stops wanting it. With `prune: true` the
//! account is deleted. Without, it loses the pull secret, stays, and is reported as `AccountKept`.

use super::amend::Amended;
use super::values::ItemValues;
use super::{Fields, ServiceAccount, fields};
use crate::model::ownership::{FIELD_MANAGER, Item, Ownership, Provenance};
use crate::model::{DEFAULT_ACCOUNT, Protected, Reason, WantedAccount};
use crate::objects::{Change, Field, Managed};
use crate::planning::{Planner, PolicyResult};

pub(crate) fn plan(planner: &mut Planner) {
    let decision = planner.decision;
    let snapshot = planner.snapshot;
    // Pods wait for `default`, so it is created first.
    let default = decision.account(DEFAULT_ACCOUNT);
    let others = decision.accounts.iter().filter(|wanted| wanted.name != DEFAULT_ACCOUNT);
    for wanted in default.into_iter().chain(others) {
        if wanted.create && snapshot.get::<ServiceAccount>(&wanted.name).is_none() {
            ServiceAccount::plan_new(wanted, planner);
        }
    }
    for account in snapshot.all::<ServiceAccount>() {
        account.plan_existing(decision.account(&account.meta.name), planner);
    }
}

impl ServiceAccount {
    /// The account as it would be created, but with no owners in its record.
    pub fn wanted(namespace: &str, wanted: &WantedAccount) -> Self {
        let is_marked_created = wanted.name != DEFAULT_ACCOUNT;
        let record = Ownership::new(namespace, &wanted.name, is_marked_created);
        let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
        Self::named(&wanted.name, fields::grant(namespace, &blank, wanted))
    }

    fn plan_new(wanted: &WantedAccount, planner: &mut Planner) {
        let namespace = planner.snapshot.name();
        let name = &wanted.name;
        let blank = Self::named(name, Fields::default());
        let account = blank.with_owners(Self::wanted(namespace, wanted), planner.results);
        let wanting = planner.results.wanting(|answer| answer.account(name).is_some());
        let mut create = Change::write(None, &account, namespace);
        // Under a quota, `default` must not lose its place to another account.
        create.goes_alone = name == DEFAULT_ACCOUNT;
        planner.add(Some(create), &wanting);
    }

    fn plan_existing(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        let changes_before = planner.plan.changes.len();
        self.plan_update_or_deletion(wanted, planner);
        let is_written = planner.plan.changes.len() > changes_before;
        if !is_written && self.appliers.may_conflict() && !self.meta.terminating {
            self.plan_managed_fields_release(planner);
        }
    }

    /// Gives up the `managedFields` that would make someone's server-side apply conflict with us.
    fn plan_managed_fields_release(&self, planner: &mut Planner) {
        // Who had these fields before is not known any more, so they become nobody's.
        let patch = self.appliers.put_back(None);
        let change = Change::clear(self, Field::ManagedFields, FIELD_MANAGER, patch);
        planner.plan.changes.push(change);
    }

    fn plan_update_or_deletion(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        let has_annotation = self.is_marked() || self.provenance != Provenance::Ours;
        if wanted.is_none() && !has_annotation {
            return;
        }
        let may_be_deleted =
            wanted.is_none() && self.fields.created_by_us() && self.meta.name != DEFAULT_ACCOUNT;
        let nothing = WantedAccount::default();
        let amended = self.amended(wanted.unwrap_or(&nothing), planner);
        let update = self.update_to(&amended, planner);

        if self.meta.terminating {
            if may_be_deleted || update.is_some_and(|update| update.removes) {
                planner.held_by_finalizer(self);
            }
            return;
        }
        if may_be_deleted {
            if let Some(policy) = self.pruner(planner) {
                self.plan_deletion(amended, policy, planner);
                return;
            }
            // It would be deleted but for the hold, so it does not lose its fields either.
            if self.deletion_waits_for_a_hold(planner) {
                return;
            }
        }
        if update.is_some() {
            planner.add(update, &self.adding_for(&amended.account));
        }
    }

    /// `None` if nothing differs.
    fn update_to(&self, amended: &Amended, planner: &Planner) -> Option<Change> {
        let mut update = Change::update(self, &amended.account, planner.snapshot.name())?;
        update.removes = self.loses_a_claim(&amended.account);
        update.counts_for.clone_from(&amended.counts_for);
        Some(update)
    }

    /// Whether the record claims anything that the one of `after` does not.
    fn loses_a_claim(&self, after: &Self) -> bool {
        let Some(old_record) = self.record() else { return false };
        let Some(new_record) = after.record() else { return !old_record.is_blank() };
        let still_claimed = ItemValues::claimed(new_record);
        old_record.items().any(|item| !still_claimed.has(item))
    }

    /// The policy that deletes this account, which none wants. If there is none, it says why.
    fn pruner<'a>(&self, planner: &mut Planner<'a>) -> Option<&'a PolicyResult<'a>> {
        let results = planner.results;
        let name = &self.meta.name;
        let record = self.record()?;
        let creators = self.creators();
        let is_protected =
            |protected: &Protected| protected.keeps_item(name, Item::Created, record);
        let retention = results.retain(&creators, Vec::new(), is_protected);
        if let Some(policy) = retention.orphaned_by {
            let text =
                format!("ServiceAccount {name} was created for policy {policy}, which is gone");
            planner.note(Reason::AccountKept, text, &[]);
        }
        if retention.stays || results.may_pass_on(&creators, is_protected) {
            return None;
        }
        let pruner = results.pruner(&creators);
        if pruner.is_none() {
            let text = format!("ServiceAccount {name} is no longer wanted; prune: true deletes it");
            planner.note(Reason::AccountKept, text, &creators);
        }
        pruner
    }

    /// A team's hold does not count, or it would keep other policies' fields, and those that its
    /// boundary has lost.
    fn deletion_waits_for_a_hold(&self, planner: &Planner) -> bool {
        let results = planner.results;
        let creators = self.creators();
        results.is_held(&creators)
            && !results.are_all_bounded(&creators)
            && results.pruner(&creators).is_some()
    }

    /// `stripped` is the account without our fields. If the deletion is over the speed limit, the
    /// account becomes that instead, with a mark in its record.
    fn plan_deletion(&self, mut stripped: Amended, policy: &PolicyResult, planner: &mut Planner) {
        let old_mark = self.record().and_then(|record| record.held.as_deref());
        let mut deletion = policy.deletion(old_mark);
        if let Some(record) = &mut stripped.account.fields.ownership {
            record.held = Some(Box::new(deletion.mark.clone()));
        }
        deletion.instead = self.update_to(&stripped, planner);

        let creators = self.creators();
        let mut change = Change::delete(self);
        change.deletion = Some(Box::new(deletion));
        // One that has the mark was counted when it got it.
        if old_mark.is_none() {
            change.counts_for = planner.results.counts_for(&creators);
        }
        planner.add(Some(change), &creators);
    }
}
