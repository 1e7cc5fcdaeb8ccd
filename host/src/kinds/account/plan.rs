//! What to do about one account.

use super::{Fields, ServiceAccount, checks, fields};
use crate::kinds::{Action, Change, Edit, Fate, Managed, ObjectId, Planner};
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER, Item, Ownership, Provenance};
use crate::model::{DEFAULT_ACCOUNT, Meta, PolicyName, Protected, Reason, Wanted, WantedAccount};
use std::borrow::Cow;

impl ServiceAccount {
    /// One that is not in a cluster.
    pub fn named(name: &str, fields: Fields) -> Self {
        let (provenance, appliers, last_applied) = Default::default();
        Self { meta: Meta::named(name), fields, provenance, appliers, last_applied }
    }

    pub fn wanted(namespace: &str, wanted: &WantedAccount) -> Self {
        let record = Ownership::new(namespace, &wanted.name, wanted.name != DEFAULT_ACCOUNT);
        let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
        Self::named(&wanted.name, fields::grant(namespace, &blank, wanted))
    }

    pub(super) fn plan_new(wanted: &WantedAccount, planner: &mut Planner) {
        let (namespace, name) = (planner.snapshot.name(), &wanted.name);
        let mut account = Self::wanted(namespace, wanted);
        let mut wanting = Vec::new();
        if planner.voices.is_set {
            account = Self::named(name, Fields::default()).with_owners(account, planner);
            wanting = planner.voices.wanting(|it| it.account(name).is_some());
        }
        planner.add(Some(Change::write(None, &account, namespace)), &wanting, Vec::new());
    }

    pub(super) fn plan_existing(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        let before = planner.plan.changes.len();
        self.plan_fields(wanted, planner);
        if planner.plan.changes.len() == before
            && self.appliers.may_conflict()
            && !self.meta.terminating
        {
            // Who had these fields before is not known any more, so they become nobody's.
            let action = Action::Update(self.meta.clone(), self.appliers.put_back(None));
            let edit =
                Edit { field: "managedFields".into(), from: Some(FIELD_MANAGER.into()), to: None };
            planner.plan.changes.push(Change {
                edits: vec![edit],
                intent: 2,
                ..Change::new(ObjectId::of(self), action)
            });
        }
    }

    fn plan_fields(&self, wanted: Option<&WantedAccount>, planner: &mut Planner) {
        if wanted.is_none() && !self.is_marked() && self.provenance == Provenance::Ours {
            return;
        }
        let (namespace, name, nothing) =
            (planner.snapshot.name(), &self.meta.name, Default::default());
        let is_spare = wanted.is_none() && self.fields.created_by_us() && name != DEFAULT_ACCOUNT;
        let wanted = self.less_outranked(wanted.unwrap_or(&nothing), planner);
        let mut granted = self.granted(namespace, &wanted);
        if granted != *self
            && let Err(why) = checks::check_size(&granted.fields, self.last_applied)
        {
            let wanting = planner.voices.wanting(|it| it.account(name).is_some());
            planner.note(
                Reason::PolicyProblem,
                format!("account {name:?} is refused: {why}"),
                &wanting,
            );
            granted = self.clone();
        }
        let is_unwanted = |item: &Item| *item != Item::Created && item.wanted(&wanted).is_none();
        let record = granted.fields.ownership.as_deref();
        let unwanted = Vec::from_iter(record.iter().flat_map(|it| it.items()).filter(is_unwanted));
        if self.meta.terminating {
            if is_spare || !unwanted.is_empty() {
                planner.held_by_finalizer(self);
            }
            return;
        }
        let (id, voices) = (ObjectId::of(self), planner.voices);
        let fate_of = |item| {
            let owners = record.map(|record| record.owners(item)).unwrap_or_default();
            (voices.fate(&id, &owners, |protected| protected.keeps_item(name, item)), owners)
        };
        let (mut kept, mut payers, mut is_left) = (Cow::Borrowed(&*wanted), Vec::new(), false);
        for item in unwanted {
            match fate_of(item) {
                (Fate::Goes, owners) => payers.extend(voices.payers(&owners)),
                (fate, owners) => {
                    let keeping =
                        voices.owners(&id, &owners, Vec::new(), |it| it.keeps_item(name, item));
                    planner.stays(self, &keeping, &fate);
                    item.set(kept.to_mut(), record);
                    is_left |= fate > Fate::Deferred;
                }
            }
        }
        let spare = is_spare.then(|| fate_of(Item::Created));
        if let Some((fate, owners)) = &spare {
            // An account that its policy has let go of is kept, as under `prune: false`.
            let is_bare = matches!(fate, Fate::Orphaned(_)) && !is_left;
            planner.stays(self, owners, if is_bare { &Fate::Goes } else { fate });
            is_left |= *fate > Fate::Deferred;
        }
        if let Some(why) = granted.beyond_reach(&wanted).filter(|_| !is_left)
            && voices.fate(&id, &[], |protected| !protected.fields_on(name).is_empty())
                != Fate::Deferred
        {
            planner.leftover(self, &why);
        }
        let withdrawn = granted.with(fields::withdraw(&granted.fields, &kept));
        let [granted, withdrawn] =
            [granted.clone(), withdrawn].map(|it| self.with_owners(it, planner));
        let mut change = Change::update(self, &granted, &withdrawn, namespace);
        match spare {
            Some((Fate::Goes, owners)) if voices.prune(&owners) => {
                payers.extend(voices.payers(&owners));
                change = Some(Change { meanwhile: change.map(Box::new), ..Change::delete(self) });
            }
            Some((Fate::Goes, owners)) => {
                let text =
                    format!("ServiceAccount {name} is no longer wanted; prune: true deletes it");
                planner.note(Reason::AccountKept, text, &owners);
            }
            Some((Fate::Orphaned(policy), _)) if !self.has_fields_of_ours() => {
                let text =
                    format!("ServiceAccount {name} was created for policy {policy}, which is gone");
                planner.note(Reason::AccountKept, text, &[]);
            }
            _ => {}
        }
        payers.sort();
        payers.dedup();
        let wanting =
            if change.is_some() { self.adding_for(&granted, planner) } else { Vec::new() };
        planner.add(change, &wanting, payers);
    }

    fn has_fields_of_ours(&self) -> bool {
        self.fields.ownership.iter().flat_map(|it| it.items()).any(|item| item != Item::Created)
    }

    /// Leaves a value as it is while the policy that would win cannot answer.
    fn less_outranked<'a>(
        &self,
        wanted: &'a WantedAccount,
        planner: &Planner,
    ) -> Cow<'a, WantedAccount> {
        let mut less = Cow::Borrowed(wanted);
        if planner.voices.all.iter().all(|voice| voice.answer.is_some()) {
            return less;
        }
        let (present, record) = (self.present(), self.fields.ownership.as_deref());
        let labels = wanted.labels.pairs().iter().map(|(key, _)| Item::Label(key));
        let annotations = wanted.annotations.pairs().iter().map(|(key, _)| Item::Annotation(key));
        for item in labels.chain(annotations).chain([Item::Automount]) {
            let wants =
                |it: &Wanted| it.account(&wanted.name).is_some_and(|it| item.wanted(it).is_some());
            // A value that was there already has no owners on record, and may be any policy's.
            let owners = record.map(|record| record.owners(item)).unwrap_or_default();
            let now = record.and_then(|record| item.claimed(record)).or(item.wanted(&present));
            if now.is_some_and(|now| item.wanted(wanted).is_some_and(|value| value != now))
                && planner.voices.is_outranked(&owners, wants)
            {
                item.set(less.to_mut(), None);
            }
        }
        less
    }

    /// `after`, with a record that says whose each value is. One that names nobody is never
    /// rewritten for that alone.
    fn with_owners(&self, mut after: Self, planner: &Planner) -> Self {
        let (before, name, voices) =
            (self.fields.ownership.as_deref(), &self.meta.name, planner.voices);
        if !before.is_some_and(Ownership::names_policies) && (!voices.is_set || after == *self) {
            return after;
        }
        let id = ObjectId::of(self);
        let owners = |record: &Ownership, item: Item| {
            let wanting = voices.wanting(|it| {
                it.account(name).and_then(|it| item.wanted(it)) == item.claimed(record)
            });
            let keeps = |protected: &Protected| protected.keeps_item(name, item);
            match before.filter(|before| item.claimed(before) == item.claimed(record)) {
                Some(before) => voices.owners(&id, &before.owners(item), wanting, keeps),
                None => wanting,
            }
        };
        after.fields.ownership.iter_mut().for_each(|record| record.set_owners(owners));
        after
    }

    /// The policies whose values `after` sets or repairs.
    fn adding_for(&self, after: &Self, planner: &Planner) -> Vec<PolicyName> {
        let Some(record) = after.fields.ownership.as_deref().filter(|_| planner.voices.is_set)
        else {
            return Vec::new();
        };
        let present = self.present();
        let added = record.items().filter(|item| item.wanted(&present) != item.claimed(record));
        let wanting = |item: Item| {
            planner.voices.wanting(|it| {
                it.account(&self.meta.name).and_then(|it| item.wanted(it)) == item.claimed(record)
            })
        };
        added.flat_map(wanting).collect()
    }

    /// Its fields, in the form in which they would be wanted.
    fn present(&self) -> WantedAccount {
        let Fields { labels, annotations, pull_secrets, automount, .. } = self.fields.clone();
        WantedAccount {
            create: true,
            labels,
            annotations,
            pull_secrets,
            automount,
            ..Default::default()
        }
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
