//! One entry's work in one namespace: first its names, then what it wants for each.

use crate::entry::{AccountEntry, Entry, Wish};
use crate::expression::{Object, Outcome, Value};
use crate::fuel::Fuel;
use crate::reader::{Fault, Mode, Reader};
use crate::size;
use sakeeper_guest::v2::*;

/// Of one entry's failures, only so many are told, and so many kept by their own names.
const TOLD: usize = 5;
const KEPT_BY_NAME: usize = 16;

pub struct Work<'a> {
    pub entry: Entry<'a>,
    /// What to call its rule.
    pub rule: &'a str,
    pub namespace: Object<'a>,
    /// Each name, or pattern, with the `item` that gave it.
    pub targets: Vec<(String, Option<Value<'a>>)>,
    pub wishes: Vec<Wish>,
    /// The bytes that the wishes add to the decision.
    pub size: usize,
    failures: Vec<String>,
    untold: usize,
    /// The names that it is skipped for. `None`: any that it could have.
    skipped: Option<Vec<String>>,
    /// What could be computed for those names all the same.
    salvaged: Vec<Kept>,
}

impl<'a> Work<'a> {
    pub fn new(rule: &'a str, entry: Entry<'a>, namespace: Object<'a>) -> Self {
        let (targets, wishes, size, failures, untold) = Default::default();
        Self {
            entry,
            rule,
            namespace,
            targets,
            wishes,
            size,
            failures,
            untold,
            skipped: Some(Vec::new()),
            salvaged: Vec::new(),
        }
    }

    pub fn pattern(&self) -> Option<&'a AccountEntry> {
        if let Entry::Account(entry) = self.entry {
            entry.is_pattern().then_some(entry)
        } else {
            None
        }
    }

    /// Finds the targets. This reads no account, so every batch finds the same.
    pub fn find_targets(&mut self, fuel: &Fuel) {
        let (_, _, for_each, when) = self.entry.header();
        let when = when.filter(|when| !when.0.reads_account());
        let reader = Reader::new(self.namespace, Mode::Evaluate(fuel));
        let items = match reader.items("forEach", for_each) {
            Ok(items) => items,
            Err(fault) => return self.give_up(fault.describe()),
        };
        for item in items {
            let reader = reader.with_item(item);
            let name = reader
                .holds("when", when)
                .and_then(|holds| holds.then(|| self.entry.name(reader)).transpose());
            let length = name.as_ref().map_or(400, |name| name.as_ref().map_or(0, String::len));
            if let Some(Err(failure)) = item.map(|_| fuel.for_bytes(30 + 4 * length)) {
                return self.give_up(failure.why);
            }
            match name {
                Ok(name) => self.targets.extend(name.map(|name| (name, item))),
                // Nothing can have been made for an item that gives no valid name.
                Err(fault) if item.is_some() && fault.failure.is_about_result => {
                    self.tell(fault.describe())
                }
                Err(fault) => self.skip(self.entry.name(reader).ok(), fault),
            }
        }
    }

    /// `accounts` are sorted by name. `covers` chooses among the names that are no patterns.
    pub fn fill(&mut self, accounts: &[Object<'a>], covers: impl Fn(&str) -> bool, fuel: &Fuel) {
        let filled = std::mem::take(&mut self.targets).into_iter().try_for_each(|(name, item)| {
            let reader = Reader::new(self.namespace, Mode::Evaluate(fuel)).with_item(item);
            if self.pattern().is_some() {
                let (reason, glob) = (format!("{} (pattern {name})", self.rule), Glob::new(name));
                let retries = if glob.as_str() == "*" { 1 } else { 1 + glob.as_str().len() / 4 };
                for account in accounts {
                    fuel.for_bytes(10 + account.name.len() * retries)?;
                    if glob.matches(account.name) {
                        self.fill_one(
                            account.name.to_owned(),
                            &reason,
                            reader.with_account(*account),
                            fuel,
                        )?;
                    }
                }
            } else if covers(&name) {
                let found = accounts.binary_search_by(|account| account.name.cmp(&name)).ok();
                let new = || Object::named(name.clone().leak());
                let reader = reader.with_account(found.map_or_else(new, |index| accounts[index]));
                self.fill_one(name, self.rule, reader, fuel)?;
            }
            Outcome::Ok(())
        });
        filled.unwrap_or_else(|failure| self.give_up(failure.why));
    }

    fn fill_one(
        &mut self,
        name: String,
        reason: &str,
        reader: Reader<'_, 'a>,
        fuel: &Fuel,
    ) -> Outcome<()> {
        // Sorting and merging the wishes compares their names several times.
        fuel.for_bytes(100 + 3 * name.len())?;
        if let (Entry::Account(entry), Some(account)) = (self.entry, reader.variables.account) {
            fuel.for_bytes(entry.globs() * (5 + 2 * name.len()))?;
            if !entry.matches(account) {
                return Ok(());
            }
        }
        let (when, entry) =
            (self.entry.header().3.filter(|when| when.0.reads_account()), self.entry);
        let mut applies = false;
        let wish = fuel.with_half(|| {
            applies = reader.holds("when", when)?;
            applies.then(|| entry.fill(name.clone(), reason, reader)).transpose()
        });
        match wish {
            Ok(None) => {}
            Ok(Some(wish)) => {
                self.size += size::of_wish(&wish);
                self.wishes.push(wish);
            }
            Err(fault) => {
                fuel.for_bytes(100 + 3 * fault.failure.why.len())?;
                if applies
                    && let Some(kept) = fuel.with_half(|| entry.salvage(name.clone(), reader, fuel))
                {
                    fuel.for_bytes(size::of_kept(&kept))?;
                    self.salvaged.push(kept);
                }
                self.skip(Some(name), fault);
            }
        }
        Ok(())
    }

    /// Skips the entry whole.
    pub fn give_up(&mut self, why: String) {
        *self = Self {
            failures: vec![why],
            skipped: None,
            ..Self::new(self.rule, self.entry, self.namespace)
        };
    }

    fn skip(&mut self, name: Option<String>, fault: Fault) {
        match (&mut self.skipped, name) {
            (Some(names), Some(name)) if names.len() < KEPT_BY_NAME => names.push(name),
            _ => self.skipped = None,
        }
        self.tell(fault.describe());
    }

    fn tell(&mut self, why: String) {
        match self.failures.len() {
            _ if self.failures.contains(&why) => {}
            ..TOLD => self.failures.push(why),
            _ => self.untold += 1,
        }
    }

    /// Forgets the failures so far, which the first batch reports.
    pub fn forget_failures(&mut self) {
        (self.failures, self.untold, self.skipped) = (Vec::new(), 0, Some(Vec::new()));
    }

    pub fn kept(&self) -> Vec<Kept> {
        let mut kept = match &self.skipped {
            None => Vec::from_iter(self.entry.kept(None, self.namespace)),
            Some(names) => names
                .iter()
                .filter_map(|name| self.entry.kept(Some(name), self.namespace))
                .collect(),
        };
        kept.extend(self.salvaged.iter().cloned());
        kept
    }

    pub fn problems(&self) -> Vec<Problem> {
        if self.failures.is_empty() {
            return Vec::new();
        }
        let (kind, name, ..) = self.entry.header();
        let more = (self.untold > 0).then(|| format!("it failed {} more times", self.untold));
        let mut keeps = self.kept();
        let problems = self.failures.iter().chain(&more).map(|why| {
            let mut problem = Problem::new(format!("{} skipped {kind} {name}: {why}", self.rule));
            problem.keeps = std::mem::take(&mut keeps);
            problem
        });
        problems.collect()
    }
}
