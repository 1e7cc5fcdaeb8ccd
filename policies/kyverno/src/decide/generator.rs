//! Runs the `generate` rules, and collects what they make.
//!
//! Two rules may make the same object. If they make it differently, the first wins and the second
//! fails.

use super::accounts::Accounts;
use super::rule_run::RuleRun;
use crate::generate::{Generate, GeneratedKind};
use crate::pattern::ANY;
use sakeeper_guest::v2::{Account, Binding, Kept, SecretCopy};
use std::collections::BTreeMap;

pub struct Generator<'a> {
    generated: BTreeMap<ObjectKey, Generated<'a>>,
    /// How many more elements `foreach` may have, over all rules.
    elements_left: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    kind: GeneratedKind,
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
}

impl<'a> Generator<'a> {
    pub fn new(max_elements: usize) -> Self {
        Self { generated: BTreeMap::new(), elements_left: max_elements }
    }

    /// Runs one rule. Returns why it does not apply, or `None` if it does.
    pub fn run(
        &mut self,
        run: &mut RuleRun<'a>,
        generate: &Generate,
        accounts: &mut Accounts,
    ) -> Option<String> {
        let namespace = run.namespace;
        let variables = match run.try_trigger(namespace, ANY) {
            Ok(variables) => variables,
            Err(unmet) => return Some(unmet),
        };
        let rendered = generate.render(&variables, &namespace.name, &mut self.elements_left);
        run.keep_partial(rendered.partial);
        for result in rendered.objects {
            let added = result.and_then(|object| self.add(object, &run.rule.name, accounts));
            if let Err(why) = added {
                run.fail(why);
            }
        }
        None
    }

    fn add(
        &mut self,
        object: Kept,
        rule_name: &'a str,
        accounts: &mut Accounts,
    ) -> Result<(), String> {
        let Some(key) = ObjectKey::of(&object) else { return Ok(()) };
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
        self.generated.insert(key, Generated { object, rule_name });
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
                _ => {}
            }
        }
        objects
    }
}

impl ObjectKey {
    fn of(object: &Kept) -> Option<Self> {
        let (kind, name) = match object {
            Kept::Fields(account) => (GeneratedKind::ServiceAccount, &account.name),
            Kept::Binding(binding) => (GeneratedKind::RoleBinding, &binding.name),
            Kept::Secret(copy) => (GeneratedKind::Secret, &copy.name),
            _ => return None,
        };
        Some(Self { kind, name: name.clone() })
    }
}
