use crate::Fuel;
use crate::functions::regex::compile;

#[test]
fn a_class_ignores_case_as_in_re2() {
    let fuel = Fuel::new(u64::MAX);
    for (pattern, expected) in [
        ("(?i)[[:^lower:]]", "_1"),
        ("(?i)[[:^upper:]]", "_1"),
        ("(?i)[^[:^lower:]]", "aAcCxX"),
        ("(?i)[X-b]", "aAxX_"),
        ("(?i)[^X-b]", "cC1"),
        (r"(?i)[XYZ\W_a]", "aAxX_"),
        ("(?i)[[:upper:][:punct:]a]", "aAcCxX_"),
        ("(?si:[X-b])", "aAxX_"),
        ("(?i)()[X-b]", "aAxX_"),
        ("[X-b]", "aX_"),
        ("(?i:)[X-b]", "aX_"),
        ("((?i))[X-b]", "aX_"),
        ("(?i)(?s-i)[[:^lower:]]", "ACX_1"),
    ] {
        let regex = compile(pattern, &fuel).unwrap();
        let mut matched = String::from("aAcCxX_1");
        matched.retain(|character| regex.is_match(&character.to_string(), &fuel).unwrap());
        assert_eq!(matched, expected, "{pattern}");
    }
}

#[test]
fn only_a_pattern_that_is_too_big_is_compiled_again() {
    for pattern in ["(", "a)", "*", "[b-a]", "[[:nope:]]"] {
        let error = compile(pattern, &Fuel::new(60_000)).err().unwrap();
        assert!(error.message.contains("is no regular expression"), "{pattern}: {error:?}");
    }
    assert!(compile("[a-z]{1,63}", &Fuel::new(10_000_000)).is_ok());
}

#[test]
fn find_all_is_charged_for_reading_ahead_only_as_far_as_a_match_could_reach() {
    let words = "abcdefghi ".repeat(100);
    let count = |pattern| {
        let fuel = Fuel::new(15_000_000);
        let found = compile(pattern, &fuel).unwrap().find_all(&words, usize::MAX, &fuel);
        found.map(<[_]>::len).map_err(|error| error.message)
    };
    for pattern in ["[a-z]+", r"[^\s,]+", r"a\w*"] {
        assert_eq!(count(pattern), Ok(100), "{pattern}");
    }
    // Each of these reads to the end for every word.
    for pattern in [".*!|a", "[^!]*!|a", r"(\w|\Q \E)*!|a", "(?i)[A-Z ]*!|a"] {
        assert!(count(pattern).unwrap_err().contains("share of fuel"), "{pattern}");
    }
}
