use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::Chars;

/// A pattern in which `*` is any run of characters and `?` is any one.
///
/// ```
/// # use sakeeper_guest::Glob;
/// assert!(Glob::new("team-*").matches("team-web"));
/// assert!(!Glob::new("team-?").matches("team-web"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Glob(String);

impl Glob {
    /// The characters that make a pattern of a name.
    pub const WILDCARDS: [char; 2] = ['*', '?'];

    /// Any text is a pattern; one without wildcards matches only itself.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self(pattern.into())
    }

    /// The pattern as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the pattern has no wildcard.
    pub fn is_literal(&self) -> bool {
        !self.0.contains(Self::WILDCARDS)
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        let mut pattern = self.0.chars();
        let mut text = text.chars();
        // Only the latest `*` is ever retried, so no pattern takes exponential time.
        let mut latest_star: Option<AfterStar> = None;
        loop {
            let expected = pattern.next();
            if expected == Some('*') {
                latest_star = Some(AfterStar { pattern: pattern.clone(), text: text.clone() });
                continue;
            }
            match (expected, text.next()) {
                (None, None) => return true,
                (Some(expected), Some(found)) if expected == '?' || expected == found => {}
                _ => {
                    // Let the `*` match one more character, and try again from there.
                    let Some(after_star) = &mut latest_star else { return false };
                    if after_star.text.next().is_none() {
                        return false;
                    }
                    pattern = after_star.pattern.clone();
                    text = after_star.text.clone();
                }
            }
        }
    }
}

/// What is left of the pattern after a `*`, and of the text after what that `*` has matched.
struct AfterStar<'a> {
    pattern: Chars<'a>,
    text: Chars<'a>,
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_names() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("a*b*c", "a-b-b-c", true),
            ("a*b", "a-b-c", false),
            ("*-prod", "web-prod-prod", true),
            ("a?c", "ac", false),
            ("a?c", "aéc", true),
            ("team", "team-a", false),
            ("*a*a*a*a*a*a*a*a*a*a*b", &"a".repeat(63), false),
        ] {
            assert_eq!(Glob::new(pattern).matches(text), expected, "{pattern} on {text}");
        }
    }
}
