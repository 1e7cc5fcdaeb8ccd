use crate::input::NAME_LABEL;
use crate::selector::{Condition, Requirement};
use crate::{Glob, Namespace, Selector, names};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// Chooses namespaces. Every condition that is given must hold.
///
/// ```
/// # use sakeeper_guest::{Filter, Namespace};
/// let filter: Filter =
///     serde_json::from_str(r#"{"names": ["team-*"], "selector": "!frozen"}"#).unwrap();
/// assert!(filter.matches(&Namespace::new("team-a")));
/// assert!(!filter.matches(&Namespace::new("team-a").with_label("frozen", "yes")));
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(description = "Chooses namespaces.")
)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Names or globs, of which one must match.
    #[serde(deserialize_with = "non_empty_names")]
    names: Option<Vec<NamePattern>>,
    /// Names or globs, of which none may match.
    exclude: Vec<NamePattern>,
    /// A label selector that must match.
    selector: Selector,
}

/// The namespaces that a policy serves: a [`Filter`], and one namespace that is always in.
///
/// ```
/// # use sakeeper_guest::{Namespace, Scope};
/// let scope: Scope =
///     serde_json::from_str(r#"{"selector": "env=dev", "systemNamespace": "ops"}"#).unwrap();
/// assert_eq!(scope.check(&Namespace::new("ops")), Ok(()));
/// assert_eq!(
///     scope.check(&Namespace::new("web")).unwrap_err(),
///     "its labels do not satisfy env=dev"
/// );
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(description = "The namespaces that the policy serves.")
)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Scope {
    /// Names or globs, of which one must match.
    #[serde(deserialize_with = "non_empty_names")]
    names: Option<Vec<NamePattern>>,
    /// Names or globs, of which none may match.
    exclude: Vec<NamePattern>,
    /// A label selector that must match.
    selector: Selector,
    /// In scope whatever the rest says.
    #[serde(deserialize_with = "valid_namespace_name")]
    system_namespace: Option<String>,
}

impl Filter {
    /// Whether the namespace meets every condition.
    pub fn matches(&self, namespace: &Namespace) -> bool {
        self.first_mismatch(namespace).is_none()
    }

    /// The first condition that the namespace fails, in words. `field` is the name that the filter
    /// has in the settings.
    pub fn unmet(&self, namespace: &Namespace, field: &str) -> Option<String> {
        let mismatch = self.first_mismatch(namespace)?;
        Some(mismatch.describe(field))
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.selector.keys()
    }

    fn first_mismatch(&self, namespace: &Namespace) -> Option<Mismatch<'_>> {
        first_mismatch(self.names.as_deref(), &self.exclude, &self.selector, namespace)
    }
}

impl Scope {
    /// Succeeds for a namespace in scope, and otherwise says why it is out.
    pub fn check(&self, namespace: &Namespace) -> Result<(), String> {
        if self.system_namespace.as_ref() == Some(&namespace.name) {
            return Ok(());
        }
        match first_mismatch(self.names.as_deref(), &self.exclude, &self.selector, namespace) {
            Some(mismatch) => Err(mismatch.describe("scope")),
            None => Ok(()),
        }
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.selector.keys()
    }

    /// Selectors whose union covers this scope, for
    /// [`Policy::selectors`](crate::v2::Policy::selectors). A selector cannot express a glob, so
    /// they may cover more.
    pub fn selectors(&self) -> Vec<Selector> {
        let mut selector = self.selector.clone();
        if let Some(names) = &self.names
            && names.iter().all(|name| name.glob.is_literal())
        {
            selector.requirements.push(name_requirement(Condition::In(literal_names(names))));
        }
        let excluded = literal_names(&self.exclude);
        if !excluded.is_empty() {
            selector.requirements.push(name_requirement(Condition::NotIn(excluded)));
        }

        let mut selectors = vec![selector];
        if let Some(name) = &self.system_namespace {
            let requirement = name_requirement(Condition::In(vec![name.clone()]));
            selectors.push(Selector { requirements: vec![requirement] });
        }
        selectors
    }
}

/// A requirement on the label that holds a namespace's name.
fn name_requirement(condition: Condition) -> Requirement {
    Requirement { key: NAME_LABEL.to_owned(), condition }
}

/// The patterns that have no wildcard.
fn literal_names(patterns: &[NamePattern]) -> Vec<String> {
    patterns
        .iter()
        .filter(|pattern| pattern.glob.is_literal())
        .map(|pattern| pattern.glob.to_string())
        .collect()
}

/// Why a namespace is not chosen.
enum Mismatch<'a> {
    Name,
    Excluded(&'a Glob),
    Labels(&'a Requirement),
}

impl Mismatch<'_> {
    fn describe(self, field: &str) -> String {
        match self {
            Self::Name => format!("its name matches nothing in {field}.names"),
            Self::Excluded(glob) => format!("its name matches {glob} in {field}.exclude"),
            Self::Labels(unmet) => format!("its labels do not satisfy {unmet}"),
        }
    }
}

fn first_mismatch<'a>(
    names: Option<&[NamePattern]>,
    exclude: &'a [NamePattern],
    selector: &'a Selector,
    namespace: &Namespace,
) -> Option<Mismatch<'a>> {
    if let Some(names) = names
        && !names.iter().any(|pattern| pattern.glob.matches(&namespace.name))
    {
        return Some(Mismatch::Name);
    }
    for pattern in exclude {
        if pattern.glob.matches(&namespace.name) {
            return Some(Mismatch::Excluded(&pattern.glob));
        }
    }
    selector.first_unmet(&namespace.labels).map(Mismatch::Labels)
}

/// A namespace name, in which `*` is any run of characters and `?` is any one.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
struct NamePattern {
    glob: Glob,
}

impl<'de> Deserialize<'de> for NamePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A binary format holds only patterns that were checked when the settings were first read.
        let needs_check = deserializer.is_human_readable();
        let glob = Glob::deserialize(deserializer)?;
        // An exclusion that can never match would silently widen the scope.
        if needs_check && !can_match_a_namespace(&glob) {
            return Err(D::Error::custom(format_args!(
                "{:?} can match no namespace; use lower-case letters, digits, '-', '*' and '?'",
                glob.as_str()
            )));
        }
        Ok(Self { glob })
    }
}

fn can_match_a_namespace(glob: &Glob) -> bool {
    let example = glob.as_str().replace(Glob::WILDCARDS, "x");
    names::check_namespace_name(&example).is_ok()
}

fn non_empty_names<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<NamePattern>>, D::Error> {
    let names: Option<Vec<NamePattern>> = Deserialize::deserialize(input)?;
    if names.as_ref().is_some_and(Vec::is_empty) {
        return Err(D::Error::custom(
            "the list is empty; add a name, or remove the key to match all",
        ));
    }
    Ok(names)
}

fn valid_namespace_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let name: Option<String> = Deserialize::deserialize(input)?;
    if let Some(name) = &name {
        names::check_namespace_name(name).map_err(D::Error::custom)?;
    }
    Ok(name)
}
