//! `match` and `exclude`, which choose a rule's trigger.
//!
//! Each has blocks of `resources`: several under `any` or `all`, or one by itself. A block matches
//! if each of its fields does. For example, `{kinds: [Namespace], names: [web-*, shop]}` matches
//! the Namespace `web-prod`.

use crate::kind::Kind;
use crate::object::Object;
use crate::reads::Reads;
use crate::selector::{Labels, has_all};
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::Glob;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

/// Which of a rule's two fields a [`Match`] is in.
#[derive(Clone, Copy)]
pub enum Clause {
    Match,
    Exclude,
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

impl Match {
    /// Whether one block is enough. Otherwise all must match.
    fn is_any(&self) -> bool {
        !self.any.is_empty()
    }

    fn blocks(&self) -> Vec<&Resources> {
        let listed = if self.is_any() { &self.any } else { &self.all };
        if listed.is_empty() {
            return vec![&self.resources];
        }
        listed.iter().map(|block| &block.resources).collect()
    }

    /// The one kind that it matches.
    pub fn kind(&self) -> Result<Kind, String> {
        let blocks = self.blocks();
        let mut kinds = Vec::new();
        for spelling in blocks.iter().flat_map(|block| &block.kinds) {
            let kind = Kind::parse(spelling).map_err(|why| format!("match: {why}"))?;
            kinds.push(kind);
        }
        if kinds.contains(&Kind::Namespace) && kinds.contains(&Kind::ServiceAccount) {
            return Err("match has both Namespace and ServiceAccount; give each a rule".into());
        }
        // Under `any`, a block without kinds would match every kind by itself.
        let matches_every_kind = self.is_any() && blocks.iter().any(|block| block.kinds.is_empty());
        match kinds.first() {
            Some(kind) if !matches_every_kind => Ok(*kind),
            _ => Err("match names no kinds".into()),
        }
    }

    pub fn check(&self, clause: Clause, reads: &mut Reads) -> Result<(), String> {
        let field = match clause {
            Clause::Match => "match",
            Clause::Exclude => "exclude",
        };
        let forms = [!self.any.is_empty(), !self.all.is_empty(), !self.resources.is_empty()];
        let forms_used = forms.into_iter().filter(|is_used| *is_used).count();
        if forms_used > 1 {
            return Err(format!("{field} has more than one of any, all and resources"));
        }
        for block in self.blocks() {
            block.check(clause, reads).map_err(|why| format!("{field}: {why}"))?;
        }
        Ok(())
    }

    /// Why it does not match an object. `None`: it does.
    pub fn unmet(&self, object: &Object, namespace: &Object) -> Option<String> {
        let blocks = self.blocks();
        if !self.is_any() {
            return blocks.iter().find_map(|block| block.unmet(object, namespace));
        }
        let mut reasons = Vec::new();
        for block in blocks {
            // The first block that matches ends the search.
            let reason = block.unmet(object, namespace)?;
            reasons.push(reason);
        }
        Some(reasons.join(", and "))
    }

    /// The namespace that it matches in, if it names one and can match in no other.
    pub fn sole_namespace(&self) -> Option<&str> {
        let kind = self.kind().ok()?;
        let blocks = self.blocks();
        let name = blocks.iter().find_map(|block| block.sole_namespace(kind))?;
        let all_agree = blocks.iter().all(|block| block.sole_namespace(kind) == Some(name));
        if all_agree || !self.is_any() { Some(name) } else { None }
    }

    pub fn leaves_out_updates(&self) -> bool {
        self.blocks().iter().any(|block| !allows(&block.operations, "UPDATE"))
    }

    pub fn has_namespace_selector(&self) -> bool {
        self.blocks().iter().any(|block| block.namespace_selector.is_some())
    }
}

impl Resources {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn sole_namespace(&self, kind: Kind) -> Option<&str> {
        let mut lists = vec![self.namespaces.as_slice()];
        if kind == Kind::Namespace {
            lists.extend([self.names.as_slice(), std::slice::from_ref(&self.name)]);
        }
        lists.into_iter().find_map(|list| match list {
            [name] if !name.is_empty() && !name.contains(Glob::WILDCARDS) => Some(name.as_str()),
            _ => None,
        })
    }

    fn check(&self, clause: Clause, reads: &mut Reads) -> Result<(), String> {
        if json!(self).to_string().contains("{{") {
            return Err("a variable is not supported here".into());
        }
        self.check_operations(clause)?;
        let trigger_kind = reads.trigger_kind;
        for key in self.annotations.keys() {
            reads.add_annotation(trigger_kind, key);
        }
        if let Some(selector) = &self.selector {
            selector.check(trigger_kind, reads)?;
        }
        if let Some(selector) = &self.namespace_selector {
            selector.check(Kind::Namespace, reads)?;
        }
        Ok(())
    }

    /// Refuses a rule that is meant for other operations than CREATE.
    fn check_operations(&self, clause: Clause) -> Result<(), String> {
        if self.operations.is_empty() {
            return Ok(());
        }
        let skips_create = match clause {
            Clause::Match => !self.has_operation("CREATE"),
            Clause::Exclude => self.has_operation("CREATE") && !self.has_operation("UPDATE"),
        };
        let has_unknown =
            self.operations.iter().any(|operation| !OPERATIONS.contains(&operation.as_str()));
        if skips_create || has_unknown {
            let operations = self.operations.join(", ");
            return Err(format!(
                "operations [{operations}] is not supported: \
                 an object is judged as if it were being created"
            ));
        }
        Ok(())
    }

    fn has_operation(&self, wanted: &str) -> bool {
        self.operations.iter().any(|operation| operation == wanted)
    }

    /// The first field that the object does not meet. An empty block matches nothing.
    fn unmet(&self, object: &Object, namespace: &Object) -> Option<String> {
        if self.is_empty() {
            return Some(unmet_message("resources", json!({})));
        }
        if !self.kinds.is_empty()
            && !self.kinds.iter().any(|spelling| object.kind.is_matched_by(spelling))
        {
            return Some(unmet_message("kinds", json!(self.kinds)));
        }
        if !allows(&self.operations, "CREATE") {
            return Some(unmet_message("operations", json!(self.operations)));
        }
        if !self.name.is_empty() && !Glob::new(&self.name).matches(&object.name) {
            return Some(unmet_message("name", json!(self.name)));
        }
        if !allows(&self.names, &object.name) {
            return Some(unmet_message("names", json!(self.names)));
        }
        if !allows(&self.namespaces, &namespace.name) {
            return Some(unmet_message("namespaces", json!(self.namespaces)));
        }
        if !has_all(&object.annotations, &self.annotations) {
            return Some(unmet_message("annotations", json!(self.annotations)));
        }
        if let Some(selector) = &self.selector
            && !selector.matches(&object.labels)
        {
            return Some(unmet_message("selector", json!(selector)));
        }
        if let Some(selector) = &self.namespace_selector {
            if object.kind == Kind::Namespace {
                return Some("a namespaceSelector never matches a Namespace".to_owned());
            }
            if !selector.matches(&namespace.labels) {
                return Some(unmet_message("namespaceSelector", json!(selector)));
            }
        }
        None
    }
}

/// An empty list allows everything.
fn allows(globs: &[String], text: &str) -> bool {
    globs.is_empty() || globs.iter().any(|glob| Glob::new(glob).matches(text))
}

fn unmet_message(field: &str, value: Value) -> String {
    format!("it does not meet {field} {value}")
}
