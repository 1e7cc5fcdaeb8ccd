use sakeeper_guest::v2::*;

/// The `spec.settings` of policy.yaml.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    pull_secret: String,
}

impl Policy for Settings {
    fn evaluate(&self, Request { namespace, .. }: &Request) -> Decision {
        if namespace.label("team").is_none() {
            return Decision::out_of_scope("it has no team label");
        }
        Decision::want([Account::new("default").pull_secret(&self.pull_secret)])
    }

    fn inputs(&self) -> Inputs {
        Inputs::namespace_only()
    }
}

export_policy!(Settings);

#[test]
fn a_namespace_without_a_team_gets_nothing() {
    let policy: Settings = sakeeper_guest::configure(r#"{"pullSecret": "registry"}"#).unwrap();
    assert_eq!(policy.evaluate(&Request::new(Namespace::new("sandbox"))).accounts, []);
}
