//! What to do about one account.

use super::{Fields, ServiceAccount, checks, fields};
use crate::kinds::{Action, Change, Edit, Managed, ObjectId, Planner};
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER, Ownership, Provenance};
use crate::model::{DEFAULT_ACCOUNT, Meta, Note, Reason, WantedAccount};

impl ServiceAccount {
    /// One that is not in a cluster.
    pub fn named(name: &str, fields: Fields) -> Self {
        let (provenance, appliers, last_applied) = Default::default();
        Self { meta: Meta::named(name), fields, provenance, appliers, last_applied }
    }

    pub fn create(namespace: &str, wanted: &WantedAccount) -> Change {
        let record = Ownership::new(namespace, &wanted.name, wanted.name != DEFAULT_ACCOUNT);
        let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
        let account = Self::named(&wanted.name, fields::grant(namespace, &blank, wanted));
        Change::write(None, &account, namespace)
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
        let wanted = wanted.unwrap_or(&nothing);
        let mut granted = self.granted(namespace, wanted);
        if granted != *self
            && let Err(why) = checks::check_size(&granted.fields, self.last_applied)
        {
            let text = format!("account {name:?} is refused: {why}");
            planner.plan.notes.push(Note::new(Reason::PolicyProblem, text));
            granted = self.clone();
        }
        let mut withdrawn = granted.with(fields::withdraw(&granted.fields, wanted));
        let is_in_excess = is_spare || withdrawn != granted;
        if self.meta.terminating {
            if is_in_excess {
                planner.held_by_finalizer(self);
            }
            return;
        }
        if is_in_excess && planner.abandons(self) {
            return planner
                .plan
                .changes
                .extend(Change::update(self, &granted, &granted, namespace));
        }
        let protected = &planner.decision.protected;
        let kept = protected.fields_on(name);
        if let Some(why) = granted.beyond_reach(wanted).filter(|_| kept.is_empty()) {
            planner.leftover(self, &why);
        }
        let stays = protected.accounts || !kept.is_empty();
        if is_in_excess && stays {
            let kept = fields::wanted_or_kept(&granted.fields, wanted, &kept);
            let less = granted.with(fields::withdraw(&granted.fields, &kept));
            if is_spare || less != withdrawn {
                planner.defer(self);
            }
            withdrawn = less;
        }
        let update = Change::update(self, &granted, &withdrawn, namespace);
        if is_spare && !stays {
            if planner.prune {
                let meanwhile = update.map(Box::new);
                return planner.plan.changes.push(Change { meanwhile, ..Change::delete(self) });
            }
            let text = format!("ServiceAccount {name} is no longer wanted; prune: true deletes it");
            planner.plan.notes.push(Note::new(Reason::AccountKept, text));
        }
        planner.plan.changes.extend(update);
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
