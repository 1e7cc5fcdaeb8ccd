//! `mutate.targets`: the accounts that a rule changes in place of its trigger.
//!
//! A policy sees one namespace at a time. So a target must be in the trigger's own namespace, as
//! with `namespace: "{{ request.namespace }}"`, or must not depend on the trigger at all.

use crate::conditions::Conditions;
use crate::context::Context;
use crate::json::into_text;
use crate::kind::Kind;
use crate::object::Object;
use crate::pattern::SOME_NAMESPACE;
use crate::reads::{OPERATION, Reads};
use crate::selector::Labels;
use crate::trigger::TriggerSpec;
use crate::variables::Variables;
use sakeeper_guest::v2::{AccountInput, Glob};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const OTHER_NAMESPACE: &str = "mutate.targets reach beyond the trigger's own namespace, which is \
                               supported only if any ordinary namespace triggers the rule and it \
                               reads nothing of the request";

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

impl Target {
    /// Whether a trigger in any namespace reaches it. Otherwise it is in the trigger's own.
    pub fn has_fixed_namespace(&self, trigger: TriggerSpec) -> bool {
        !self.namespace.contains("{{") && trigger.include.sole_namespace() != Some(&self.namespace)
    }

    /// The names that it stands for in this namespace. `None`: it is not in this namespace.
    pub fn names_in(&self, namespace: &str, variables: &Variables) -> Result<Option<Glob>, String> {
        let namespaces = render_glob(&self.namespace, variables)?;
        if !namespaces.matches(namespace) {
            if self.namespace.contains("{{") {
                return Err(OTHER_NAMESPACE.into());
            }
            return Ok(None);
        }
        let names = render_glob(&self.name, variables)?;
        Ok(Some(names))
    }

    pub fn selects(&self, account: &Object) -> bool {
        self.selector.matches(&account.labels)
    }

    /// Checks the rule's `patch` too, since that may use the target's variables.
    pub fn check(
        &self,
        trigger: TriggerSpec,
        patch: &Value,
        reads: &mut Reads,
    ) -> Result<(), String> {
        let is_account = Kind::parse(&self.kind) == Ok(Kind::ServiceAccount);
        if !is_account || !matches!(self.api_version.as_str(), "" | "v1") {
            return Err(format!("mutating kind {} is not supported", self.kind));
        }
        reads.add_text(&self.name)?;
        reads.add_text(&self.namespace)?;
        self.selector.check(Kind::ServiceAccount, reads)?;

        let rule_variable_count = reads.variable_names.len();
        reads.variable_names.push("target".to_owned());
        self.context.check(reads)?;
        self.preconditions.check(reads)?;
        reads.add_value(patch)?;
        reads.variable_names.truncate(rule_variable_count);

        self.check_namespace(trigger, reads)
    }

    fn check_namespace(&self, trigger: TriggerSpec, reads: &mut Reads) -> Result<(), String> {
        if self.has_fixed_namespace(trigger) {
            if reads_trigger(reads) || !is_triggered_anywhere(trigger, reads.trigger_kind) {
                return Err(OTHER_NAMESPACE.into());
            }
            return Ok(());
        }
        let own = trigger.include.sole_namespace().unwrap_or(SOME_NAMESPACE);
        let mut variables = Variables::for_pattern(reads.trigger_kind, own);
        trigger.context.add_to(&mut variables);
        if variables.render(&json!(self.namespace))? != own {
            return Err(OTHER_NAMESPACE.into());
        }
        // One account decides what another gets, so both must be in the same call.
        if reads.trigger_kind == Kind::ServiceAccount {
            reads.add_accounts(AccountInput::Together);
        }
        Ok(())
    }
}

/// A name or namespace that is left out stands for all.
fn render_glob(text: &str, variables: &Variables) -> Result<Glob, String> {
    if text.is_empty() {
        return Ok(Glob::new("*"));
    }
    let rendered = variables.render(&json!(text))?;
    Ok(Glob::new(into_text(rendered)))
}

/// `request.operation` does not count, because it is always CREATE.
fn reads_trigger(reads: &Reads) -> bool {
    let mut prefixes = reads.path_prefixes.iter();
    prefixes.any(|prefix| prefix.starts_with("request.") && prefix != OPERATION)
}

/// Whether the rule matches a namespace with nothing special about it, or its `default` account.
fn is_triggered_anywhere(trigger: TriggerSpec, trigger_kind: Kind) -> bool {
    let namespace = Object::named(Kind::Namespace, SOME_NAMESPACE);
    let object = match trigger_kind {
        Kind::Namespace => namespace.clone(),
        Kind::ServiceAccount => Object::named(Kind::ServiceAccount, "default"),
    };
    trigger.unmet(&object, &namespace).is_none()
}
