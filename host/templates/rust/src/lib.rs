use sakeeper_guest::prelude::*;

/// The `spec.settings` of policy.yaml.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    pull_secret: String,
}

impl Policy for Settings {
    fn evaluate(&self, namespace: &Namespace, _existing: &[ExistingAccount]) -> Decision {
        if namespace.label("team").is_none() {
            return Decision::out_of_scope("it has no team label");
        }
        Decision::want([Account::new("default").pull_secret(&self.pull_secret)])
    }
}

export_policy!(Settings);

#[test]
fn a_namespace_without_a_team_gets_nothing() {
    let policy: Settings = sakeeper_guest::configure(r#"{"pullSecret": "registry"}"#).unwrap();
    assert_eq!(policy.evaluate(&Namespace::new("sandbox"), &[]).accounts(), []);
}
