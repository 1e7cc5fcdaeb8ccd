use serde::{Deserialize, Serialize};
use std::fmt;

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
        let (mut pattern, mut text) = (self.0.chars(), text.chars());
        // Only the latest `*` is ever retried, so no pattern takes exponential time.
        let mut retry: Option<(std::str::Chars, std::str::Chars)> = None;
        loop {
            match pattern.next() {
                Some('*') => retry = Some((pattern.clone(), text.clone())),
                wanted => match (wanted, text.next()) {
                    (None, None) => return true,
                    (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                    _ => {
                        let Some((after_star, rest)) = &mut retry else { return false };
                        if rest.next().is_none() {
                            return false;
                        }
                        (pattern, text) = (after_star.clone(), rest.clone());
                    }
                },
            }
        }
    }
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
