//! Uses every public item of release 1's `sakeeper-guest`, in the ways that a change would break:
//! exhaustive patterns, matches with no wildcard, and every method of the trait.

use sakeeper_guest::prelude::*;
use sakeeper_guest::{StringMap, log, names};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    scope: Scope,
    ci: Filter,
    amend: Glob,
    quiet: Selector,
    role: Template,
    roles: Vec<Role>,
}

impl Policy for Settings {
    fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Decision {
        let Namespace { name, labels, annotations } = namespace;
        if let Err(why) = self.scope.check(namespace) {
            return Decision::out_of_scope(why);
        }
        log::debug(name);
        log::info(annotations.len().to_string());
        log::warn(self.amend.as_str());
        let mut default = Account::new("other");
        default.name = "default".into();
        default.create = true;
        default.labels = StringMap::new();
        default.annotations = StringMap::new();
        default.image_pull_secrets = Vec::new();
        default.automount_token = self.quiet.matches(labels).then_some(false);
        default.roles = self.roles.clone();
        default.reason = String::new();
        let mut accounts = vec![default];
        for ExistingAccount { name, labels: _ } in existing {
            if self.amend.matches(name) {
                accounts.push(Account::amend(name).pull_secret("mirror"));
            }
        }
        let mut problems = Vec::new();
        if self.ci.matches(namespace) {
            let mut ci = Account::new("ci").label("team", namespace.label("team").unwrap_or("none"));
            ci.merge(Account::amend("ci").automount_token(true).cluster_role("edit").role("r"));
            match self.role.render(namespace, "ci") {
                Ok(role) => accounts.push(ci.annotation("role", role).because("it builds")),
                Err(why) => problems.push(why),
            }
        }
        let decision = Decision::want(accounts).with_problems(problems);
        let counts = (decision.accounts().len(), decision.problems().len());
        match decision {
            Decision::OutOfScope(reason) => Decision::OutOfScope(reason),
            Decision::InScope { accounts, problems } => {
                assert_eq!(counts, (accounts.len(), problems.len()));
                Decision::InScope { accounts, problems }
            }
        }
    }

    fn validate(&self) -> Result<(), String> {
        for role in &self.roles {
            let (Role::ClusterRole(name) | Role::Role(name)) = role;
            names::check_object_name(name)?;
        }
        names::check_namespace_name("a")?;
        names::check_label_key("a/b")?;
        names::check_annotation_key("A/b")?;
        names::check_label_value("")?;
        let template: Template = "${account.name}".parse()?;
        let selector: Selector = "a=b".parse()?;
        let sample = Namespace::new("n").with_label("a", "b").with_annotation("c", "d");
        assert!(template.uses_account_name() && template.sample("x") == "x");
        assert!(selector.matches(&sample.labels) && sample.annotation("c") == Some("d"));
        assert!(Glob::new(ExistingAccount::new("a").name).is_literal());
        Ok(())
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(self.scope.selectors())
    }

    fn prepare(&self, json: String) -> Result<Vec<u8>, String> {
        Ok(json.into_bytes())
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        sakeeper_guest::configure(&String::from_utf8_lossy(prepared))
    }
}

export_policy!(Settings);
