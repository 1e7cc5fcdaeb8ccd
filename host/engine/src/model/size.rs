//! Sizes in flags and messages.

use std::fmt;
use std::str::FromStr;

/// A number of bytes, written as in Kubernetes (`64Mi`) or with a `B` after the unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

const UNITS: [(&str, usize); 3] = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_suffix('B').unwrap_or(text);
        let (number, unit_bytes) = split_unit(text);
        let count = number.trim().parse::<usize>().ok();
        match count.and_then(|count| count.checked_mul(unit_bytes)) {
            Some(bytes) => Ok(Self(bytes)),
            None => Err("write a whole number of bytes, or of KiB, MiB or GiB"),
        }
    }
}

/// The text before the unit, and how many bytes that unit is.
fn split_unit(text: &str) -> (&str, usize) {
    for (unit, bytes) in UNITS {
        if let Some(number) = text.strip_suffix(unit) {
            return (number, bytes);
        }
    }
    (text, 1)
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match UNITS.iter().find(|(_, bytes)| self.0 >= *bytes) {
            Some((unit, bytes)) if self.0.is_multiple_of(*bytes) => {
                write!(f, "{} {unit}B", self.0 / bytes)
            }
            Some((unit, bytes)) => write!(f, "{:.1} {unit}B", self.0 as f64 / *bytes as f64),
            None => write!(f, "{} B", self.0),
        }
    }
}
