//! The evaluation of one entry in one namespace: first its names, then the object for each name.
//!
//! An error skips only the name that it happened for, and becomes a problem that says what to
//! keep. For example, if a `forEach` names `web` and `api`, and a label of `api` fails, then `web`
//! is wanted, and `api` stays in the cluster with its labels.

use crate::entry::{Entry, EntryKind, WantedObject};
use crate::error::{FieldError, FieldResult};
use crate::expression::{ObjectMeta, reads_account};
use crate::items::Item;
use crate::reader::{FieldReader, Mode};
use crate::size;
use sakeeper_cel::{EvalResult, Expression, Fuel};
use sakeeper_guest::v2::{Glob, Kept, Problem, Request};

/// Further errors of one entry are only counted.
const MAX_REPORTED_ERRORS: usize = 5;
/// With more skipped names than this, one pattern for all of the entry's names is kept instead.
const MAX_SKIPPED_NAMES: usize = 16;

pub struct EntryEvaluation<'a> {
    pub entry: Entry<'a>,
    pub rule_title: &'a str,
    pub namespace: ObjectMeta<'a>,
    /// The names that are still to be evaluated.
    pub targets: Vec<Target<'a>>,
    pub wanted: Vec<WantedObject>,
    /// The bytes that `wanted` adds to the decision.
    pub wanted_size: usize,
    errors: Vec<String>,
    unreported_errors: usize,
    skipped: Skipped,
    /// The access that could still be computed for the skipped names.
    kept_access: Vec<Kept>,
}

/// A name or a pattern, and the `item` that gave it.
pub struct Target<'a> {
    pub name: String,
    item: Option<Item<'a>>,
}

/// The names that the entry is skipped for.
enum Skipped {
    Names(Vec<String>),
    /// Any name that the entry could have.
    AnyName,
}

/// How the entry came out for one name.
enum ObjectResult {
    Wanted(WantedObject),
    WhenIsFalse,
    WhenFailed(FieldError),
    FieldFailed(FieldError),
}

impl<'a> EntryEvaluation<'a> {
    pub fn new(rule_title: &'a str, entry: Entry<'a>, namespace: ObjectMeta<'a>) -> Self {
        Self {
            entry,
            rule_title,
            namespace,
            targets: Vec::new(),
            wanted: Vec::new(),
            wanted_size: 0,
            errors: Vec::new(),
            unreported_errors: 0,
            skipped: Skipped::Names(Vec::new()),
            kept_access: Vec::new(),
        }
    }

    /// Finds the targets. This reads no account, so every batch finds the same.
    pub fn find_targets(&mut self, fuel: &Fuel) {
        // A `when` that reads the account is evaluated later, for each account.
        let when = self.entry.when().filter(|when| !reads_account(when));
        let reader = FieldReader::new(self.namespace, Mode::Evaluate(fuel));
        let items = match reader.for_each(self.entry.for_each()) {
            Ok(items) => items,
            Err(error) => {
                self.give_up(error.into_message());
                return;
            }
        };
        for item in items {
            let reader = reader.with_item(item);
            let name = self.name_if_applies(when, reader);
            if item.is_some()
                && let Err(error) = charge_for_item(&name, fuel)
            {
                self.give_up(error.message);
                return;
            }
            match name {
                Ok(Some(name)) => self.targets.push(Target { name, item }),
                Ok(None) => {}
                // Nothing can have been made for an item that gives no valid name.
                Err(error) if item.is_some() && error.cause.is_invalid_result => {
                    self.report(error.into_message());
                }
                Err(error) => {
                    // If only the `when` failed, the name may still be known.
                    let name = self.entry.read_name(reader).ok();
                    self.skip(name, error);
                }
            }
        }
    }

    /// Evaluates an entry that is no pattern. `existing` is sorted by name.
    pub fn evaluate_names(&mut self, existing: &[ObjectMeta<'a>], request: &Request, fuel: &Fuel) {
        for target in std::mem::take(&mut self.targets) {
            if self.entry.kind() == EntryKind::Account && !request.covers(&target.name) {
                continue;
            }
            let account = match existing.binary_search_by(|account| account.name.cmp(&target.name))
            {
                Ok(index) => existing[index],
                Err(_) => ObjectMeta::named(target.name.clone().leak()),
            };
            let reader = FieldReader::new(self.namespace, Mode::Evaluate(fuel))
                .with_item(target.item)
                .with_account(account);
            if let Err(error) = self.evaluate_object(target.name, self.rule_title, reader, fuel) {
                self.give_up(error.message);
                return;
            }
        }
    }

    /// Evaluates an entry that is a pattern, for each of `accounts` that it matches.
    pub fn evaluate_patterns(&mut self, accounts: &[ObjectMeta<'a>], fuel: &Fuel) {
        for target in std::mem::take(&mut self.targets) {
            if let Err(error) = self.evaluate_pattern(target, accounts, fuel) {
                self.give_up(error.message);
                return;
            }
        }
    }

    /// Skips the whole entry, and drops all that it wanted and reported so far.
    pub fn give_up(&mut self, message: String) {
        *self = Self::new(self.rule_title, self.entry, self.namespace);
        self.errors.push(message);
        self.skipped = Skipped::AnyName;
    }

    /// Forgets the errors so far, which the first batch reports.
    pub fn forget_errors(&mut self) {
        self.errors.clear();
        self.unreported_errors = 0;
        self.skipped = Skipped::Names(Vec::new());
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// What stays in the cluster for the names that were skipped.
    pub fn kept(&self) -> Vec<Kept> {
        let mut kept = Vec::new();
        match &self.skipped {
            Skipped::AnyName => kept.extend(self.entry.kept_for_any_name(self.namespace)),
            Skipped::Names(names) => {
                for name in names {
                    kept.extend(self.entry.kept_for_name(name.clone(), self.namespace));
                }
            }
        }
        kept.extend_from_slice(&self.kept_access);
        kept
    }

    /// One problem for each error. The first one says what is kept.
    pub fn problems(&self) -> Vec<Problem> {
        if !self.has_errors() {
            return Vec::new();
        }
        let mut problems: Vec<Problem> =
            self.errors.iter().map(|error| self.problem(error)).collect();
        if self.unreported_errors > 0 {
            let summary = format!("it failed {} more times", self.unreported_errors);
            problems.push(self.problem(&summary));
        }
        if let Some(first) = problems.first_mut() {
            first.keeps = self.kept();
        }
        problems
    }

    fn problem(&self, error: &str) -> Problem {
        let kind = self.entry.kind_as_written();
        let name = self.entry.name_as_written();
        Problem::new(format!("{} skipped {kind} {name}: {error}", self.rule_title))
    }

    fn name_if_applies(
        &self,
        when: Option<&'a Expression>,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<Option<String>> {
        if !reader.when(when)? {
            return Ok(None);
        }
        self.entry.read_name(reader).map(Some)
    }

    /// Fails only if the entry runs out of fuel.
    fn evaluate_pattern(
        &mut self,
        target: Target<'a>,
        accounts: &[ObjectMeta<'a>],
        fuel: &Fuel,
    ) -> EvalResult<()> {
        let reader = FieldReader::new(self.namespace, Mode::Evaluate(fuel)).with_item(target.item);
        let reason = format!("{} (pattern {})", self.rule_title, target.name);
        // The longer a pattern is, the more often matching may go back over a name.
        let passes = 1 + target.name.len() / 4;
        let glob = Glob::new(target.name);
        for account in accounts {
            fuel.charge_bytes(10 + account.name.len() * passes)?;
            if glob.matches(account.name) {
                let reader = reader.with_account(*account);
                self.evaluate_object(account.name.to_owned(), &reason, reader, fuel)?;
            }
        }
        Ok(())
    }

    /// Wants the object of this name, or skips it. Fails only if the entry runs out of fuel.
    fn evaluate_object(
        &mut self,
        name: String,
        reason: &str,
        reader: FieldReader<'_, 'a>,
        fuel: &Fuel,
    ) -> EvalResult<()> {
        // Sorting and merging the wanted objects compares their names several times.
        fuel.charge_bytes(100 + 3 * name.len())?;
        if let Entry::Account(entry) = self.entry
            && let Some(account) = reader.variables.account
        {
            fuel.charge_bytes(entry.glob_count() * (5 + 2 * name.len()))?;
            if !entry.matches(account) {
                return Ok(());
            }
        }
        match fuel.with_half(|| self.read_object(&name, reason, reader)) {
            ObjectResult::Wanted(object) => {
                self.wanted_size += size::of_wanted(&object);
                self.wanted.push(object);
            }
            ObjectResult::WhenIsFalse => {}
            ObjectResult::WhenFailed(error) => {
                charge_for_report(&error, fuel)?;
                self.skip(Some(name), error);
            }
            ObjectResult::FieldFailed(error) => {
                charge_for_report(&error, fuel)?;
                let access = fuel.with_half(|| self.entry.kept_access(name.clone(), reader, fuel));
                if let Some(kept) = access {
                    fuel.charge_bytes(size::of_kept(&kept))?;
                    self.kept_access.push(kept);
                }
                self.skip(Some(name), error);
            }
        }
        Ok(())
    }

    fn read_object(&self, name: &str, reason: &str, reader: FieldReader<'_, 'a>) -> ObjectResult {
        // Any other `when` was evaluated when the targets were found.
        let when = self.entry.when().filter(|when| reads_account(when));
        match reader.when(when) {
            Ok(true) => {}
            Ok(false) => return ObjectResult::WhenIsFalse,
            Err(error) => return ObjectResult::WhenFailed(error),
        }
        match self.entry.read_object(name.to_owned(), reason, reader) {
            Ok(object) => ObjectResult::Wanted(object),
            Err(error) => ObjectResult::FieldFailed(error),
        }
    }

    /// `name` is `None` if it could not be computed.
    fn skip(&mut self, name: Option<String>, error: FieldError) {
        if let Some(name) = name
            && let Skipped::Names(names) = &mut self.skipped
            && names.len() < MAX_SKIPPED_NAMES
        {
            names.push(name);
        } else {
            self.skipped = Skipped::AnyName;
        }
        self.report(error.into_message());
    }

    fn report(&mut self, message: String) {
        if self.errors.contains(&message) {
            return;
        }
        if self.errors.len() < MAX_REPORTED_ERRORS {
            self.errors.push(message);
        } else {
            self.unreported_errors += 1;
        }
    }
}

/// Charges for what one item of a `forEach` gave: a name, nothing, or an error's message.
fn charge_for_item(name: &FieldResult<Option<String>>, fuel: &Fuel) -> EvalResult<()> {
    let length = match name {
        Ok(Some(name)) => name.len(),
        Ok(None) => 0,
        Err(_) => 400,
    };
    fuel.charge_bytes(30 + 4 * length)
}

fn charge_for_report(error: &FieldError, fuel: &Fuel) -> EvalResult<()> {
    fuel.charge_bytes(100 + 3 * error.cause.message.len())
}
