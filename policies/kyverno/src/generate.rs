//! A rule's `generate`, which makes a ServiceAccount, a RoleBinding, or a Secret by `clone`.
//!
//! Each is made in the Namespace that triggers the rule. With `foreach`, one is made for each
//! element of a list: `{list: "['a', 'b']", name: "ci-{{ element }}"}` gives `ci-a` and `ci-b`.
//!
//! The objects are returned as [`Kept`], which is the library's type for an object of any kind.

use crate::conditions::Conditions;
use crate::context::Context;
use crate::kind::Kind;
use crate::manifest::required_text;
use crate::pattern::SOME_NAMESPACE;
use crate::reads::Reads;
use crate::trigger::TriggerSpec;
use crate::variables::Variables;
use sakeeper_guest::v2::{Account, Kept, SecretCopy};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The variables of a `foreach`. Kyverno also numbers them by depth, and here there is only one.
const FOREACH_VARIABLES: [&str; 4] = ["element", "elementIndex", "element0", "elementIndex0"];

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GeneratedKind {
    ServiceAccount,
    RoleBinding,
    Secret,
}

/// What a `generate` comes to in one namespace.
#[derive(Default)]
pub struct Rendered {
    /// In order, each object that it wants, or why one could not be rendered.
    pub objects: Vec<Result<Kept, String>>,
    /// What could still be computed of those that could not be rendered.
    pub partial: Vec<Kept>,
}

impl Generate {
    /// The entries of its `foreach`, or else itself.
    fn entries(&self) -> &[Self] {
        if self.foreach.is_empty() { std::slice::from_ref(self) } else { &self.foreach }
    }

    pub fn check(&self, trigger: TriggerSpec, reads: &mut Reads) -> Result<(), String> {
        let has_own_list = !self.list.is_empty();
        let has_kind_and_foreach = !self.kind.is_empty() && !self.foreach.is_empty();
        let has_bad_entry =
            self.foreach.iter().any(|entry| entry.list.is_empty() || !entry.foreach.is_empty());
        if has_own_list || has_kind_and_foreach || has_bad_entry {
            return Err("generate has either a kind, or foreach with a list in each entry".into());
        }
        for entry in self.entries() {
            entry.check_entry(reads)?;
        }
        self.patterns_in_any_namespace(trigger)?;
        Ok(())
    }

    fn check_entry(&self, reads: &mut Reads) -> Result<(), String> {
        let rule_variable_count = reads.variable_names.len();
        if !self.list.is_empty() {
            reads.add_expression(self.list_expression())?;
            reads.variable_names.extend(FOREACH_VARIABLES.map(String::from));
        }
        self.context.check(reads)?;
        self.preconditions.check(reads)?;
        for field in [&self.name, &self.namespace, &self.data, &self.clone] {
            reads.add_value(field)?;
        }
        reads.variable_names.truncate(rule_variable_count);
        Ok(())
    }

    /// All that it could ever want, wherever it is triggered.
    pub fn patterns_in_any_namespace(&self, trigger: TriggerSpec) -> Result<Vec<Kept>, String> {
        // A rule that matches only one Namespace may write out that name.
        let written = self.entries().first().and_then(|entry| entry.namespace.as_str());
        let namespace = match written {
            Some(name) if !name.is_empty() && trigger.include.is_only_for(name) => name,
            _ => SOME_NAMESPACE,
        };
        self.patterns(trigger, namespace)
    }

    /// All that it could ever want in a namespace, as [patterns](crate::pattern).
    pub fn patterns(&self, trigger: TriggerSpec, namespace: &str) -> Result<Vec<Kept>, String> {
        let mut rule_variables = Variables::for_pattern(Kind::Namespace, namespace);
        trigger.context.add_to(&mut rule_variables);
        let mut patterns = Vec::new();
        for entry in self.entries() {
            let mut no_limit = usize::MAX;
            let per_element = match entry.variables_per_element(&rule_variables, &mut no_limit) {
                Ok(per_element) => per_element,
                // The list depends on the trigger, so one unknown element stands for all.
                Err(_) => vec![with_unknown_element(&rule_variables)],
            };
            for mut variables in per_element {
                entry.context.add_to(&mut variables);
                patterns.extend(entry.objects(&variables, namespace)?);
            }
        }
        Ok(patterns)
    }

    /// What it wants in a namespace. Each element of a `foreach` is taken off `elements_left`.
    pub fn render(
        &self,
        rule_variables: &Variables,
        namespace: &str,
        elements_left: &mut usize,
    ) -> Rendered {
        let mut rendered = Rendered::default();
        for entry in self.entries() {
            match entry.variables_per_element(rule_variables, elements_left) {
                Ok(per_element) => {
                    for variables in per_element {
                        entry.render_element(variables, namespace, &mut rendered);
                    }
                }
                Err(why) => rendered.objects.push(Err(why)),
            }
        }
        rendered
    }

    fn render_element(&self, mut variables: Variables, namespace: &str, rendered: &mut Rendered) {
        self.context.add_to(&mut variables);
        match self.preconditions.unmet(&variables) {
            Ok(None) => {}
            Ok(Some(_unmet)) => return,
            Err(why) => {
                rendered.objects.push(Err(why));
                return;
            }
        }
        match self.objects(&variables, namespace) {
            Ok(objects) => rendered.objects.extend(objects.into_iter().map(Ok)),
            Err(why) => {
                rendered.objects.push(Err(why));
                if let Ok(partial) = self.objects(&variables.ignoring_errors(), namespace) {
                    rendered.partial.extend(partial.into_iter().filter_map(Kept::computed));
                }
            }
        }
    }

    /// `list` may be written with or without `{{ }}` around it.
    fn list_expression(&self) -> &str {
        let list = self.list.trim();
        if let Some(rest) = list.strip_prefix("{{")
            && let Some(inner) = rest.strip_suffix("}}")
            && !inner.contains("}}")
        {
            return inner.trim();
        }
        list
    }

    /// The variables for each element of the list that is not null. With no list, just the rule's.
    fn variables_per_element(
        &self,
        rule_variables: &Variables,
        elements_left: &mut usize,
    ) -> Result<Vec<Variables>, String> {
        if self.list.is_empty() {
            return Ok(vec![rule_variables.clone()]);
        }
        let elements = match rule_variables.evaluate(self.list_expression())? {
            Value::Array(elements) => elements,
            only => vec![only],
        };
        if elements.len() > *elements_left {
            return Err(
                "foreach has too many elements; shorten the list, or raise --max-accounts".into()
            );
        }
        *elements_left -= elements.len();

        let mut per_element = Vec::new();
        for (index, element) in elements.into_iter().enumerate() {
            if element.is_null() {
                continue;
            }
            let mut variables = rule_variables.clone();
            variables.set("element", element.clone());
            variables.set("elementIndex", Value::from(index));
            variables.set("element0", element);
            variables.set("elementIndex0", Value::from(index));
            per_element.push(variables);
        }
        Ok(per_element)
    }

    /// One object, but none for a Secret that would be its own copy, and up to two for a pattern.
    fn objects(&self, variables: &Variables, namespace: &str) -> Result<Vec<Kept>, String> {
        let data = variables.render(&self.data)?;
        let kind = self.generated_kind()?;
        self.check_source(kind, &data)?;
        if variables.render(&self.namespace)? != namespace {
            return Err(format!(
                "generate.namespace is {}, and only the trigger's own namespace is supported",
                self.namespace
            ));
        }
        let name = required_text(&variables.render(&self.name)?, "generate.name")?;
        let reader = variables.manifest_reader();
        match kind {
            GeneratedKind::ServiceAccount => {
                let account = reader.account(Account::new(name), &data, "generate.data")?;
                Ok(vec![Kept::from(account)])
            }
            GeneratedKind::RoleBinding => {
                let bindings = reader.bindings(&name, &data, "generate.data")?;
                Ok(bindings.into_iter().map(Kept::from).collect())
            }
            GeneratedKind::Secret => {
                let source = self.clone_source(variables)?;
                if source == format!("{namespace}/{name}") {
                    return Ok(Vec::new());
                }
                Ok(vec![Kept::from(SecretCopy::of(source).named(name))])
            }
        }
    }

    fn generated_kind(&self) -> Result<GeneratedKind, String> {
        let api_version = self.api_version.as_str();
        let rbac_version =
            api_version.strip_prefix("rbac.authorization.k8s.io/").unwrap_or(api_version);
        match self.kind.as_str() {
            "ServiceAccount" if is_known_version(api_version) => Ok(GeneratedKind::ServiceAccount),
            "RoleBinding" if is_known_version(rbac_version) => Ok(GeneratedKind::RoleBinding),
            "Secret" if is_known_version(api_version) => Ok(GeneratedKind::Secret),
            kind => {
                let with_version = format!("{kind} of {api_version}");
                // The apiVersion may have been left out.
                let shown = with_version.trim_end_matches(" of ");
                Err(format!("generating kind {shown} is not supported"))
            }
        }
    }

    /// A Secret is made only by `clone`, and the other kinds only from `data`.
    fn check_source(&self, kind: GeneratedKind, data: &Value) -> Result<(), String> {
        let has_clone = self.clone.as_object().is_some_and(|fields| !fields.is_empty());
        if kind == GeneratedKind::Secret {
            if !has_clone || !data.is_null() {
                return Err("generating a Secret from data is not supported".into());
            }
        } else if has_clone {
            return Err(format!("generating a {} by clone is not supported", self.kind));
        }
        Ok(())
    }

    /// The Secret that `clone` names, as `NAMESPACE/NAME`.
    fn clone_source(&self, variables: &Variables) -> Result<String, String> {
        let reader = variables.manifest_reader();
        let clone = variables.render(&self.clone)?;
        let clone = reader.fields(&clone, "generate.clone", &["namespace", "name"])?;
        let namespace = required_text(&clone["namespace"], "generate.clone.namespace")?;
        let name = required_text(&clone["name"], "generate.clone.name")?;
        Ok(format!("{namespace}/{name}"))
    }
}

fn is_known_version(version: &str) -> bool {
    matches!(version, "" | "v1" | "v1beta1")
}

fn with_unknown_element(rule_variables: &Variables) -> Variables {
    let mut variables = rule_variables.clone();
    for name in FOREACH_VARIABLES {
        variables.set_unknown(name);
    }
    variables
}
