//! Regular expressions for `matches`, charged by their compiled size.
//!
//! The library does not tell that size, so it is found by doubling a size limit until the
//! expression fits. For example, `[a-z]{1,63}` is short to write but takes several doublings.

use crate::error::{EvalResult, abridged};
use crate::fuel::Fuel;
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
    loop {
        fuel.charge_bytes(size.saturating_mul(2))?;
        match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => return Ok(SizedRegex { regex, size }),
            Err(_) if size < MAX_SIZE => size *= 2,
            Err(error) => {
                let message = format!("{:?} is no regular expression: {error}", abridged(pattern));
                return Err(message.into());
            }
        }
    }
}

impl SizedRegex {
    pub fn is_match(&self, text: &str, fuel: &Fuel) -> EvalResult<bool> {
        // At worst every state of the expression is alive at every byte.
        let states = self.size / 16;
        fuel.charge_bytes((text.len() + 1).saturating_mul(states))?;
        Ok(self.regex.is_match(text))
    }
}
