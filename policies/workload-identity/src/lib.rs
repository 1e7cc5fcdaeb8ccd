//! Gives a namespace the cloud identities that it asks for, if its team may have them.
//!
//! Tenants ask with the annotations `identity.example.com/eks`, `/gke` and `/azure`. The team
//! label decides what they get, so tenants must not be able to set it.

use sakeeper_guest::names;
use sakeeper_guest::v2::*;
use serde::Deserialize;
use std::collections::BTreeMap;

const DENIED: &str = "identity.example.com/denied";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    #[serde(default)]
    scope: Scope,
    account: String,
    team_label: String,
    /// The identities that each team may use.
    teams: BTreeMap<String, BTreeMap<Cloud, Vec<Glob>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cloud {
    Eks,
    Gke,
    Azure,
}

impl Cloud {
    const ALL: [Self; 3] = [Self::Eks, Self::Gke, Self::Azure];

    /// The annotation with which a namespace asks for an identity.
    fn namespace_annotation(self) -> &'static str {
        match self {
            Self::Eks => "identity.example.com/eks",
            Self::Gke => "identity.example.com/gke",
            Self::Azure => "identity.example.com/azure",
        }
    }

    /// The annotation that gives an account that identity.
    fn account_annotation(self) -> &'static str {
        match self {
            Self::Eks => "eks.amazonaws.com/role-arn",
            Self::Gke => "iam.gke.io/gcp-service-account",
            Self::Azure => "azure.workload.identity/client-id",
        }
    }
}

impl Settings {
    /// Whether the namespace's team may use this identity.
    fn allows(&self, namespace: &Namespace, cloud: Cloud, identity: &str) -> bool {
        let Some(team_name) = namespace.label(&self.team_label) else { return false };
        let Some(team) = self.teams.get(team_name) else { return false };
        let Some(allowed) = team.get(&cloud) else { return false };
        is_one_identity(identity) && allowed.iter().any(|glob| glob.matches(identity))
    }
}

impl Policy for Settings {
    fn evaluate(&self, Request { namespace, .. }: &Request) -> Decision {
        if let Err(reason) = self.scope.check(namespace) {
            return Decision::out_of_scope(reason);
        }
        let mut account = Account::new(&self.account).because("the namespace asks for an identity");
        let mut denied = Vec::new();
        for cloud in Cloud::ALL {
            let Some(identity) = namespace.annotation(cloud.namespace_annotation()) else {
                continue;
            };
            if self.allows(namespace, cloud, identity) {
                account = account.annotation(cloud.account_annotation(), identity);
            } else {
                denied.push(cloud.namespace_annotation());
            }
        }
        // A denial is an answer, not a problem, so it does not count the namespace as failing.
        if !denied.is_empty() {
            let message = format!("not on the team's list: {}", denied.join(", "));
            account = account.annotation(DENIED, message);
        }
        let mut accounts = vec![Account::new("default")];
        let asked_for_identity = !account.annotations.is_empty();
        if asked_for_identity {
            accounts.push(account);
        }
        Decision::want(accounts)
    }

    fn validate(&self) -> Result<(), String> {
        names::check_object_name(&self.account)
            .map_err(|why| format!("settings.account: {why}"))?;
        names::check_label_key(&self.team_label).map_err(|why| format!("settings.teamLabel: {why}"))
    }

    fn inputs(&self) -> Inputs {
        Inputs::namespace_only()
    }

    fn selectors(&self) -> Option<Vec<Selector>> {
        Some(self.scope.selectors())
    }
}

export_policy!(Settings);

/// Keeps a `*` in the list from standing for a second identity or a way out of a path.
fn is_one_identity(text: &str) -> bool {
    text.chars().all(is_identity_character)
        && text.matches('@').count() <= 1
        && !text.contains("..")
}

fn is_identity_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || ":/@._+=-".contains(character)
}
