//! The unquoted words `yes`, `no`, `on`, `off`, `y` and `n`.
//!
//! kubectl follows YAML 1.1, where they are booleans everywhere. In YAML 1.2 they are text. Here the
//! field decides, and wherever that could surprise someone there is a warning:
//!
//! | Written | Read as | Warning |
//! |---|---|---|
//! | `prune: no` | `false` | None |
//! | `labels: {country: no}` | `"no"` | kubectl would send `false` |
//! | `settings: {audit: no}` | `false`, as kubectl would send it | Only the module knows what belongs |

use crate::model::printable;
use serde_json::Value;
use serde_saphyr::granit_parser::ScalarStyle;
use std::collections::BTreeSet;

const MOST_WARNINGS: usize = 20;

const BOOLEAN_FIELDS: &[&str] = &[
    // Policy documents, the built-in's settings and test files.
    "prune",
    "ensureDefault",
    "inScope",
    "create",
    // Manifests.
    "automountServiceAccountToken",
    "blockOwnerDeletion",
    "controller",
    // Kubeconfigs.
    "disable-compression",
    "insecure-skip-tls-verify",
    "provideClusterInfo",
    // Kyverno's policies.
    "admission",
    "background",
    "elementScope",
    "emitWarning",
    "generateExisting",
    "generateExistingOnPolicyUpdate",
    "mutateExistingOnPolicyUpdate",
    "orphanDownstreamOnPolicyDelete",
    "schemaValidation",
    "skipBackgroundRequests",
    "synchronize",
    "useServerSideApply",
];
const MAPS_OF_TEXT: &[&str] = &["labels", "annotations", "matchLabels"];
/// Fields that hold text, or a list of it, also in settings.
const TEXT_FIELDS: &[&str] = &[
    "name",
    "names",
    "namespace",
    "namespaces",
    "exclude",
    "systemNamespaces",
    "selector",
    "values",
    "imagePullSecrets",
    "clusterRole",
    "role",
];
/// What is under these is for a module to read. A Kyverno policy has `rules`.
const MODULE_INPUT: &[&str] = &["settings", "rules"];
/// A file may hold other objects too, whose words are no concern of ours.
const KINDS_READ: &[&str] =
    &["Namespace", "ServiceAccount", "ServiceAccountPolicy", "ClusterPolicy"];

/// A word that its author may have meant in the other way.
pub struct AmbiguousWord {
    pub message: String,
    /// Whether `kubectl apply` would send something else than we have read.
    pub differs_from_kubectl: bool,
}

/// What kubectl reads the word as, if it is unquoted.
pub(super) fn as_kubectl_reads(word: &str) -> Option<bool> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// Which of the words a file has without quotes.
#[derive(Default)]
pub(super) struct UnquotedWords {
    keys: BTreeSet<String>,
    has_values: bool,
}

impl UnquotedWords {
    pub fn add(&mut self, scalar: &str, style: &ScalarStyle, is_key: bool) {
        if !style.is_plain() || as_kubectl_reads(scalar).is_none() {
            return;
        }
        if is_key {
            self.keys.insert(scalar.to_owned());
        } else {
            self.has_values = true;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.has_values
    }
}

/// Puts booleans in `documents` where they belong. `yaml_1_1` is the same file with every unquoted
/// word as a boolean, which tells those from the quoted ones.
pub(super) fn resolve(
    documents: &mut [Value],
    yaml_1_1: &[Value],
    words: &UnquotedWords,
) -> Vec<AmbiguousWord> {
    let mut resolver = Resolver { words, path: Vec::new(), is_read: true, found: Vec::new() };
    for (document, other) in documents.iter_mut().zip(yaml_1_1) {
        resolver.visit_object(document, other);
    }
    resolver.found
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

enum Expected {
    Boolean,
    Text,
    Unknown,
}

struct Resolver<'a> {
    words: &'a UnquotedWords,
    path: Vec<Step<'a>>,
    /// Whether the current object is of a kind that we read.
    is_read: bool,
    found: Vec<AmbiguousWord>,
}

impl<'a> Resolver<'a> {
    /// A document, or an item of a List.
    fn visit_object(&mut self, object: &mut Value, yaml_1_1: &'a Value) {
        self.is_read = match yaml_1_1["kind"].as_str() {
            Some(kind) => KINDS_READ.contains(&kind),
            None => true,
        };
        self.visit(object, yaml_1_1);
    }

    fn visit(&mut self, value: &mut Value, yaml_1_1: &'a Value) {
        match (&mut *value, yaml_1_1) {
            (Value::Array(items), Value::Array(others)) => {
                let are_objects = matches!(self.path[..], [Step::Key("items")]);
                for (index, (item, other)) in items.iter_mut().zip(others).enumerate() {
                    self.path.push(Step::Index(index));
                    if are_objects {
                        self.visit_object(item, other);
                    } else {
                        self.visit(item, other);
                    }
                    self.path.pop();
                }
            }
            (Value::Object(fields), Value::Object(others)) => {
                for (key, other) in others {
                    let Some(field) = fields.get_mut(key) else { continue };
                    self.path.push(Step::Key(key));
                    self.check_key(key);
                    self.visit(field, other);
                    self.path.pop();
                }
            }
            (Value::String(word), Value::Bool(_)) => {
                if let Some(boolean) = self.read_word(word) {
                    *value = Value::Bool(boolean);
                }
            }
            _ => {}
        }
    }

    /// `None` if it stays text.
    fn read_word(&mut self, word: &str) -> Option<bool> {
        let boolean = as_kubectl_reads(word)?;
        match self.expected() {
            Expected::Boolean => Some(boolean),
            Expected::Text => {
                let why = format!("kubectl reads an unquoted {word} as {boolean}; write '{word}'");
                self.warn(&why, true);
                None
            }
            Expected::Unknown => {
                let why = format!(
                    "an unquoted {word} is read as {boolean}, as kubectl reads it; write {boolean}, \
                     or '{word}' if it is meant as text"
                );
                self.warn(&why, false);
                Some(boolean)
            }
        }
    }

    fn check_key(&mut self, key: &str) {
        if self.words.keys.contains(key)
            && let Some(boolean) = as_kubectl_reads(key)
        {
            let why = format!("kubectl renames an unquoted key {key} to {boolean}; write '{key}'");
            self.warn(&why, true);
        }
    }

    fn expected(&self) -> Expected {
        let mut keys = Vec::new();
        for step in &self.path {
            if let Step::Key(key) = step {
                keys.push(without_anchor(key));
            }
        }
        let Some((field, parents)) = keys.split_last() else { return Expected::Text };
        if parents.last().is_some_and(|parent| MAPS_OF_TEXT.contains(parent)) {
            return Expected::Text;
        }
        if BOOLEAN_FIELDS.contains(field) {
            return Expected::Boolean;
        }
        let is_for_module = parents.iter().any(|parent| MODULE_INPUT.contains(parent));
        if is_for_module && !TEXT_FIELDS.contains(field) {
            return Expected::Unknown;
        }
        Expected::Text
    }

    fn warn(&mut self, why: &str, differs_from_kubectl: bool) {
        let alike =
            self.found.iter().filter(|word| word.differs_from_kubectl == differs_from_kubectl);
        if !self.is_read || alike.count() >= MOST_WARNINGS {
            return;
        }
        let mut path = String::new();
        for step in &self.path {
            match step {
                Step::Key(key) => path += &format!(".{}", printable(key)),
                Step::Index(index) => path += &format!("[{index}]"),
            }
        }
        let message = format!("{}: {why}", path.trim_start_matches('.'));
        self.found.push(AmbiguousWord { message, differs_from_kubectl });
    }
}

/// Kyverno wraps a key in an anchor, such as `+(labels)`.
fn without_anchor(key: &str) -> &str {
    let inner = key.strip_suffix(')').and_then(|rest| rest.split_once('('));
    inner.map_or(key, |(_, field)| field)
}
