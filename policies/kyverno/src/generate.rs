//! `generate`: of a ServiceAccount, a RoleBinding, or a Secret by `clone`.

use crate::Outcome;
use crate::conditions::Conditions;
use crate::document::Rule;
use crate::matching::Kind;
use crate::reads::Reads;
use crate::scope::{Context, Scope};
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A sketch's namespace, when there is no real one. No namespace can have this name.
pub const SOME_NAMESPACE: &str = "<namespace>";
const ELEMENT: [[&str; 2]; 2] = [["element", "elementIndex"], ["element0", "elementIndex0"]];

/// Also an entry of its own `foreach`, which alone has a list, a context and preconditions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Generate {
    api_version: String,
    kind: String,
    name: Value,
    namespace: Value,
    data: Value,
    clone: Value,
    pub synchronize: bool,
    pub generate_existing: Option<bool>,
    foreach: Vec<Generate>,
    list: String,
    context: Context,
    preconditions: Conditions,
}

impl Generate {
    fn entries(&self) -> &[Self] {
        if self.foreach.is_empty() { std::slice::from_ref(self) } else { &self.foreach }
    }

    pub fn check(&self, rule: &Rule, reads: &mut Reads) -> Outcome<()> {
        let is_nested = |it: &Self| it.list.is_empty() || !it.foreach.is_empty();
        if !self.list.is_empty()
            || self.foreach.iter().any(is_nested)
            || (!self.foreach.is_empty() && !self.kind.is_empty())
        {
            return Err("generate has either a kind, or foreach with a list in each entry".into());
        }
        for entry in self.entries() {
            let outer = reads.variables.len();
            if !entry.list.is_empty() {
                reads.expression(entry.list(), true)?;
                reads.variables.extend(ELEMENT.as_flattened().iter().map(ToString::to_string));
            }
            entry.context.check(reads)?;
            entry.preconditions.check(reads)?;
            [&entry.name, &entry.namespace, &entry.data, &entry.clone]
                .into_iter()
                .try_for_each(|it| reads.value(it))?;
            reads.variables.truncate(outer);
        }
        self.sketch_anywhere(rule).map(drop)
    }

    pub fn sketch_anywhere(&self, rule: &Rule) -> Outcome<Vec<Kept>> {
        let only = self.entries()[0]
            .namespace
            .as_str()
            .filter(|it| !it.is_empty() && rule.filter.is_only_for(it));
        self.sketch(rule, only.unwrap_or(SOME_NAMESPACE))
    }

    fn list(&self) -> &str {
        let list = self.list.trim();
        list.strip_prefix("{{")
            .and_then(|it| it.strip_suffix("}}"))
            .filter(|it| !it.contains("}}"))
            .map_or(list, str::trim)
    }

    /// All that it could ever want in a namespace, with wildcards.
    pub fn sketch(&self, rule: &Rule, namespace: &str) -> Outcome<Vec<Kept>> {
        let (scope, mut all) =
            (Scope::sketch(Kind::Namespace, namespace).with_context(&rule.context), Vec::new());
        for entry in self.entries() {
            let unknown = || {
                ELEMENT
                    .as_flattened()
                    .iter()
                    .fold(scope.clone(), |it, name| it.with(name, Err(String::new())))
            };
            for scope in
                entry.scopes(&scope, &mut { usize::MAX }).unwrap_or_else(|_| vec![unknown()])
            {
                all.extend(entry.object(&scope.with_context(&entry.context), namespace)?);
            }
        }
        Ok(all)
    }

    /// What it wants, or why one part wants nothing. `room` is how many more elements may be had.
    /// What can be computed of such a part all the same goes into `salvaged`.
    pub fn run(
        &self,
        scope: &Scope,
        namespace: &str,
        room: &mut usize,
        salvaged: &mut Vec<Kept>,
    ) -> Vec<Outcome<Kept>> {
        let mut results = Vec::new();
        for entry in self.entries() {
            let one = |scope: Scope| {
                let scope = scope.with_context(&entry.context);
                if entry.preconditions.unmet(&scope)?.is_some() {
                    return Ok(Vec::new());
                }
                entry.object(&scope, namespace).inspect_err(|_| {
                    let partial = entry.object(&scope.salvaging(), namespace).unwrap_or_default();
                    salvaged.extend(partial.into_iter().filter_map(Kept::computed));
                })
            };
            let all = entry
                .scopes(scope, room)
                .map_or_else(|why| vec![Err(why)], |all| all.into_iter().map(one).collect());
            for result in all {
                results.extend(
                    result
                        .map_or_else(|why| vec![Err(why)], |all| all.into_iter().map(Ok).collect()),
                );
            }
        }
        results
    }

    /// One for each element of the list, if there is one.
    fn scopes(&self, scope: &Scope, room: &mut usize) -> Outcome<Vec<Scope>> {
        if self.list.is_empty() {
            return Ok(vec![scope.clone()]);
        }
        let elements = match scope.evaluate(self.list())? {
            Value::Array(elements) => elements,
            one => vec![one],
        };
        *room = room
            .checked_sub(elements.len())
            .ok_or("foreach has too many elements; shorten the list, or raise --max-accounts")?;
        let with = |(index, element): (usize, Value)| {
            let set = |scope: Scope, [value, place]: &[&str; 2]| {
                scope.with(value, Ok(element.clone())).with(place, Ok(index.into()))
            };
            ELEMENT.iter().fold(scope.clone(), set)
        };
        Ok(elements.into_iter().enumerate().filter(|(_, it)| !it.is_null()).map(with).collect())
    }

    /// [`Kept`] is the library's type for any one object.
    fn object(&self, scope: &Scope, namespace: &str) -> Outcome<Vec<Kept>> {
        let (reader, data) = (scope.reader(), scope.render(&self.data)?);
        let group = if self.kind == "RoleBinding" { "rbac.authorization.k8s.io/" } else { "" };
        let is_core = ["", "v1", "v1beta1"]
            .iter()
            .any(|it| self.api_version.strip_prefix(group).unwrap_or(&self.api_version) == *it);
        let is_clone = self.clone.as_object().is_some_and(|it| !it.is_empty());
        if !["ServiceAccount", "RoleBinding", "Secret"].contains(&self.kind.as_str()) || !is_core {
            return Err(format!(
                "generating kind {} is not supported",
                [&*self.kind, &self.api_version].join(" of ").trim_end_matches(" of ")
            ));
        } else if is_clone != (self.kind == "Secret") || (is_clone && !data.is_null()) {
            return Err(format!(
                "generating a {} {} is not supported",
                self.kind,
                if self.kind == "Secret" { "from data" } else { "by clone" }
            ));
        } else if scope.render(&self.namespace)? != namespace {
            return Err(format!(
                "generate.namespace is {}, and only the trigger's own namespace is supported",
                self.namespace
            ));
        }
        let name = reader.text(&scope.render(&self.name)?, "generate.name")?;
        Ok(match self.kind.as_str() {
            "ServiceAccount" => {
                vec![reader.account(Account::new(name), &data, "generate.data")?.into()]
            }
            "RoleBinding" => reader
                .bindings(&name, &data, "generate.data")?
                .into_iter()
                .map(Kept::from)
                .collect(),
            _ => {
                let source = Value::from(reader.fields(
                    &scope.render(&self.clone)?,
                    "generate.clone",
                    &["namespace", "name"],
                )?);
                let [from, original] = ["namespace", "name"]
                    .map(|key| reader.text(&source[key], &format!("generate.clone.{key}")));
                let copy = SecretCopy::of(format!("{}/{}", from?, original?)).named(&name);
                Vec::from_iter((copy.source != format!("{namespace}/{name}")).then(|| copy.into()))
            }
        })
    }
}
