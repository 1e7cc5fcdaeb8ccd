//! Regular expressions for `matches`, `find` and `findAll`, charged by their compiled size.
//!
//! The library does not tell that size, so it is found by doubling a size limit until the
//! expression fits. For example, `[a-z]{1,63}` is short to write but takes several doublings.

use super::re2;
use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use crate::value::Value;
use regex_lite::{Error, Regex, RegexBuilder};

/// The size limit is not doubled once it has reached this.
const MAX_SIZE: usize = 256 << 10;

pub struct Pattern {
    regex: SizedRegex,
    /// See [`re2::Translated`]. Only `findAll` compiles it.
    run_pattern: String,
}

struct SizedRegex {
    compiled: Regex,
    /// An upper bound on its compiled size, in bytes.
    size: usize,
}

pub fn compile(pattern: &str, fuel: &Fuel) -> EvalResult<Pattern> {
    let size = 256 + pattern.len().saturating_mul(24);
    fuel.charge_bytes(pattern.len().saturating_mul(16))?;
    let translated = re2::translate(pattern).map_err(|cause| pattern_error(pattern, cause))?;
    let regex = SizedRegex::new(&translated.pattern, size, fuel)?
        .map_err(|error| pattern_error(pattern, &error.to_string()))?;
    Ok(Pattern { regex, run_pattern: translated.run_pattern })
}

fn pattern_error(pattern: &str, cause: &str) -> EvalError {
    format!("{:?} is no regular expression: {cause}", abridged(pattern)).into()
}

impl Pattern {
    pub fn is_match(&self, text: &str, fuel: &Fuel) -> EvalResult<bool> {
        self.regex.charge_for_search(text.len(), fuel)?;
        Ok(self.regex.compiled.is_match(text))
    }

    /// The first match, or else the empty string.
    pub fn find<'a>(&self, text: &'a str, fuel: &Fuel) -> EvalResult<&'a str> {
        self.regex.charge_for_search(2 * text.len(), fuel)?;
        Ok(self.regex.compiled.find(text).map_or("", |found| found.as_str()))
    }

    /// The first `limit` matches.
    ///
    /// A search reads on past its match while a better one is possible: `a*b|a` reads all of `aaaa`
    /// for each `a`. But it stops at a character that no match can hold, as `[a-z]+` does at a space.
    pub fn find_all<'a>(
        &self,
        text: &'a str,
        limit: usize,
        fuel: &Fuel,
    ) -> EvalResult<&'a [Value<'a>]> {
        let read_ahead = self.longest_run(text, fuel)? + 1;
        self.regex.charge_for_search(text.len(), fuel)?;
        let mut matches = self.regex.compiled.find_iter(text);
        let mut found = Vec::new();
        let mut unsearched = text.len();
        while found.len() < limit {
            // A search is repeated after an empty match.
            self.regex.charge_for_search(2 * read_ahead.min(unsearched), fuel)?;
            let Some(next) = matches.next() else { break };
            unsearched = text.len() - next.end();
            found.push(Value::String(next.as_str()));
        }
        Ok(found.leak())
    }

    /// The most bytes in a row that a match could hold.
    fn longest_run(&self, text: &str, fuel: &Fuel) -> EvalResult<usize> {
        let Ok(runs) = SizedRegex::new(&self.run_pattern, self.regex.size, fuel)? else {
            return Ok(text.len());
        };
        // The character after a run is read twice.
        runs.charge_for_search(2 * text.len(), fuel)?;
        Ok(runs.compiled.find_iter(text).map(|run| run.len()).max().unwrap_or(0))
    }
}

impl SizedRegex {
    /// `size` is the first limit to try. The outer error is a lack of fuel.
    fn new(pattern: &str, mut size: usize, fuel: &Fuel) -> EvalResult<Result<Self, Error>> {
        loop {
            fuel.charge_bytes(size.saturating_mul(2))?;
            match RegexBuilder::new(pattern).size_limit(size).build() {
                Ok(compiled) => return Ok(Ok(Self { compiled, size })),
                Err(error) if size < MAX_SIZE && is_size_error(&error) => size *= 2,
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    fn charge_for_search(&self, bytes: usize, fuel: &Fuel) -> EvalResult<()> {
        // At worst every state of the expression is alive at every byte.
        let states = self.size / 16;
        fuel.charge_bytes((bytes + 1).saturating_mul(states))
    }
}

/// The library's errors have no kind, so it is compared with one that is known.
fn is_size_error(error: &Error) -> bool {
    RegexBuilder::new("").size_limit(0).build().is_err_and(|size_error| size_error == *error)
}
