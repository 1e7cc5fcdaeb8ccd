//! What to do about one account.

use super::{Fields, ServiceAccount, checks, fields};
use crate::model::ownership::{
    ANNOTATION, FIELD_MANAGER, HeldDeletion, Item, Ownership, Provenance,
};
use crate::model::{DEFAULT_ACCOUNT, PolicyName, Protected, Reason, WantedAccount};
use crate::objects::{AccountDeletion, Change, DeletionState, Field, Managed};
use crate::planning::{Planner, PolicyResult};

pub(crate) fn plan(planner: &mut Planner) {
    let decision = planner.decision;
    let snapshot = planner.snapshot;
    let others = decision.accounts.iter().filter(|wanted| wanted.name != DEFAULT_ACCOUNT);
    for wanted in decision.account(DEFAULT_ACCOUNT).into_iter().chain(others) {
        if wanted.create && snapshot.get::<ServiceAccount>(&wanted.name).is_none() {
            ServiceAccount::plan_new(wanted, planner);
        }
    }
    for account in snapshot.all::<ServiceAccount>() {
        account.plan_existing(decision.account(&account.meta.name), planner);
    }
}

impl ServiceAccount {
    pub fn wanted(namespace: &str, wanted: &WantedAccount) -> Self {
        let record = Ownership::new(namespace, &wanted.name, wanted.name != DEFAULT_ACCOUNT);
        let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
        Self::named(&wanted.name, fields::grant(namespace, &blank, wanted))
    }

    fn plan_new(wanted: &WantedAccount, planner: &mut Planner) {
        let (namespace, name) = (planner.snapshot.name(), &wanted.name);
        let blank = Self::named(name, Fields::default());
        let account = blank.with_owners(Self::wanted(namespace, wanted), planner.results);
        let wanting = planner.results.wanting(|answer| answer.account(name).is_some());
        let mut create = Change::write(None, &account, namespace);
        // Under a quota, `default` must not lose its place to another account.
        create.goes_alone = name == DEFAULT_ACCOUNT;
        planner.add(Some(create), &wanting);
    }

    fn plan_existing(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        let before = planner.plan.changes.len();
        self.plan_fields(wanted, planner);
        if planner.plan.changes.len() == before
            && self.appliers.may_conflict()
            && !self.meta.terminating
        {
            // Who had these fields before is not known any more, so they become nobody's.
            let patch = self.appliers.put_back(None);
            let change = Change::clear(self, Field::ManagedFields, FIELD_MANAGER, patch);
            planner.plan.changes.push(change);
        }
    }

    fn plan_fields(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        if wanted.is_none() && !self.is_marked() && self.provenance == Provenance::Ours {
            return;
        }
        let is_spare =
            wanted.is_none() && self.fields.created_by_us() && self.meta.name != DEFAULT_ACCOUNT;
        let nothing = WantedAccount::default();
        let wanted = wanted.unwrap_or(&nothing);
        let (after, counts_for) = self.amended(wanted, planner);
        let change = self.update_to(&after, counts_for.clone(), planner);
        if self.meta.terminating {
            if is_spare || change.is_some_and(|change| change.removes) {
                planner.held_by_finalizer(self);
            }
            return;
        }
        let pruner = if is_spare { self.pruner(planner) } else { None };
        match pruner {
            Some(policy) => self.plan_deletion(after, counts_for, policy, planner),
            // It would be deleted but for the hold, so it is not stripped either.
            None if is_spare && self.waits_for_a_hold(planner) => {}
            None => planner.add(change, &self.adding_for(&after)),
        }
    }

    fn waits_for_a_hold(&self, planner: &Planner) -> bool {
        let creators = self.owners_of(Item::Created);
        planner.results.is_held(&creators) && planner.results.pruner(&creators).is_some()
    }

    /// The account with what is wanted set and the rest of ours put back, and the policies whose
    /// `maxRemovals` that counts towards.
    fn amended(&self, wanted: &WantedAccount, planner: &mut Planner) -> (Self, Vec<PolicyName>) {
        let (results, name) = (planner.results, &self.meta.name);
        let (wanted, mut counts_for) = self.settable(wanted, planner);
        let mut granted = self.granted(planner.snapshot.name(), &wanted);
        if granted != *self
            && let Err(why) = checks::check_size(
                &self.with_owners(granted.clone(), results).fields,
                self.last_applied,
            )
        {
            let wanting = results.wanting(|answer| answer.account(name).is_some());
            planner.note(
                Reason::PolicyProblem,
                format!("account {name:?} is refused: {why}"),
                &wanting,
            );
            (granted, counts_for) = (self.clone(), Vec::new());
        }

        let mut kept = wanted.clone();
        let mut removing = Vec::new();
        let mut orphan = None;
        if let Some(record) = granted.record() {
            for item in record
                .items()
                .filter(|item| *item != Item::Created && item.wanted(&wanted).is_none())
            {
                let owners = record.owners(item);
                let is_protected = |protected: &Protected| protected.keeps_item(name, item, record);
                let retention = results.retain(&owners, Vec::new(), is_protected);
                if !retention.stays {
                    removing.extend(results.counts_for(&owners));
                    continue;
                }
                item.set(kept.to_mut(), Some(record));
                if retention.orphaned_by.is_some() || retention.is_unclaimed {
                    orphan = Some(retention);
                }
            }
        }
        let is_protected = |protected: &Protected| !protected.fields_on(name).is_empty();
        if let Some(retention) = orphan {
            planner.report_orphan(self, &retention);
        } else if let Some(why) = granted.beyond_reach(&wanted)
            && !results.retain(&self.owners_of(Item::Created), Vec::new(), is_protected).stays
        {
            planner.leftover(self, &why);
        }

        let mut fields = fields::withdraw(&granted.fields, &kept);
        if !fields.has_the_values_of(&granted.fields) {
            counts_for.extend(removing);
        }
        counts_for.sort();
        counts_for.dedup();
        // A mark lasts while its deletion is in doubt, and no longer once the account is wanted.
        if let Some(record) = &mut fields.ownership
            && wanted.create
        {
            record.held = None;
        }
        (self.with_owners(granted.with(fields), results), counts_for)
    }

    fn update_to(
        &self,
        after: &Self,
        counts_for: Vec<PolicyName>,
        planner: &Planner,
    ) -> Option<Change> {
        let change = Change::update(self, after, planner.snapshot.name())?;
        let still_claims =
            |item: Item| after.record().is_some_and(|record| item.claimed(record).is_some());
        let removes = self.record().is_some_and(|record| !record.items().all(still_claims));
        Some(Change { removes, counts_for, ..change })
    }

    /// The policy that deletes this account, which none wants. If there is none, it says why.
    fn pruner<'a>(&self, planner: &mut Planner<'a>) -> Option<&'a PolicyResult<'a>> {
        let (results, name) = (planner.results, &self.meta.name);
        let record = self.record()?;
        let owners = record.owners(Item::Created);
        let is_protected =
            |protected: &Protected| protected.keeps_item(name, Item::Created, record);
        let retention = results.retain(&owners, Vec::new(), is_protected);
        if let Some(policy) = retention.orphaned_by {
            let text =
                format!("ServiceAccount {name} was created for policy {policy}, which is gone");
            planner.note(Reason::AccountKept, text, &[]);
        }
        if retention.stays || results.may_pass_on(&owners, is_protected) {
            return None;
        }
        let pruner = results.pruner(&owners);
        if pruner.is_none() {
            let text = format!("ServiceAccount {name} is no longer wanted; prune: true deletes it");
            planner.note(Reason::AccountKept, text, &owners);
        }
        pruner
    }

    /// `bare` is the account without our fields, which is what it becomes if it has to wait.
    fn plan_deletion(
        &self,
        mut bare: Self,
        stripping: Vec<PolicyName>,
        policy: &PolicyResult,
        planner: &mut Planner,
    ) {
        let state = match self.record().and_then(|record| record.held.as_deref()) {
            Some(mark) if policy.release_hold == Some(&mark.id) => DeletionState::Released,
            Some(mark) if policy.max_removals <= mark.max_removals => DeletionState::Held,
            _ => DeletionState::Due,
        };
        let mark = HeldDeletion { id: policy.deletions_id(), max_removals: policy.max_removals };
        if let Some(record) = &mut bare.fields.ownership {
            record.held = Some(Box::new(mark.clone()));
        }
        let instead = self.update_to(&bare, stripping, planner);
        let deletion = AccountDeletion { policy: policy.name().clone(), state, mark, instead };
        // One that has the mark was counted when it got it.
        let is_marked = self.record().is_some_and(|record| record.held.is_some());
        let owners = self.owners_of(Item::Created);
        let counts_for = if is_marked { Vec::new() } else { planner.results.counts_for(&owners) };
        let change =
            Change { counts_for, deletion: Some(Box::new(deletion)), ..Change::delete(self) };
        planner.add(Some(change), &owners);
    }

    fn with(&self, fields: Fields) -> Self {
        let (meta, provenance) = (self.meta.clone(), self.provenance.clone());
        Self { meta, fields, provenance, appliers: self.appliers.clone(), ..*self }
    }

    /// With the wanted fields set.
    fn granted(&self, namespace: &str, wanted: &WantedAccount) -> Self {
        let mut granted = self.with(fields::grant(namespace, &self.fields, wanted));
        let is_rewritten = granted.fields.ownership != self.fields.ownership;
        if let Provenance::Copied(copied) = &self.provenance
            && is_rewritten
        {
            let inherited = fields::inherit(namespace, &self.fields, copied, wanted);
            granted.fields = fields::grant(namespace, &inherited, wanted);
        }
        if is_rewritten || self.provenance == (Provenance::Restored { fading: true }) {
            granted.provenance = Provenance::Ours;
        }
        granted
    }

    /// Why something of ours has to stay here, if it does.
    fn beyond_reach(&self, wanted: &WantedAccount) -> Option<String> {
        let by_hand = "take off by hand what is not wanted, and the annotation";
        match (&self.provenance, &self.fields.ownership) {
            (Provenance::Unreadable, _) => {
                Some(format!("its record is unreadable; {by_hand} {ANNOTATION}"))
            }
            (Provenance::Copied(copied), _) => {
                let ownership = Some(Box::new(copied.for_revoking()));
                let claimed = Fields { ownership, ..self.fields.clone() };
                let rest = Fields { ownership: None, ..fields::withdraw(&claimed, wanted) };
                (rest != self.fields || (copied.created && !wanted.create)).then(|| {
                    format!("its record was copied from another object; {by_hand} {ANNOTATION}")
                })
            }
            (_, Some(record)) if record.restored && !wanted.create => Some(
                "it was restored, and nothing shows that sakeeper created it; delete it by hand"
                    .into(),
            ),
            _ => None,
        }
    }
}
