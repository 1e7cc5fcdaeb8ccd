// `println!` goes nowhere in wasm. Print with `sakeeper_guest::log::info`.

use sakeeper_guest::v2::*;

/// The `spec.settings` of policy.yaml.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    pull_secret: String,
}

impl Policy for Settings {
    fn evaluate(&self, request: &Request) -> Decision {
        if request.namespace.label("team").is_none() {
            return Decision::out_of_scope("it has no team label");
        }
        let account = Account::new("default").pull_secret(&self.pull_secret);
        // The controller needs `--allow-resource resourcequotas` for this.
        let spec = json!({"hard": {"pods": "100"}});
        let quota = Object::new("v1", "ResourceQuota", "pods").field("spec", spec);
        Decision::want([account]).with_objects([quota])
    }

    fn inputs(&self) -> Inputs {
        Inputs::namespace_only()
    }
}

export_policy!(Settings);

#[test]
fn a_namespace_without_a_team_gets_nothing() {
    let policy: Settings = sakeeper_guest::configure(r#"{"pullSecret": "registry"}"#).unwrap();
    let request = Request::new(Namespace::new("sandbox"));
    assert_eq!(policy.evaluate(&request).accounts, []);
}
