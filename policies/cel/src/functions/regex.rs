//! Regular expressions for `matches`, `find` and `findAll`, charged by their compiled size.
//!
//! The library does not tell that size, so it is found by doubling a size limit until the
//! expression fits. For example, `[a-z]{1,63}` is short to write but takes several doublings.

use super::re2;
use crate::error::{EvalError, EvalResult, abridged};
use crate::fuel::Fuel;
use crate::value::Value;
use regex_lite::{Regex, RegexBuilder};

/// The size limit is not doubled once it has reached this.
const MAX_SIZE: usize = 256 << 10;

pub struct SizedRegex {
    regex: Regex,
    /// An upper bound on its compiled size, in bytes.
    size: usize,
}

pub fn compile(pattern: &str, fuel: &Fuel) -> EvalResult<SizedRegex> {
    let mut size = 256 + pattern.len().saturating_mul(24);
    fuel.charge_bytes(pattern.len().saturating_mul(16))?;
    let translated = re2::translate(pattern).map_err(|cause| pattern_error(pattern, cause))?;
    loop {
        fuel.charge_bytes(size.saturating_mul(2))?;
        match RegexBuilder::new(&translated).size_limit(size).build() {
            Ok(regex) => return Ok(SizedRegex { regex, size }),
            Err(_) if size < MAX_SIZE => size *= 2,
            Err(error) => return Err(pattern_error(pattern, &error.to_string())),
        }
    }
}

fn pattern_error(pattern: &str, cause: &str) -> EvalError {
    format!("{:?} is no regular expression: {cause}", abridged(pattern)).into()
}

impl SizedRegex {
    pub fn is_match(&self, text: &str, fuel: &Fuel) -> EvalResult<bool> {
        self.charge_for_search(text.len(), fuel)?;
        Ok(self.regex.is_match(text))
    }

    /// The first `limit` matches.
    pub fn find_all<'a>(
        &self,
        text: &'a str,
        limit: usize,
        fuel: &Fuel,
    ) -> EvalResult<&'a [Value<'a>]> {
        let mut matches = self.regex.find_iter(text);
        let mut found = Vec::new();
        let mut unsearched = text.len();
        while found.len() < limit {
            // Each search may read to the end, and is repeated after an empty match.
            self.charge_for_search(2 * unsearched, fuel)?;
            let Some(next) = matches.next() else { break };
            unsearched = text.len() - next.end();
            found.push(Value::String(next.as_str()));
        }
        Ok(found.leak())
    }

    fn charge_for_search(&self, bytes: usize, fuel: &Fuel) -> EvalResult<()> {
        // At worst every state of the expression is alive at every byte.
        let states = self.size / 16;
        fuel.charge_bytes((bytes + 1).saturating_mul(states))
    }
}
