//! An item of a rule's `accounts`.

use super::fields::{TextMap, accept_any, read_annotations, read_labels};
use super::pull_secret::PullSecret;
use crate::error::{FieldError, FieldResult};
use crate::expression::{ObjectMeta, Part, Text};
use crate::reader::{FieldReader, Mode, TextCheck};
use sakeeper_cel::Expression;
use sakeeper_guest::names;
use sakeeper_guest::v2::{Account, AccountInput, Glob, Inputs, Role, Selector};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AccountEntry {
    /// The account to create. With `*` or `?` it is a pattern, which amends and never creates.
    pub name: Text,
    /// Which accounts the entry applies to, by their own names and labels.
    #[serde(default, rename = "match")]
    filter: Option<Box<AccountFilter>>,
    /// The entry applies only where this is true.
    #[serde(default)]
    pub when: Option<Expression>,
    /// A list. The entry applies once for each `item` of it.
    #[serde(default)]
    pub for_each: Option<Expression>,
    #[serde(default)]
    labels: TextMap,
    #[serde(default)]
    annotations: TextMap,
    #[serde(default)]
    image_pull_secrets: Vec<PullSecret>,
    #[serde(default)]
    automount_service_account_token: Option<bool>,
    /// The controller binds only roles named by `--allow-role`.
    #[serde(default)]
    role_bindings: Vec<Role<Text>>,
}

/// Chooses accounts.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct AccountFilter {
    /// Names or globs, of which one must match.
    names: Option<Vec<Glob>>,
    /// Names or globs, of which none may match.
    exclude: Vec<Glob>,
    /// A label selector that must match.
    selector: Selector,
}

impl AccountEntry {
    pub fn is_pattern(&self) -> bool {
        self.written_wildcards() > 0
    }

    /// How many globs of `match` an account's name is tried against.
    pub fn glob_count(&self) -> usize {
        let Some(filter) = &self.filter else { return 0 };
        let names = filter.names.as_deref().unwrap_or_default();
        names.len() + filter.exclude.len()
    }

    /// Whether `match` chooses the account.
    pub fn matches(&self, account: ObjectMeta) -> bool {
        let Some(filter) = &self.filter else { return true };
        if let Some(names) = &filter.names
            && !names.iter().any(|glob| glob.matches(account.name))
        {
            return false;
        }
        if filter.exclude.iter().any(|glob| glob.matches(account.name)) {
            return false;
        }
        filter.selector.matches(account.labels)
    }

    pub(super) fn read_name<'a>(&'a self, reader: FieldReader<'_, 'a>) -> FieldResult<String> {
        let check: TextCheck =
            if self.is_pattern() { check_pattern } else { names::check_object_name };
        let name = reader.text("name", &self.name, check)?;
        // Only the policy's author may write a wildcard. One that was filled in makes a bad name.
        let was_filled_in = matches!(reader.mode, Mode::Evaluate(_)) && !self.name.is_literal();
        if was_filled_in && name.matches(Glob::WILDCARDS).count() != self.written_wildcards() {
            names::check_object_name(&name).map_err(|message| FieldError::new("name", message))?;
        }
        Ok(name)
    }

    pub(super) fn read_account<'a>(
        &'a self,
        name: String,
        reader: FieldReader<'_, 'a>,
    ) -> FieldResult<Account> {
        let mut account = if self.is_pattern() { Account::amend(name) } else { Account::new(name) };
        account.labels = read_labels(&self.labels, reader)?;
        account.annotations = read_annotations(&self.annotations, reader)?;
        for PullSecret(secret) in &self.image_pull_secrets {
            let secret = reader.text("imagePullSecrets", secret, names::check_object_name)?;
            account.image_pull_secrets.push(secret);
        }
        for role in &self.role_bindings {
            account.roles.push(read_role(role, reader)?);
        }
        account.automount_token = self.automount_service_account_token;
        Ok(account)
    }

    /// Checks `match`, and adds what choosing the accounts reads to `inputs`.
    pub(super) fn validate_match(&self, inputs: &mut Inputs) -> Result<(), String> {
        if self.is_pattern() {
            inputs.accounts = AccountInput::Batched;
        }
        let Some(filter) = &self.filter else { return Ok(()) };
        if let Some(keys) = &mut inputs.account_labels {
            keys.extend(filter.selector.keys().map(str::to_owned));
        }
        if let Some(names) = &filter.names {
            if names.is_empty() {
                return Err("names is empty; add a name, or remove the key to match all".to_owned());
            }
            for glob in names {
                check_pattern(glob.as_str())?;
            }
        }
        // An exclusion that can never match would silently widen the entry.
        for glob in &filter.exclude {
            check_pattern(glob.as_str())?;
        }
        Ok(())
    }

    /// The number of wildcards in the name, outside any `${…}`.
    fn written_wildcards(&self) -> usize {
        let mut count = 0;
        for part in &self.name.parts {
            if let Part::Literal(literal) = part {
                count += literal.bytes().filter(|byte| matches!(byte, b'*' | b'?')).count();
            }
        }
        count
    }
}

fn read_role<'a>(role: &'a Role<Text>, reader: FieldReader<'_, 'a>) -> FieldResult<Role> {
    match role {
        Role::ClusterRole(name) => {
            reader.text("roleBindings", name, accept_any).map(Role::ClusterRole)
        }
        Role::Role(name) => reader.text("roleBindings", name, accept_any).map(Role::Role),
    }
}

/// A pattern is valid if it is a valid name with a letter in place of each wildcard.
fn check_pattern(pattern: &str) -> Result<(), String> {
    // One that is too long fails anyway, and replacing in it could take much fuel.
    if pattern.len() > 253 {
        return names::check_object_name(pattern);
    }
    names::check_object_name(&pattern.replace(Glob::WILDCARDS, "x"))
}
