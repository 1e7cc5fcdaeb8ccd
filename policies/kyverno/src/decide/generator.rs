//! Runs the `generate` rules, and collects what they make.
//!
//! Two rules may make the same object. If they make it differently, the first wins and the second
//! fails.

use super::accounts::Accounts;
use super::rule_run::RuleRun;
use crate::generated::RBAC;
use crate::pattern::ANY;
use crate::rule::Rule;
use sakeeper_guest::v2::{Account, Binding, ConfigMapCopy, Kept, Object, SecretCopy};
use std::collections::BTreeMap;

pub struct Generator<'a> {
    generated: BTreeMap<ObjectKey, Generated<'a>>,
    /// How many more elements of a `foreach`, and objects from CEL, all rules may have.
    elements_left: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    group: String,
    kind: String,
    name: String,
}

struct Generated<'a> {
    object: Kept,
    rule_name: &'a str,
}

#[derive(Default)]
pub struct ObjectsByKind {
    pub accounts: Vec<Account>,
    pub bindings: Vec<Binding>,
    pub secrets: Vec<SecretCopy>,
    pub config_maps: Vec<ConfigMapCopy>,
    pub others: Vec<Object>,
}

impl<'a> Generator<'a> {
    pub fn new(max_elements: usize) -> Self {
        Self { generated: BTreeMap::new(), elements_left: max_elements }
    }

    /// Runs one rule. Returns why it does not apply, or `None` if it does.
    pub fn run(&mut self, run: &mut RuleRun<'a>, accounts: &mut Accounts) -> Option<String> {
        let namespace = run.namespace;
        let rule = run.rule;
        if rule.options.skipped.has_namespace(&namespace.name) {
            return Some("the namespace is in skipExisting".to_owned());
        }
        let variables = match run.try_trigger(namespace, ANY) {
            Ok(variables) => variables,
            Err(unmet) => return Some(unmet),
        };
        let rendered = match &rule.generate {
            Some(generate) => generate.render(&variables, &namespace.name, &mut self.elements_left),
            None => run.generate_by_cel(&mut self.elements_left),
        };
        run.keep_partial(rendered.partial);
        for result in rendered.objects {
            let added = result.and_then(|object| self.add(object, rule, &namespace.name, accounts));
            if let Err(why) = added {
                run.fail(why);
            }
        }
        None
    }

    fn add(
        &mut self,
        mut object: Kept,
        rule: &'a Rule,
        namespace: &str,
        accounts: &mut Accounts,
    ) -> Result<(), String> {
        let Some(key) = ObjectKey::of(&object) else { return Ok(()) };
        if rule.options.skipped.has_object(namespace, &key.kind, &key.name) {
            return Ok(());
        }
        // Access is always repaired and withdrawn, so the other kinds have no such option.
        match &mut object {
            Kept::ConfigMap(copy) => copy.if_not_present = !rule.options.synchronize,
            Kept::Object(other) => other.if_not_present = !rule.options.synchronize,
            _ => {}
        }
        if let Some(earlier) = self.generated.get(&key) {
            if earlier.object != object {
                return Err(format!(
                    "rule {} generates a different {}",
                    earlier.rule_name, key.name
                ));
            }
            return Ok(());
        }
        if let Kept::Fields(account) = &object {
            accounts.add_generated(account);
        }
        self.generated.insert(key, Generated { object, rule_name: &rule.name });
        Ok(())
    }

    /// All that was made, each with its rule as the reason.
    pub fn into_objects(self) -> ObjectsByKind {
        let mut objects = ObjectsByKind::default();
        for Generated { object, rule_name } in self.generated.into_values() {
            let reason = format!("rule {rule_name}");
            match object {
                Kept::Fields(account) => objects.accounts.push(account.because(reason)),
                Kept::Binding(binding) => objects.bindings.push(binding.because(reason)),
                Kept::Secret(copy) => objects.secrets.push(copy.because(reason)),
                Kept::ConfigMap(copy) => objects.config_maps.push(copy.because(reason)),
                Kept::Object(other) => objects.others.push(other.because(reason)),
                _ => {}
            }
        }
        objects
    }
}

impl ObjectKey {
    fn of(object: &Kept) -> Option<Self> {
        let (group, kind, name) = match object {
            Kept::Fields(account) => ("", "ServiceAccount", &account.name),
            Kept::Binding(binding) => (RBAC, "RoleBinding", &binding.name),
            Kept::Secret(copy) => ("", "Secret", &copy.name),
            Kept::ConfigMap(copy) => ("", "ConfigMap", &copy.name),
            Kept::Object(other) => {
                let (group, _) = other.api_version.split_once('/').unwrap_or_default();
                (group, other.kind.as_str(), &other.name)
            }
            _ => return None,
        };
        Some(Self { group: group.to_owned(), kind: kind.to_owned(), name: name.clone() })
    }
}
