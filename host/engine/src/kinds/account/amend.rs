//! What the fields of an account that exists should become.
//!
//! First the wanted values are set. Then each value that the record claims and no policy wants is
//! withdrawn, unless one of its owners keeps it. Last, the record is told whose each value is.
//!
//! Say the record claims the labels `a`, `b` and `c`, and the policy now wants `a` and `d` and has a
//! problem that protects `b`. `d` is set, `a` and `b` stay, and `c` is withdrawn. Withdrawing `c`
//! makes the update count towards that policy's `maxRemovals`.

use super::values::ItemValues;
use super::{Fields, ServiceAccount, checks, fields};
use crate::model::limits::{MOST_BYTES, MOST_BYTES_OF_A_TEAM, MOST_ENTRIES, size_of_entry};
use crate::model::ownership::{ANNOTATION, Item, OwnerIndex, Ownership, Provenance};
use crate::model::{Boundary, NameSet, PolicyName, Protected, Reason, WantedAccount};
use crate::planning::{Planner, Results, Retention};
use std::borrow::Cow;

/// An account as it should become.
pub(super) struct Amended {
    pub account: ServiceAccount,
    /// The policies whose `maxRemovals` the update counts towards.
    pub counts_for: Vec<PolicyName>,
}

/// What becomes of the values that the record claims and no policy wants.
struct Unwanted<'a> {
    /// All that stays: what is wanted, and the unwanted values that an owner keeps.
    kept: Cow<'a, WantedAccount>,
    /// The policies for which the others are withdrawn.
    withdrawn_for: Vec<PolicyName>,
    /// Set if a value stays for a policy that is gone, or that is not known.
    orphan: Option<Retention>,
}

impl ServiceAccount {
    /// The account with what is wanted set, and the rest of ours put back.
    pub(super) fn amended(&self, wanted: &WantedAccount, planner: &mut Planner) -> Amended {
        let results = planner.results;
        let settable = self.settable(wanted, planner);
        let wanted = &*settable.wanted;
        let mut counts_for = settable.overwrites_for;

        let mut granted = self.granted(planner.snapshot.name(), wanted);
        if let Err(why) = self.check_fits(&granted, results) {
            self.report_refusal(&why, planner);
            granted = self.clone();
            counts_for.clear();
        } else if let Some(list) = granted.long_list_that_lacks(wanted) {
            self.report_refusal(&too_long(list), planner);
        }

        let unwanted = granted.decide_on_unwanted(wanted, results);
        if let Some(retention) = &unwanted.orphan {
            planner.report_orphan(self, retention);
        } else if let Some(why) = granted.why_left_over(wanted)
            && !self.is_kept_by_creators(results)
        {
            planner.leftover(self, &why);
        }

        let mut fields = fields::withdraw(&granted.fields, &unwanted.kept);
        if granted.has_stuck_pull_secrets(&unwanted.kept) {
            planner.leftover(self, &too_long("pull secrets"));
        }
        if !fields.has_the_values_of(&granted.fields) {
            counts_for.extend(unwanted.withdrawn_for);
        }
        counts_for.sort();
        counts_for.dedup();

        // The mark of a held deletion lasts until a policy wants the account again.
        if wanted.create
            && let Some(record) = &mut fields.ownership
        {
            record.held = None;
        }
        Amended { account: self.with_owners(granted.with_fields(fields), results), counts_for }
    }

    /// With the wanted fields set.
    fn granted(&self, namespace: &str, wanted: &WantedAccount) -> Self {
        let mut granted = self.with_fields(fields::grant(namespace, &self.fields, wanted));
        let rewrites_record = granted.fields.ownership != self.fields.ownership;
        if rewrites_record && let Provenance::Copied(copied) = &self.provenance {
            let inherited = fields::inherit(namespace, &self.fields, copied, wanted);
            granted.fields = fields::grant(namespace, &inherited, wanted);
        }
        let is_fading = matches!(self.provenance, Provenance::Restored { fading: true });
        if rewrites_record || is_fading {
            granted.provenance = Provenance::Ours;
        }
        granted
    }

    fn with_fields(&self, fields: Fields) -> Self {
        Self {
            meta: self.meta.clone(),
            fields,
            provenance: self.provenance.clone(),
            appliers: self.appliers.clone(),
            uncached_annotations: self.uncached_annotations,
            left_out: self.left_out.clone(),
            is_applied: self.is_applied,
        }
    }

    /// Fails if the API server would refuse `granted` for the size of its annotations.
    fn check_fits(&self, granted: &Self, results: &Results) -> Result<(), String> {
        if granted == self {
            return Ok(());
        }
        let as_written = self.with_owners(granted.clone(), results);
        checks::check_size(&as_written.fields, self.uncached_annotations)
    }

    /// A list that is too long to add to, and that may lack something that is wanted.
    fn long_list_that_lacks(&self, wanted: &WantedAccount) -> Option<&'static str> {
        let Fields { labels, annotations, pull_secrets, omitted, .. } = &self.fields;
        if omitted.labels && wanted.labels.keys().any(|key| labels.get(key).is_none()) {
            return Some("labels");
        }
        if omitted.annotations
            && wanted.annotations.keys().any(|key| annotations.get(key).is_none())
        {
            return Some("annotations");
        }
        if omitted.pull_secrets {
            let listed = NameSet::new(pull_secrets);
            if wanted.pull_secrets.iter().any(|name| !listed.contains(name)) {
                return Some("pull secrets");
            }
        }
        None
    }

    /// Whether a pull secret of ours should go, but the list is too long to write.
    fn has_stuck_pull_secrets(&self, kept: &WantedAccount) -> bool {
        if !self.fields.omitted.pull_secrets {
            return false;
        }
        let kept = NameSet::new(&kept.pull_secrets);
        self.fields.pull_secrets.iter().any(|name| !kept.contains(name))
    }

    fn report_refusal(&self, why: &str, planner: &mut Planner) {
        let name = &self.meta.name;
        let wanting = planner.results.wanting(|answer| answer.account(name).is_some());
        let text = format!("account {name:?} is refused: {why}");
        planner.note(Reason::PolicyProblem, text, &wanting);
    }

    fn decide_on_unwanted<'a>(&self, wanted: &'a WantedAccount, results: &Results) -> Unwanted<'a> {
        let mut unwanted =
            Unwanted { kept: Cow::Borrowed(wanted), withdrawn_for: Vec::new(), orphan: None };
        let Some(record) = self.record() else { return unwanted };
        let name = &self.meta.name;
        let wanted_values = ItemValues::wanted(wanted);
        let owner_index = OwnerIndex::new(Some(record));
        let mut kept_for_teams = 0;
        for item in record.items() {
            if item == Item::Created || wanted_values.has(item) {
                continue;
            }
            let owners = owner_index.owners(item);
            let is_within = |boundary: &Boundary| match item {
                Item::Annotation(key) => boundary.allows_annotation(key),
                _ => true,
            };
            if results.is_out_of_bounds(&owners, is_within) {
                continue;
            }
            let is_protected = |protected: &Protected| protected.keeps_item(name, item, record);
            let retention = results.retain(&owners, Vec::new(), is_protected);
            if !retention.stays {
                unwanted.withdrawn_for.extend(results.counts_for(&owners));
                continue;
            }
            if results.are_all_bounded(&retention.owners) {
                kept_for_teams += size_of_claim(item, record);
                if kept_for_teams > MOST_BYTES_OF_A_TEAM {
                    continue;
                }
            }
            keep_as_claimed(unwanted.kept.to_mut(), item, record);
            if retention.orphaned_by.is_some() || retention.is_unclaimed {
                unwanted.orphan = Some(retention);
            }
        }
        unwanted
    }

    fn is_kept_by_creators(&self, results: &Results) -> bool {
        let is_protected = |protected: &Protected| !protected.fields_on(&self.meta.name).is_empty();
        results.retain(&self.creators(), Vec::new(), is_protected).stays
    }

    /// Why something of ours has to stay here because its record is not trusted, if it does.
    fn why_left_over(&self, wanted: &WantedAccount) -> Option<String> {
        let by_hand = "take off by hand what is not wanted, and the annotation";
        let is_restored = self.record().is_some_and(|record| record.restored);
        match &self.provenance {
            Provenance::Unreadable => {
                Some(format!("its record is unreadable; {by_hand} {ANNOTATION}"))
            }
            Provenance::Copied(copied) if self.has_unwanted_claims(copied, wanted) => {
                Some(format!("its record was copied from another object; {by_hand} {ANNOTATION}"))
            }
            Provenance::Ours | Provenance::Restored { .. } if is_restored && !wanted.create => Some(
                "it was restored, and nothing shows that sakeeper created it; delete it by hand"
                    .into(),
            ),
            _ => None,
        }
    }

    /// Whether anything would be taken away if the copied record were this account's own.
    fn has_unwanted_claims(&self, copied: &Ownership, wanted: &WantedAccount) -> bool {
        if (copied.created && !wanted.create) || self.fields.omitted.any() {
            return true;
        }
        let ownership = Some(Box::new(copied.for_revoking()));
        let as_claimed = Fields { ownership, ..self.fields.clone() };
        let withdrawn = Fields { ownership: None, ..fields::withdraw(&as_claimed, wanted) };
        withdrawn != self.fields
    }
}

fn too_long(list: &str) -> String {
    let kib = MOST_BYTES >> 10;
    format!("it has too many {list} (over {MOST_ENTRIES}, or {kib} KiB); remove some")
}

fn size_of_claim(item: Item, record: &Ownership) -> usize {
    match item {
        Item::Label(key) | Item::Annotation(key) => {
            size_of_entry(key, item.claimed(record).unwrap_or_default())
        }
        Item::PullSecret(name) => size_of_entry(name, ""),
        Item::Created | Item::Automount => 0,
    }
}

/// Adds to `kept` an item of the record that it lacks.
fn keep_as_claimed(kept: &mut WantedAccount, item: Item, record: &Ownership) {
    match item {
        // `Item::set` would scan both lists.
        Item::PullSecret(name) => kept.pull_secrets.push(name.to_owned()),
        _ => item.set(kept, Some(record)),
    }
}
