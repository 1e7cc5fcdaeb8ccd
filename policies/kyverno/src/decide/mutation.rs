//! Runs one `mutate` rule, or one MutatingPolicy.
//!
//! A rule without `targets` patches each account that triggers it. A rule with them patches the
//! targets instead. For example, a rule that matches a Namespace may patch its `default` account.

use super::accounts::Accounts;
use super::rule_run::RuleRun;
use crate::kind::Kind;
use crate::object::Object;
use crate::pattern::{ANY, SOME_NAMESPACE};
use crate::target::Target;
use crate::variables::Variables;
use sakeeper_guest::v2::{Account, Kept};

pub struct Mutation<'a, 'request> {
    run: &'a mut RuleRun<'request>,
    accounts: &'a mut Accounts<'request>,
}

impl<'a, 'request> Mutation<'a, 'request> {
    pub fn new(run: &'a mut RuleRun<'request>, accounts: &'a mut Accounts<'request>) -> Self {
        Self { run, accounts }
    }

    /// Returns why the rule does not apply, or `None` if it does.
    pub fn apply(mut self) -> Option<String> {
        let rule = self.run.rule;
        let trigger_kind = rule.include.kind().unwrap_or_default();
        let targets = rule.mutate.iter().flat_map(|mutate| &mutate.targets);
        let (fixed_targets, local_targets): (Vec<&Target>, Vec<&Target>) =
            targets.partition(|target| target.has_fixed_namespace(rule.trigger()));

        let mut unmet = Some("there is no account".to_owned());
        if !fixed_targets.is_empty() {
            unmet = self.trigger_from_anywhere(trigger_kind, &fixed_targets).err();
        }
        let needs_local_trigger = fixed_targets.is_empty() || !local_targets.is_empty();
        if needs_local_trigger {
            for object in self.objects_of_kind(trigger_kind) {
                match self.trigger_from(&object, &local_targets) {
                    Ok(()) => unmet = None,
                    Err(why) if unmet.is_some() => {
                        unmet = Some(format!("for {} {}, {why}", object.kind.name(), object.name));
                    }
                    // Another object has triggered the rule already.
                    Err(_) => {}
                }
            }
        }

        // An account in another batch may trigger the rule.
        if trigger_kind == Kind::ServiceAccount && self.accounts.is_batch() {
            return None;
        }
        unmet
    }

    fn objects_of_kind(&self, kind: Kind) -> Vec<Object> {
        match kind {
            Kind::Namespace => vec![self.run.namespace.clone()],
            Kind::ServiceAccount => self.accounts.all(),
        }
    }

    /// Patches the targets whose namespace is fixed. Their trigger may be in any namespace, and the
    /// rule was checked to read nothing of it, so a made-up one will do.
    ///
    /// The error says why the rule does not apply.
    fn trigger_from_anywhere(&mut self, kind: Kind, targets: &[&Target]) -> Result<(), String> {
        let trigger = Object::named(kind, SOME_NAMESPACE);
        let variables = self.run.try_preconditions(&trigger, SOME_NAMESPACE, ANY)?;
        self.patch_targets(targets, &variables);
        Ok(())
    }

    /// Patches the targets, or with none the object itself. The error says why the object does not
    /// trigger the rule.
    fn trigger_from(&mut self, object: &Object, targets: &[&Target]) -> Result<(), String> {
        if targets.is_empty() {
            let variables = self.run.try_trigger(object, &object.name)?;
            self.patch(object, &variables);
        } else {
            let variables = self.run.try_trigger(object, ANY)?;
            self.patch_targets(targets, &variables);
        }
        Ok(())
    }

    fn patch_targets(&mut self, targets: &[&Target], variables: &Variables) {
        for target in targets {
            let names = match target.names_in(&self.run.namespace.name, variables) {
                Ok(Some(names)) => names,
                Ok(None) => continue,
                Err(why) => {
                    self.run.fail(why);
                    continue;
                }
            };
            for account in self.accounts.matching(&names) {
                if target.selects(&account) {
                    self.patch_target(target, &account, variables.clone());
                }
            }
        }
    }

    fn patch_target(&mut self, target: &Target, account: &Object, mut variables: Variables) {
        variables.set("target", account.to_json(&self.run.namespace.name));
        target.context.add_to(&mut variables);
        match target.preconditions.unmet(&variables) {
            Ok(None) => self.patch(account, &variables),
            Ok(Some(_unmet)) => {}
            Err(why) => self.run.fail_for_account(&account.name, &why),
        }
    }

    fn patch(&mut self, account: &Object, variables: &Variables) {
        let mutate = self.run.rule.mutate.as_ref();
        let amendment = match mutate {
            Some(mutate) => mutate.render(variables, account),
            None => self.run.mutate_by_cel(account),
        };
        match amendment {
            Ok(amendment) => {
                let adds_nothing = amendment == Account::amend(&account.name);
                if !adds_nothing {
                    let reason = format!("rule {}", self.run.rule.name);
                    self.accounts.amend(amendment.because(reason));
                }
            }
            Err(why) => {
                if let Some(mutate) = mutate
                    && let Ok(partial) = mutate.render(&variables.ignoring_errors(), account)
                {
                    self.run.keep_partial(Kept::from(partial).computed());
                }
                self.run.fail_for_account(&account.name, &why);
            }
        }
    }
}
