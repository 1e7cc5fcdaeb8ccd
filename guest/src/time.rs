use std::fmt;
use std::str::FromStr;
use time::format_description::well_known::Rfc3339;
use time::{OffsetDateTime, UtcOffset};

/// A moment, read from RFC 3339 text. A policy has no clock, so there is no "now".
///
/// ```
/// # use sakeeper_guest::Time;
/// let time: Time = "2027-01-04T10:30:00+01:00".parse().unwrap();
/// assert_eq!(time.to_string(), "2027-01-04T09:30:00Z");
/// assert!("2027-01-04T10:30:00".parse::<Time>().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(OffsetDateTime);

/// A tenant's text may be very long. No time is.
const MAX_LENGTH: usize = 64;

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() <= MAX_LENGTH
            && let Ok(time) = OffsetDateTime::parse(text.trim(), &Rfc3339)
            && let Some(in_utc) = time.checked_to_offset(UtcOffset::UTC)
        {
            return Ok(Self(in_utc));
        }
        let shown: String = text.chars().take(MAX_LENGTH).collect();
        Err(format!("{shown:?} is not a time; write it with its zone, as in 2027-01-04T09:30:00Z"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (hour, minute, second, nanosecond) = self.0.to_hms_nano();
        write!(f, "{}T{hour:02}:{minute:02}:{second:02}", self.0.date())?;
        if nanosecond > 0 {
            write!(f, ".{nanosecond:09}")?;
        }
        f.write_str("Z")
    }
}
