//! `mutate` of ServiceAccounts.

use crate::Outcome;
use crate::conditions::Conditions;
use crate::document::{Rule, typed};
use crate::generate::SOME_NAMESPACE;
use crate::matching::{Kind, Labels};
use crate::objects::{ANY, AUTOMOUNT, Object, PULL_SECRETS};
use crate::reads::Reads;
use crate::scope::{Context, Scope, as_text};
use crate::template::{self, Part};
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const FIELD: &str = "mutate.patchStrategicMerge";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Mutate {
    patch_strategic_merge: Value,
    /// It is turned into the other when the rule is read.
    #[serde(skip_serializing)]
    patches_json6902: String,
    pub targets: Vec<Target>,
    /// Whether a JSON patch sets all labels or all annotations.
    #[serde(skip)]
    pub replaces_a_map: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    api_version: String,
    kind: String,
    name: String,
    namespace: String,
    selector: Labels,
    pub context: Context,
    pub preconditions: Conditions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    op: String,
    path: String,
    #[serde(default)]
    value: Value,
}

impl Target {
    /// Whether its namespace is a fixed name or pattern, so that a trigger anywhere reaches it.
    pub fn is_fixed(&self) -> bool {
        !self.namespace.contains("{{")
    }

    /// The pattern for its names, if it is in this namespace.
    pub fn names(&self, scope: &Scope, namespace: &str) -> Outcome<Option<Glob>> {
        let glob = |text: &str| {
            scope
                .render(&json!(if text.is_empty() { ANY } else { text }))
                .map(|it| Glob::new(as_text(it)))
        };
        glob(&self.namespace)?.matches(namespace).then(|| glob(&self.name)).transpose()
    }

    pub fn selects(&self, account: &Object) -> bool {
        self.selector.matches(&account.labels)
    }
}

impl Mutate {
    pub fn convert_json_patch(&mut self) -> Outcome<()> {
        if self.patches_json6902.is_empty() == self.patch_strategic_merge.is_null() {
            return Err("mutate needs either patchStrategicMerge or patchesJson6902".into());
        }
        let operations = operations(&std::mem::take(&mut self.patches_json6902));
        let patch = &mut self.patch_strategic_merge;
        for Operation { op, path, value } in
            operations.map_err(|why| format!("mutate.patchesJson6902: {why}"))?
        {
            let keys = Vec::from_iter(
                path.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")),
            );
            let mut secrets = patch[PULL_SECRETS].as_array().cloned().unwrap_or_default();
            match (op.as_str(), &Vec::from_iter(keys.iter().map(String::as_str))[..], value) {
                ("add", ["", AUTOMOUNT], value) => patch[AUTOMOUNT] = value,
                ("add", ["", PULL_SECRETS], value) => patch[PULL_SECRETS] = value,
                ("add", ["", PULL_SECRETS, "-" | "0"], value) => {
                    secrets.push(value);
                    patch[PULL_SECRETS] = secrets.into();
                }
                (
                    "add",
                    ["", "metadata", map @ ("labels" | "annotations")],
                    value @ Value::Object(_),
                ) => {
                    (patch["metadata"][map], self.replaces_a_map) = (value, true);
                }
                ("add", ["", "metadata", map @ ("labels" | "annotations"), key], value) => {
                    patch["metadata"][map][key] = value
                }
                _ => {
                    return Err(format!("mutate.patchesJson6902: {op} of {path} is not supported"));
                }
            }
        }
        Ok(())
    }

    pub fn check(&self, rule: &Rule, reads: &mut Reads) -> Outcome<()> {
        let (trigger, outer) = (reads.trigger, reads.variables.len());
        if self.targets.is_empty() && trigger == Kind::Namespace {
            return Err("mutating kind Namespace is not supported".into());
        }
        reads.accounts(AccountInput::Batched);
        for target in &self.targets {
            if Kind::of(&target.kind) != Ok(Kind::ServiceAccount)
                || !["", "v1"].contains(&target.api_version.as_str())
            {
                return Err(format!("mutating kind {} is not supported", target.kind));
            }
            reads.value(&json!([target.name, target.namespace]))?;
            target.selector.check(Kind::ServiceAccount, reads)?;
            reads.variables.push("target".to_owned());
            target.context.check(reads)?;
            target.preconditions.check(reads)?;
            reads.value(&self.patch_strategic_merge)?;
            reads.variables.truncate(outer);
            check_reach(target, rule, reads)?;
        }
        if self.targets.is_empty() {
            reads.value(&self.patch_strategic_merge)?;
        }
        without_anchors(&self.patch_strategic_merge, &mut Vec::new(), &mut |path| {
            match path {
                [_, map, rest @ ..] => {
                    reads.key(Kind::ServiceAccount, map, rest.first().map_or(ANY, String::as_str))
                }
                _ => reads.inputs.account_fields = true,
            }
            true
        })?;
        self.sketch(rule, SOME_NAMESPACE, ANY).map(drop)
    }

    /// All that it could ever want of an account, with wildcards.
    pub fn sketch(&self, rule: &Rule, namespace: &str, account: &str) -> Outcome<Account> {
        let scope =
            Scope::sketch(rule.filter.kind()?, namespace).with("target", Err(String::new()));
        let patch = without_anchors(&self.patch_strategic_merge, &mut Vec::new(), &mut |_| true)?;
        let scope = scope.with_context(&rule.context);
        scope.reader().account(Account::amend(account), &scope.render(&patch)?, FIELD)
    }

    pub fn run(&self, scope: &Scope, account: &Object) -> Outcome<Account> {
        let (present, patch) = (account.to_json(""), scope.render(&self.patch_strategic_merge)?);
        let mut is_absent =
            |path: &[String]| path.iter().fold(&present, |value, key| &value[key]).is_null();
        let patch = without_anchors(&patch, &mut Vec::new(), &mut is_absent)?;
        scope.reader().account(Account::amend(&account.name), &patch, FIELD)
    }
}

/// A policy sees one namespace, so a target must be in the trigger's, or not depend on the trigger.
fn check_reach(target: &Target, rule: &Rule, reads: &mut Reads) -> Outcome<()> {
    if target.is_fixed() {
        let namespace = Object::named(Kind::Namespace, SOME_NAMESPACE);
        let ordinary = Object::named(
            reads.trigger,
            if reads.trigger == Kind::Namespace { SOME_NAMESPACE } else { "default" },
        );
        let reads_trigger =
            reads.roots.iter().any(|it| it.starts_with("request.") && it != "request.operation");
        if !reads_trigger && crate::decide::unmatched(rule, &ordinary, &namespace).is_none() {
            return Ok(());
        }
    } else if Scope::sketch(reads.trigger, SOME_NAMESPACE)
        .with_context(&rule.context)
        .render(&json!(target.namespace))?
        == SOME_NAMESPACE
    {
        if reads.trigger == Kind::ServiceAccount {
            reads.accounts(AccountInput::Together);
        }
        return Ok(());
    }
    Err("mutate.targets reach beyond the trigger's own namespace, which is supported only if any ordinary namespace triggers the rule and it reads nothing of the request".into())
}

/// Resolves each `+(key)`, which is kept if `is_absent` says so of its path.
fn without_anchors(
    patch: &Value,
    path: &mut Vec<String>,
    is_absent: &mut dyn FnMut(&[String]) -> bool,
) -> Outcome<Value> {
    let Value::Object(fields) = patch else {
        let is_removal = patch.is_null() || patch.as_array().is_some_and(Vec::is_empty);
        return if is_removal {
            Err(format!("{FIELD} removes {}, which is not supported", path.join(".")))
        } else {
            Ok(patch.clone())
        };
    };
    let mut kept = Map::new();
    for (key, value) in fields {
        let anchored = key.strip_prefix("+(").and_then(|key| key.strip_suffix(')'));
        path.push(anchored.unwrap_or(key).to_owned());
        if anchored.is_none() || is_absent(path) {
            kept.insert(
                anchored.unwrap_or(key).to_owned(),
                without_anchors(value, path, is_absent)?,
            );
        }
        path.pop();
    }
    Ok(kept.into())
}

/// Kyverno fills in variables before it reads the YAML, so they may stand there without quotes.
fn operations(text: &str) -> Outcome<Vec<Operation>> {
    let (mut yaml, mut variables) = (String::new(), Vec::new());
    for part in template::parts(text)? {
        match part {
            Part::Text("{{") => return Err("an escaped variable is not supported here".into()),
            Part::Text(text) => yaml += text,
            Part::Variable(inner)
                if inner.contains(['/', '~'])
                    && yaml
                        .rsplit('\n')
                        .next()
                        .is_some_and(|line| line.contains("path:") && !line.contains("value")) =>
            {
                return Err("a variable with a / is not supported in a path".into());
            }
            Part::Variable(inner) => {
                yaml += &format!("__variable{}__", variables.len());
                variables.push(json!(format!("{{{{ {inner} }}}}")).to_string());
            }
        }
    }
    if yaml.is_empty() {
        return Ok(Vec::new());
    }
    let parsed: Value = serde_saphyr::from_str(&yaml).map_err(|why| why.to_string())?;
    let restore = |json: String, (index, quoted): (usize, &String)| {
        json.replace(&format!("__variable{index}__"), &quoted[1..quoted.len() - 1])
    };
    let json = variables.iter().enumerate().fold(parsed.to_string(), restore);
    typed(&serde_json::from_str(&json).map_err(|why| why.to_string())?)
}
