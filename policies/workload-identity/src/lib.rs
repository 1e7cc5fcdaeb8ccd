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

/// Each cloud, the namespace annotation that asks, and the account annotation that grants.
const CLOUDS: [(Cloud, &str, &str); 3] = [
    (Cloud::Eks, "identity.example.com/eks", "eks.amazonaws.com/role-arn"),
    (Cloud::Gke, "identity.example.com/gke", "iam.gke.io/gcp-service-account"),
    (Cloud::Azure, "identity.example.com/azure", "azure.workload.identity/client-id"),
];

impl Policy for Settings {
    fn evaluate(&self, Request { namespace, .. }: &Request) -> Decision {
        if let Err(reason) = self.scope.check(namespace) {
            return Decision::out_of_scope(reason);
        }
        let team = namespace.label(&self.team_label).and_then(|team| self.teams.get(team));
        let mut account = Account::new(&self.account).because("the namespace asks for an identity");
        let mut denied = Vec::new();
        for (cloud, request, grant) in CLOUDS {
            let Some(identity) = namespace.annotation(request) else { continue };
            let mut allowed = team.and_then(|team| team.get(&cloud)).into_iter().flatten();
            if is_one_identity(identity) && allowed.any(|glob| glob.matches(identity)) {
                account = account.annotation(grant, identity);
            } else {
                denied.push(request);
            }
        }
        // A denial is an answer, not a problem, so it does not count the namespace as failing.
        if !denied.is_empty() {
            account = account
                .annotation(DENIED, format!("not on the team's list: {}", denied.join(", ")));
        }
        let asked = !account.annotations.is_empty();
        Decision::want([Account::new("default")].into_iter().chain(asked.then_some(account)))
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
    text.chars().all(|c| c.is_ascii_alphanumeric() || ":/@._+=-".contains(c))
        && text.matches('@').count() <= 1
        && !text.contains("..")
}
