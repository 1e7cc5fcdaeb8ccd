//! Parses Go's durations, such as `1h30m`, and Kubernetes quantities, such as `512Mi`.

/// Each unit and its seconds. `ms` comes before `m`, because the first that fits is taken.
const DURATION_UNITS: [(&str, f64); 7] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

/// The duration in seconds.
pub fn parse_duration(text: &str) -> Option<f64> {
    if text.is_empty() {
        return None;
    }
    let (sign, mut rest) = split_sign(text);
    let mut seconds = 0.0;
    while !rest.is_empty() {
        let (number, after_number) = split_number(rest)?;
        let (unit, unit_seconds) =
            DURATION_UNITS.iter().find(|(unit, _)| after_number.starts_with(unit))?;
        seconds += number * unit_seconds;
        rest = &after_number[unit.len()..];
    }
    Some(sign * seconds)
}

pub fn parse_quantity(text: &str) -> Option<f64> {
    let (sign, unsigned) = split_sign(text);
    let (number, suffix) = split_number(unsigned)?;
    if let Some(power) = power_of_1024(suffix) {
        return Some(sign * number * 1024_f64.powi(power));
    }
    // This goes through text, so that 100m is exactly what 0.1 is.
    let power = power_of_10(suffix)?;
    let amount: f64 = format!("{number}e{power}").parse().ok()?;
    Some(sign * amount)
}

fn power_of_1024(suffix: &str) -> Option<i32> {
    match suffix {
        "Ki" => Some(1),
        "Mi" => Some(2),
        "Gi" => Some(3),
        "Ti" => Some(4),
        "Pi" => Some(5),
        "Ei" => Some(6),
        _ => None,
    }
}

fn power_of_10(suffix: &str) -> Option<i16> {
    match suffix {
        "n" => Some(-9),
        "u" => Some(-6),
        "m" => Some(-3),
        "" => Some(0),
        "k" => Some(3),
        "M" => Some(6),
        "G" => Some(9),
        "T" => Some(12),
        "P" => Some(15),
        "E" => Some(18),
        exponent => exponent.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

/// The sign, as 1 or -1, and the text after it.
fn split_sign(text: &str) -> (f64, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The number that the text starts with, and the text after it.
fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|character: char| !character.is_ascii_digit() && character != '.');
    let (digits, rest) = text.split_at(end.unwrap_or(text.len()));
    let number = digits.parse().ok()?;
    Some((number, rest))
}
