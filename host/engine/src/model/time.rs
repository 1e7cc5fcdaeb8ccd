use super::printable;
use jiff::Timestamp;

/// Reads an RFC 3339 time. One with no offset is refused, because its zone would be a guess.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    text.trim().parse().map_err(|_| {
        printable(&format!(
            "{text:?} is not a time; write it with its zone, as in 2027-01-04T09:30:00Z"
        ))
    })
}
