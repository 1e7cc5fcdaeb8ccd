use crate::{Namespace, names};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

/// Text with `${namespace.name}`, `${namespace.labels['key']}`, `${namespace.annotations['key']}`
/// and `${account.name}` in it. `$${` is a literal `${`.
///
/// What is filled in is never expanded again, and an input that is missing or empty is an error
/// rather than a gap.
///
/// ```
/// # use sakeeper_guest::{Namespace, Template};
/// let arn: Template = "role/${namespace.labels['team']}-${account.name}".parse().unwrap();
/// let namespace = Namespace::new("a").with_label("team", "web");
/// assert_eq!(arn.render(&namespace, "ci").unwrap(), "role/web-ci");
/// assert!(arn.render(&Namespace::new("b"), "ci").is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = "Text, in which ${…} is filled in."))]
pub struct Template(#[cfg_attr(feature = "schema", schemars(with = "String"))] Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Text(String),
    NamespaceName,
    Label(String),
    Annotation(String),
    AccountName,
}

impl Template {
    /// Fills the template in, or names the input that is missing.
    pub fn render(&self, namespace: &Namespace, account: &str) -> Result<String, String> {
        let mut text = String::new();
        for part in &self.0 {
            let piece = match part {
                Part::Text(literal) => literal,
                Part::NamespaceName => &namespace.name,
                Part::AccountName => account,
                Part::Label(key) => require_value(namespace.label(key), "label", key)?,
                Part::Annotation(key) => {
                    require_value(namespace.annotation(key), "annotation", key)?
                }
            };
            text.push_str(piece);
        }
        Ok(text)
    }

    /// The text with `stand_in` for every input, to check the parts that never change.
    pub fn sample(&self, stand_in: &str) -> String {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(literal) => text.push_str(literal),
                _ => text.push_str(stand_in),
            }
        }
        text
    }

    /// Whether the template reads `account.name`.
    pub fn uses_account_name(&self) -> bool {
        self.0.contains(&Part::AccountName)
    }
}

fn require_value<'a>(value: Option<&'a str>, kind: &str, key: &str) -> Result<&'a str, String> {
    match value {
        None => Err(format!("the namespace has no {kind} {key:?}")),
        Some("") => Err(format!("the namespace's {kind} {key:?} is empty")),
        Some(value) => Ok(value),
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once("${") {
            if before.ends_with('$') {
                parts.push(Part::Text(format!("{before}{{")));
                rest = after;
                continue;
            }
            let Some((input, after_input)) = after.split_once('}') else {
                return Err(format!(
                    "{source:?} has a ${{ that is never closed; write $${{ for a literal one"
                ));
            };
            if !before.is_empty() {
                parts.push(Part::Text(before.to_owned()));
            }
            parts.push(parse_input(input.trim())?);
            rest = after_input;
        }
        if !rest.is_empty() {
            parts.push(Part::Text(rest.to_owned()));
        }
        Ok(Self(parts))
    }
}

fn parse_input(input: &str) -> Result<Part, String> {
    if input == "namespace.name" {
        Ok(Part::NamespaceName)
    } else if input == "account.name" {
        Ok(Part::AccountName)
    } else if let Some(key) = quoted_key(input, "namespace.labels") {
        names::check_label_key(key)?;
        Ok(Part::Label(key.to_owned()))
    } else if let Some(key) = quoted_key(input, "namespace.annotations") {
        names::check_annotation_key(key)?;
        Ok(Part::Annotation(key.to_owned()))
    } else {
        Err(format!(
            "unknown template input {input:?}; use namespace.name, namespace.labels['key'], \
             namespace.annotations['key'] or account.name"
        ))
    }
}

/// The key, if `input` is `map['key']` or `map["key"]`.
fn quoted_key<'a>(input: &'a str, map: &str) -> Option<&'a str> {
    let in_brackets = input.strip_prefix(map)?;
    let in_quotes = in_brackets.strip_prefix('[')?.strip_suffix(']')?;
    let quote = if in_quotes.starts_with('"') { '"' } else { '\'' };
    in_quotes.strip_prefix(quote)?.strip_suffix(quote)
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for part in &self.0 {
            match part {
                Part::Text(text) => f.write_str(&text.replace("${", "$${"))?,
                Part::NamespaceName => f.write_str("${namespace.name}")?,
                Part::AccountName => f.write_str("${account.name}")?,
                Part::Label(key) => write!(f, "${{namespace.labels['{key}']}}")?,
                Part::Annotation(key) => write!(f, "${{namespace.annotations['{key}']}}")?,
            }
        }
        Ok(())
    }
}

// A binary format holds the parsed parts, so that `Policy::restore` parses no text.
impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let source = String::deserialize(deserializer)?;
            source.parse().map_err(D::Error::custom)
        } else {
            Vec::deserialize(deserializer).map(Self)
        }
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String, String> {
        let namespace = Namespace::new("web")
            .with_label("blank", "")
            .with_annotation("note", "${namespace.name}");
        source.parse::<Template>()?.render(&namespace, "ci")
    }

    #[test]
    fn filled_in_text_is_not_expanded_again() {
        assert_eq!(render("<${namespace.annotations['note']}>").unwrap(), "<${namespace.name}>");
    }

    #[test]
    fn a_doubled_dollar_is_literal() {
        assert_eq!(render("$${x} $5 ${ account.name }").unwrap(), "${x} $5 ci");
    }

    #[test]
    fn missing_inputs_and_bad_syntax_are_errors() {
        for (source, cause) in [
            ("a-${namespace.labels['blank']}", "is empty"),
            ("a-${namespace.labels[\"team\"]}", "no label \"team\""),
            ("${namespace.name", "never closed"),
            ("${namespace.labels.team}", "unknown template input"),
            ("${namespace.labels['']}", "not a valid key"),
        ] {
            assert!(render(source).unwrap_err().contains(cause), "{source}");
        }
    }
}
