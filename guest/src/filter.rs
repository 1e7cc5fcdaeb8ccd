use crate::input::NAME_LABEL;
use crate::selector::{Requirement, Test};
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
    #[serde(deserialize_with = "some_names")]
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
    #[serde(deserialize_with = "some_names")]
    names: Option<Vec<NamePattern>>,
    /// Names or globs, of which none may match.
    exclude: Vec<NamePattern>,
    /// A label selector that must match.
    selector: Selector,
    /// In scope whatever the rest says.
    #[serde(deserialize_with = "namespace_name")]
    system_namespace: Option<String>,
}

impl Filter {
    /// Whether the namespace meets every condition.
    pub fn matches(&self, namespace: &Namespace) -> bool {
        first_miss(self.names.as_deref(), &self.exclude, &self.selector, namespace).is_none()
    }

    /// The first condition that the namespace fails, in words. `field` is the filter's own.
    pub fn unmet(&self, namespace: &Namespace, field: &str) -> Option<String> {
        let miss = first_miss(self.names.as_deref(), &self.exclude, &self.selector, namespace);
        miss.map(|miss| miss.describe(field))
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.selector.keys()
    }
}

impl Scope {
    /// Succeeds for a namespace in scope, and otherwise says why it is out.
    pub fn check(&self, namespace: &Namespace) -> Result<(), String> {
        if self.system_namespace.as_ref() == Some(&namespace.name) {
            return Ok(());
        }
        first_miss(self.names.as_deref(), &self.exclude, &self.selector, namespace)
            .map_or(Ok(()), |miss| Err(miss.describe("scope")))
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.selector.keys()
    }

    /// Selectors whose union covers this scope, for [`Policy::selectors`](crate::v2::Policy::selectors).
    /// A selector cannot express a glob, so they may cover more.
    pub fn selectors(&self) -> Vec<Selector> {
        let by_name = |test| Requirement { key: NAME_LABEL.to_owned(), test };
        let literals = |patterns: &[NamePattern]| -> Vec<String> {
            patterns.iter().filter(|p| p.0.is_literal()).map(|p| p.0.to_string()).collect()
        };
        let mut filtered = self.selector.clone();
        if let Some(names) = &self.names
            && names.iter().all(|name| name.0.is_literal())
        {
            filtered.0.push(by_name(Test::In(literals(names))));
        }
        let excluded = literals(&self.exclude);
        if !excluded.is_empty() {
            filtered.0.push(by_name(Test::NotIn(excluded)));
        }
        let system = self.system_namespace.iter();
        let system = system.map(|name| Selector(vec![by_name(Test::In(vec![name.clone()]))]));
        std::iter::once(filtered).chain(system).collect()
    }
}

enum Miss<'a> {
    Name,
    Excluded(&'a Glob),
    Labels(&'a Requirement),
}

impl Miss<'_> {
    fn describe(self, field: &str) -> String {
        match self {
            Self::Name => format!("its name matches nothing in {field}.names"),
            Self::Excluded(glob) => format!("its name matches {glob} in {field}.exclude"),
            Self::Labels(unmet) => format!("its labels do not satisfy {unmet}"),
        }
    }
}

fn first_miss<'a>(
    names: Option<&[NamePattern]>,
    exclude: &'a [NamePattern],
    selector: &'a Selector,
    namespace: &Namespace,
) -> Option<Miss<'a>> {
    let hit = |pattern: &NamePattern| pattern.0.matches(&namespace.name);
    if names.is_some_and(|names| !names.iter().any(hit)) {
        return Some(Miss::Name);
    }
    if let Some(pattern) = exclude.iter().find(|pattern| hit(pattern)) {
        return Some(Miss::Excluded(&pattern.0));
    }
    selector.first_unmet(&namespace.labels).map(Miss::Labels)
}

/// A namespace name, in which `*` is any run of characters and `?` is any one.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
struct NamePattern(Glob);

impl<'de> Deserialize<'de> for NamePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let unchecked = deserializer.is_human_readable();
        let glob = Glob::deserialize(deserializer)?;
        // An exclusion that can never match would silently widen the scope.
        if unchecked
            && names::check_namespace_name(&glob.as_str().replace(Glob::WILDCARDS, "x")).is_err()
        {
            return Err(D::Error::custom(format_args!(
                "{:?} can match no namespace; use lower-case letters, digits, '-', '*' and '?'",
                glob.as_str()
            )));
        }
        Ok(Self(glob))
    }
}

fn some_names<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<NamePattern>>, D::Error> {
    let names: Option<Vec<NamePattern>> = Deserialize::deserialize(input)?;
    if names.as_ref().is_some_and(Vec::is_empty) {
        return Err(D::Error::custom(
            "the list is empty; add a name, or remove the key to match all",
        ));
    }
    Ok(names)
}

fn namespace_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let name: Option<String> = Deserialize::deserialize(input)?;
    name.as_deref().map_or(Ok(()), names::check_namespace_name).map_err(D::Error::custom)?;
    Ok(name)
}
