use super::pull_secret::PullSecret;
use super::{Keyed, read_annotations, read_labels, read_role};
use crate::expression::{Expression, Object, Part, Text};
use crate::reader::{Check, Fault, Mode, Reader, Reading};
use sakeeper_guest::names;
use sakeeper_guest::v2::*;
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
    labels: Keyed,
    #[serde(default)]
    annotations: Keyed,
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
    /// Only the policy's author may write a wildcard; one from a namespace is a bad name.
    fn wildcards(&self) -> usize {
        let written = |part: &Part| match part {
            Part::Literal(text) => text.bytes().filter(|byte| b"*?".contains(byte)).count(),
            _ => 0,
        };
        self.name.0.iter().map(written).sum()
    }

    pub fn is_pattern(&self) -> bool {
        self.wildcards() > 0
    }

    /// How many globs an account's name is tried against.
    pub fn globs(&self) -> usize {
        let count =
            |filter: &AccountFilter| filter.exclude.len() + filter.names.iter().flatten().count();
        self.filter.as_deref().map_or(0, count)
    }

    pub fn matches(&self, account: Object) -> bool {
        let hit = |glob: &Glob| glob.matches(account.name);
        self.filter.as_deref().is_none_or(|AccountFilter { names, exclude, selector }| {
            names.as_ref().is_none_or(|names| names.iter().any(hit))
                && !exclude.iter().any(hit)
                && selector.matches(account.labels)
        })
    }

    pub(super) fn read_name<'a>(&'a self, reader: Reader<'_, 'a>) -> Reading<String> {
        let check: Check = if self.is_pattern() { check_pattern } else { names::check_object_name };
        let name = reader.text("name", &self.name, check)?;
        let is_widened = || name.matches(Glob::WILDCARDS).count() != self.wildcards();
        if matches!(reader.mode, Mode::Evaluate(_)) && !self.name.is_literal() && is_widened() {
            names::check_object_name(&name).map_err(|why| Fault::new("name", why))?;
        }
        Ok(name)
    }

    pub(super) fn fill<'a>(&'a self, name: String, reader: Reader<'_, 'a>) -> Reading<Account> {
        let mut account = if self.is_pattern() { Account::amend(name) } else { Account::new(name) };
        account.labels = read_labels(&self.labels, reader)?;
        account.annotations = read_annotations(&self.annotations, reader)?;
        for PullSecret(secret) in &self.image_pull_secrets {
            account.image_pull_secrets.push(reader.text(
                "imagePullSecrets",
                secret,
                names::check_object_name,
            )?);
        }
        for role in &self.role_bindings {
            let role = match role {
                Role::ClusterRole(name) => Role::ClusterRole(name),
                Role::Role(name) => Role::Role(name),
            };
            account.roles.push(read_role("roleBindings", role, reader)?);
        }
        account.automount_token = self.automount_service_account_token;
        Ok(account)
    }

    pub(super) fn check_match(&self, reader: Reader) -> Reading<()> {
        reader.check("match", |inputs| {
            if self.is_pattern() {
                inputs.accounts = AccountInput::Batched;
            }
            let Some(filter) = &self.filter else { return Ok(()) };
            for keys in &mut inputs.account_labels.iter_mut() {
                keys.extend(filter.selector.keys().map(str::to_owned));
            }
            if filter.names.as_ref().is_some_and(Vec::is_empty) {
                return Err("names is empty; add a name, or remove the key to match all".to_owned());
            }
            // An exclusion that can never match would silently widen the entry.
            filter
                .names
                .iter()
                .flatten()
                .chain(&filter.exclude)
                .try_for_each(|glob| check_pattern(glob.as_str()))
        })
    }
}

fn check_pattern(pattern: &str) -> Result<(), String> {
    let is_short = pattern.len() <= 253;
    names::check_object_name(&if is_short {
        pattern.replace(Glob::WILDCARDS, "x")
    } else {
        pattern.into()
    })
}
