//! What each policy has to say in one namespace, and so what becomes of a thing that is not wanted.

use super::ObjectId;
use crate::model::{PolicyName, Protected, Wanted};

pub struct Voice<'a> {
    pub name: &'a PolicyName,
    pub prune: bool,
    pub max_removals: u64,
    /// `None`: it cannot answer, so it keeps what it had.
    pub answer: Option<&'a Wanted>,
}

pub struct Voices<'a> {
    /// The one that wins a conflict is first.
    pub all: Vec<Voice<'a>>,
    /// Whether there may be several, so that records and notes have to name them.
    pub is_set: bool,
    /// The objects from which a policy's removals are held.
    pub held: &'a [(PolicyName, ObjectId)],
}

/// Of several owners' words, the last here counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Goes,
    /// A problem names it, or its policy cannot answer.
    Deferred,
    OutOfScope,
    Orphaned(PolicyName),
}

/// Sorted by name. None: it is everyone's.
pub type Owners = [PolicyName];

impl<'a> Voices<'a> {
    fn get(&self, name: &str) -> Option<&Voice<'a>> {
        self.all.iter().find(|voice| **voice.name == *name)
    }

    fn of(&self, owners: &Owners) -> impl Iterator<Item = &Voice<'a>> {
        self.all.iter().filter(move |voice| owners.is_empty() || owners.contains(voice.name))
    }

    pub fn fate(
        &self,
        object: &ObjectId,
        owners: &Owners,
        keeps: impl Fn(&Protected) -> bool,
    ) -> Fate {
        if let Some(gone) = owners.iter().find(|name| self.get(name).is_none()) {
            return Fate::Orphaned(gone.clone());
        }
        let words = self.of(owners).map(|voice| match voice.answer {
            Some(answer) if !answer.in_scope() && !voice.prune => Fate::OutOfScope,
            Some(answer) if !keeps(&answer.protected) => Fate::Goes,
            _ => Fate::Deferred,
        });
        let is_held = |(payer, held): &(PolicyName, ObjectId)| {
            held == object && self.payers(owners).contains(payer)
        };
        let least = if self.held.iter().any(is_held) { Fate::Deferred } else { Fate::Goes };
        words.max().unwrap_or(Fate::Deferred).max(least)
    }

    pub fn prune(&self, owners: &Owners) -> bool {
        self.of(owners).all(|voice| voice.prune)
    }

    /// Whose `maxRemovals` a removal counts against. What is everyone's has the lowest.
    pub fn payers(&self, owners: &Owners) -> Vec<PolicyName> {
        let present =
            Vec::from_iter(owners.iter().filter(|name| self.get(name).is_some()).cloned());
        let lowest = || self.all.iter().map(|voice| (voice.max_removals, voice.name)).min();
        if present.is_empty() {
            Vec::from_iter(lowest().map(|(_, name)| name.clone()))
        } else {
            present
        }
    }

    pub fn wanting(&self, wants: impl Fn(&Wanted) -> bool) -> Vec<PolicyName> {
        let wanting = self.all.iter().filter(|voice| voice.answer.is_some_and(&wants));
        let mut names = Vec::from_iter(wanting.map(|voice| voice.name.clone()));
        names.sort();
        names
    }

    /// Whether an owner that cannot answer would win against all that want something else.
    pub fn is_outranked(&self, owners: &Owners, wants: impl Fn(&Wanted) -> bool) -> bool {
        let mut above = self.all.iter().take_while(|voice| !voice.answer.is_some_and(&wants));
        above.any(|voice| {
            voice.answer.is_none() && (owners.is_empty() || owners.contains(voice.name))
        })
    }

    /// Whose a thing is from now on: theirs who want it, and theirs who had it and keep it.
    pub fn owners(
        &self,
        object: &ObjectId,
        before: &Owners,
        mut wanting: Vec<PolicyName>,
        keeps: impl Fn(&Protected) -> bool,
    ) -> Vec<PolicyName> {
        if before.is_empty() && self.all.iter().any(|voice| voice.answer.is_none()) {
            return Vec::new();
        }
        let keeping = before.chunks(1).filter(|one| self.fate(object, one, &keeps) != Fate::Goes);
        wanting.extend(keeping.flatten().cloned());
        wanting.sort();
        wanting.dedup();
        // What is about to go is theirs until it has gone.
        if wanting.is_empty() { before.to_vec() } else { wanting }
    }

    /// The names, where notes and changes show any.
    pub fn shown<'n>(&self, names: &'n Owners) -> &'n Owners {
        if self.is_set { names } else { &[] }
    }
}
