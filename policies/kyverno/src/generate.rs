//! A rule's `generate`, which makes objects from `data` or by `clone`.
//!
//! Each is made in the Namespace that triggers the rule. With `foreach`, one is made for each
//! element of a list: `{list: "['a', 'b']", name: "ci-{{ element }}"}` gives `ci-a` and `ci-b`.

use crate::conditions::Conditions;
use crate::context::Context;
use crate::generated::Generated;
use crate::json::is_blank;
use crate::kind::Kind;
use crate::manifest::required_text;
use crate::reads::Reads;
use crate::trigger::TriggerSpec;
use crate::variables::Variables;
use sakeeper_guest::v2::Kept;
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
    foreach: Vec<Generate>,
    list: String,
    context: Context,
    preconditions: Conditions,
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

    pub fn check(&self, reads: &mut Reads) -> Result<(), String> {
        let has_own_list = !self.list.is_empty();
        let has_kind_and_foreach = !self.kind.is_empty() && !self.foreach.is_empty();
        let has_bad_entry =
            self.foreach.iter().any(|entry| entry.list.is_empty() || !entry.foreach.is_empty());
        if has_own_list || has_kind_and_foreach || has_bad_entry {
            return Err("generate has either a kind, or foreach with a list in each entry".into());
        }
        let shared = [
            ("data", !is_blank(&self.data)),
            ("clone", !is_blank(&self.clone)),
            ("context", !self.context.is_empty()),
            ("preconditions", !self.preconditions.is_empty()),
        ];
        if let Some(key) = self.beside_foreach(shared).next() {
            return Err(format!(
                "generate.{key} is not supported beside foreach; put it in each entry"
            ));
        }
        for entry in self.entries() {
            entry.check_entry(reads)?;
        }
        Ok(())
    }

    /// The keys that Kyverno takes beside `foreach`, and does not use.
    pub fn keys_without_effect(&self) -> impl Iterator<Item = &'static str> {
        self.beside_foreach([
            ("apiVersion", !self.api_version.is_empty()),
            ("name", !self.name.is_null()),
            ("namespace", !self.namespace.is_null()),
        ])
    }

    /// Of some keys, each with whether it is set, those that stand beside a `foreach`.
    fn beside_foreach<const N: usize>(
        &self,
        keys: [(&'static str, bool); N],
    ) -> impl Iterator<Item = &'static str> {
        let has_foreach = !self.foreach.is_empty();
        keys.into_iter().filter(move |(_, is_set)| *is_set && has_foreach).map(|(key, _)| key)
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

    /// One object, but none for a clone that would be its own source, and up to two for a pattern.
    fn objects(&self, variables: &Variables, namespace: &str) -> Result<Vec<Kept>, String> {
        if self.kind.is_empty() {
            return Err("generate.kind is missing".into());
        }
        let data = variables.render(&self.data)?;
        let name = required_text(&variables.render(&self.name)?, "generate.name")?;
        let generated = Generated::new(self.api_version(), &self.kind, name)?;
        if self.namespace.is_null() {
            return Err(
                "generate.namespace is missing; write {{ request.object.metadata.name }}".into()
            );
        }
        if variables.render(&self.namespace)? != namespace {
            return Err(format!(
                "generate.namespace is {}, and only the trigger's own namespace is supported",
                self.namespace
            ));
        }
        if is_blank(&self.clone) {
            return generated.by_data(variables.manifest_reader(), &data, "generate.data");
        }
        if !is_blank(&data) {
            return Err("generate has both data and clone".into());
        }
        generated.by_clone(&self.clone_source(variables)?, namespace)
    }

    /// Where the rule leaves it out, `data` may say which is meant.
    fn api_version(&self) -> &str {
        match self.data["apiVersion"].as_str() {
            Some(in_data) if self.api_version.is_empty() => in_data,
            _ => &self.api_version,
        }
    }

    /// What `clone` names, as `NAMESPACE/NAME`.
    fn clone_source(&self, variables: &Variables) -> Result<String, String> {
        let reader = variables.manifest_reader();
        let clone = variables.render(&self.clone)?;
        let clone = reader.fields(&clone, "generate.clone", &["namespace", "name"])?;
        let namespace = required_text(&clone["namespace"], "generate.clone.namespace")?;
        let name = required_text(&clone["name"], "generate.clone.name")?;
        Ok(format!("{namespace}/{name}"))
    }
}

fn with_unknown_element(rule_variables: &Variables) -> Variables {
    let mut variables = rule_variables.clone();
    for name in FOREACH_VARIABLES {
        variables.set_unknown(name);
    }
    variables
}
