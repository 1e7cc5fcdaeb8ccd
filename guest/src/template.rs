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
            text.push_str(match part {
                Part::Text(text) => text,
                Part::NamespaceName => &namespace.name,
                Part::AccountName => account,
                Part::Label(key) => filled(namespace.label(key), "label", key)?,
                Part::Annotation(key) => filled(namespace.annotation(key), "annotation", key)?,
            });
        }
        Ok(text)
    }

    /// The text with `stand_in` for every input, to check the parts that never change.
    pub fn sample(&self, stand_in: &str) -> String {
        let parts = self.0.iter();
        parts
            .map(|part| if let Part::Text(text) = part { text.as_str() } else { stand_in })
            .collect()
    }

    /// Whether the template reads `account.name`.
    pub fn uses_account_name(&self) -> bool {
        self.0.contains(&Part::AccountName)
    }
}

fn filled<'a>(value: Option<&'a str>, kind: &str, key: &str) -> Result<&'a str, String> {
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
            let (input, after) = after.split_once('}').ok_or_else(|| {
                format!("{source:?} has a ${{ that is never closed; write $${{ for a literal one")
            })?;
            if !before.is_empty() {
                parts.push(Part::Text(before.to_owned()));
            }
            parts.push(parse_input(input.trim())?);
            rest = after;
        }
        if !rest.is_empty() {
            parts.push(Part::Text(rest.to_owned()));
        }
        Ok(Self(parts))
    }
}

fn parse_input(input: &str) -> Result<Part, String> {
    let key_of = |map: &str| {
        let quoted = input.strip_prefix(map)?.strip_prefix('[')?.strip_suffix(']')?;
        ['\'', '"'].into_iter().find_map(|quote| quoted.strip_prefix(quote)?.strip_suffix(quote))
    };
    if input == "namespace.name" {
        Ok(Part::NamespaceName)
    } else if input == "account.name" {
        Ok(Part::AccountName)
    } else if let Some(key) = key_of("namespace.labels") {
        names::check_label_key(key).map(|()| Part::Label(key.to_owned()))
    } else if let Some(key) = key_of("namespace.annotations") {
        names::check_annotation_key(key).map(|()| Part::Annotation(key.to_owned()))
    } else {
        Err(format!(
            "unknown template input {input:?}; use namespace.name, namespace.labels['key'], \
             namespace.annotations['key'] or account.name"
        ))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(&text.replace("${", "$${")),
            Part::NamespaceName => f.write_str("${namespace.name}"),
            Part::AccountName => f.write_str("${account.name}"),
            Part::Label(key) => write!(f, "${{namespace.labels['{key}']}}"),
            Part::Annotation(key) => write!(f, "${{namespace.annotations['{key}']}}"),
        })
    }
}

// A binary format holds the parsed parts, so that `Policy::restore` parses no text.
impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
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
    fn gaps_and_slips_are_errors() {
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
