use std::fmt;
use std::str::FromStr;

/// What a policy may use. Each field is a flag, which `--help` explains.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_module_size: Size,
    pub max_settings_size: Size,
    pub max_memory: Size,
    pub max_decision_size: Size,
    pub max_accounts: usize,
    pub max_fuel: u64,
    pub max_table_elements: u32,
    pub max_log_lines: usize,
}

// The shape of one instance. The pool is sized from these, so they are not flags.
pub(super) const MEMORIES: u32 = 2;
pub(super) const TABLES: u32 = 8;
pub(super) const CORE_INSTANCES: u32 = 128;
pub const TABLE_SLOT: u32 = 1_000_000;

impl Limits {
    pub const DEFAULT: Self = Self {
        max_module_size: Size(64 << 20),
        max_settings_size: Size(1 << 20),
        max_memory: Size(128 << 20),
        max_decision_size: Size(4 << 20),
        max_accounts: 1000,
        max_fuel: 400_000_000,
        max_table_elements: 100_000,
        max_log_lines: 100,
    };
}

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
