//! `match` and `exclude`, which choose a rule's trigger.

use crate::Outcome;
use crate::objects::Object;
use crate::reads::Reads;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::{Glob, Selector};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Namespace,
    ServiceAccount,
}

impl Kind {
    /// Whether `KIND`, `VERSION/KIND` or `GROUP/VERSION/KIND` covers this kind.
    pub fn is_in(self, spelling: &str) -> bool {
        let own = [if self == Self::Namespace { "namespace" } else { "serviceaccount" }, "v1", ""];
        let parts = Vec::from_iter(spelling.rsplit('/'));
        parts.len() <= own.len()
            && parts.iter().zip(own).all(|(part, own)| Glob::new(part.to_lowercase()).matches(own))
    }

    /// The one kind that a spelling stands for.
    pub fn of(spelling: &str) -> Outcome<Self> {
        let is_exact = spelling.rsplit('/').next().is_some_and(|kind| Glob::new(kind).is_literal());
        let found = [Self::Namespace, Self::ServiceAccount]
            .into_iter()
            .find(|it| is_exact && it.is_in(spelling));
        found.ok_or(format!("kind {spelling} is not supported"))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    any: Vec<Block>,
    all: Vec<Block>,
    resources: Resources,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Block {
    resources: Resources,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Resources {
    kinds: Vec<String>,
    name: String,
    names: Vec<String>,
    namespaces: Vec<String>,
    annotations: StringMap,
    selector: Option<Labels>,
    namespace_selector: Option<Labels>,
    operations: Vec<String>,
}

/// A label selector whose `matchLabels` take wildcards.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    match_labels: StringMap,
    match_expressions: Vec<Value>,
}

impl Labels {
    fn expressions(&self) -> Outcome<Selector> {
        Selector::deserialize(json!({"matchExpressions": self.match_expressions}))
            .map_err(|why| why.to_string())
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        has_all(labels, &self.match_labels)
            && (self.match_expressions.is_empty()
                || self.expressions().is_ok_and(|it| it.matches(labels)))
    }

    pub fn check(&self, of: Kind, reads: &mut Reads) -> Outcome<()> {
        if json!(self).to_string().contains("{{") {
            return Err("a variable in a selector is not supported".into());
        }
        let expressions = self.expressions()?;
        self.match_labels
            .keys()
            .map(String::as_str)
            .chain(expressions.keys())
            .for_each(|key| reads.key(of, "labels", key));
        Ok(())
    }
}

fn has_all(found: &StringMap, wanted: &StringMap) -> bool {
    wanted.iter().all(|(key, value)| {
        let (key, value) = (Glob::new(key), Glob::new(value));
        found.iter().any(|it| key.matches(it.0) && value.matches(it.1))
    })
}

impl Match {
    /// Its blocks, and whether one is enough.
    fn blocks(&self) -> (Vec<&Resources>, bool) {
        match (&self.any[..], &self.all[..]) {
            ([], []) => (vec![&self.resources], false),
            ([], all) => (all.iter().map(|it| &it.resources).collect(), false),
            (any, _) => (any.iter().map(|it| &it.resources).collect(), true),
        }
    }

    pub fn kind(&self) -> Outcome<Kind> {
        let (blocks, is_any) = self.blocks();
        let kinds = blocks.iter().flat_map(|it| &it.kinds).map(|it| Kind::of(it));
        let kinds = kinds.collect::<Outcome<Vec<_>>>().map_err(|why| format!("match: {why}"))?;
        match kinds.first() {
            Some(first) if kinds.iter().any(|it| it != first) => {
                Err("match has both Namespace and ServiceAccount; give each a rule".into())
            }
            Some(first) if !is_any || blocks.iter().all(|it| !it.kinds.is_empty()) => Ok(*first),
            _ => Err("match names no kinds".into()),
        }
    }

    pub fn check(&self, field: &str, reads: &mut Reads) -> Outcome<()> {
        let forms =
            [!self.any.is_empty(), !self.all.is_empty(), self.resources != Resources::default()];
        if forms.iter().filter(|is_used| **is_used).count() > 1 {
            return Err(format!("{field} has more than one of any, all and resources"));
        }
        self.blocks()
            .0
            .iter()
            .try_for_each(|it| it.check(field == "match", reads))
            .map_err(|why| format!("{field}: {why}"))
    }

    /// The condition that fails. `None`: it matches.
    pub fn unmet(&self, object: &Object, namespace: &Object) -> Option<String> {
        let (blocks, is_any) = self.blocks();
        let mut misses = blocks.iter().map(|block| block.unmet(object, namespace));
        match is_any {
            true => misses.collect::<Option<Vec<_>>>().map(|all| all.join(", and ")),
            false => misses.find_map(|miss| miss),
        }
    }

    /// Whether it can match no Namespace but this one.
    pub fn is_only_for(&self, name: &str) -> bool {
        let (blocks, is_any) = self.blocks();
        let is_only =
            |it: &&Resources| it.name == name || it.names == [name] || it.namespaces == [name];
        if is_any { blocks.iter().all(is_only) } else { blocks.iter().any(is_only) }
    }

    pub fn has_namespace_selector(&self) -> bool {
        self.blocks().0.iter().any(|it| it.namespace_selector.is_some())
    }
}

impl Resources {
    fn check(&self, is_match: bool, reads: &mut Reads) -> Outcome<()> {
        if json!(self).to_string().contains("{{") {
            return Err("a variable is not supported here".into());
        }
        let has = |operation: &str| self.operations.iter().any(|it| it == operation);
        let known = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
        let skips_creation =
            if is_match { !has("CREATE") } else { has("CREATE") && !has("UPDATE") };
        if !self.operations.iter().all(|it| known.contains(&it.as_str()))
            || (skips_creation && !self.operations.is_empty())
        {
            let operations = self.operations.join(", ");
            return Err(format!(
                "operations [{operations}] is not supported: an object is judged as if it were being created"
            ));
        }
        let trigger = reads.trigger;
        self.annotations.keys().for_each(|key| reads.key(trigger, "annotations", key));
        self.selector.iter().try_for_each(|it| it.check(trigger, reads))?;
        self.namespace_selector.iter().try_for_each(|it| it.check(Kind::Namespace, reads))
    }

    fn unmet(&self, object: &Object, namespace: &Object) -> Option<String> {
        let lacks = |patterns: &[String], text: &str| {
            !patterns.is_empty() && !patterns.iter().any(|it| Glob::new(it).matches(text))
        };
        let fails = |selector: &Option<Labels>, of: &Object| {
            selector.as_ref().is_some_and(|it| !it.matches(&of.labels))
        };
        let (field, shown) = if *self == Self::default() {
            ("resources", json!({}))
        } else if !self.kinds.is_empty() && !self.kinds.iter().any(|it| object.kind.is_in(it)) {
            ("kinds", json!(self.kinds))
        } else if lacks(&self.operations, "CREATE") {
            ("operations", json!(self.operations))
        } else if !self.name.is_empty() && !Glob::new(&self.name).matches(&object.name) {
            ("name", json!(self.name))
        } else if lacks(&self.names, &object.name) {
            ("names", json!(self.names))
        } else if lacks(&self.namespaces, &namespace.name) {
            ("namespaces", json!(self.namespaces))
        } else if !has_all(&object.annotations, &self.annotations) {
            ("annotations", json!(self.annotations))
        } else if fails(&self.selector, object) {
            ("selector", json!(self.selector))
        } else if self.namespace_selector.is_some() && object.kind == Kind::Namespace {
            return Some("a namespaceSelector never matches a Namespace".to_owned());
        } else if fails(&self.namespace_selector, namespace) {
            ("namespaceSelector", json!(self.namespace_selector))
        } else {
            return None;
        };
        Some(format!("it does not meet {field} {shown}"))
    }
}
