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
        let unit = UNITS.iter().find_map(|(unit, bytes)| Some((text.strip_suffix(unit)?, *bytes)));
        let (number, unit) = unit.unwrap_or((text, 1));
        let bytes = number.trim().parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
        bytes.map(Self).ok_or("write a whole number of bytes, or of KiB, MiB or GiB")
    }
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
