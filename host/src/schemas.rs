//! The JSON Schemas in `docs/schemas`, which `make generate` derives from the types.

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Schema {
    /// The policy document, with the built-in's settings
    Policy,
    /// The built-in's settings alone
    Settings,
    /// A file of test cases
    Test,
}

impl Schema {
    pub fn text(self) -> &'static str {
        match self {
            Self::Policy => include_str!("../schemas/policy.json"),
            Self::Settings => include_str!("../schemas/settings.json"),
            Self::Test => include_str!("../schemas/test.json"),
        }
    }
}

#[cfg(test)]
mod tests {
    use sakeeper_engine::document::{PolicyDocument, cases::TestFile};
    use serde_json::{Value, json};

    fn schema_of<T: schemars::JsonSchema>() -> Value {
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        generator.into_root_schema_for::<T>().into()
    }

    #[test]
    fn the_published_schemas_match_the_types() {
        let path = |name| format!("{}/../docs/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let mut settings: Value =
            serde_json::from_slice(&std::fs::read(path("settings")).unwrap()).unwrap();
        let mut policy = schema_of::<PolicyDocument>();
        let settings = settings.as_object_mut().unwrap();
        settings.remove("$schema");
        let Some(Value::Object(definitions)) = settings.remove("definitions") else { panic!() };
        policy["definitions"].as_object_mut().unwrap().extend(definitions);
        let spec = &mut policy["definitions"]["Spec"];
        spec["if"] = json!({"properties": {"module": {"const": "builtin"}}});
        spec["then"] = json!({"properties": {"settings": settings}});

        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/values.schema.json");
        let mut values: Value = serde_json::from_slice(&std::fs::read(chart).unwrap()).unwrap();
        values["definitions"] = policy["definitions"].clone();

        let test = schema_of::<TestFile>();
        for (path, schema) in
            [(path("policy"), policy), (path("test"), test), (chart.into(), values)]
        {
            let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
            if std::env::var_os("UPDATE_SCHEMAS").is_some() {
                std::fs::write(&path, &text).unwrap();
            }
            assert!(std::fs::read_to_string(path).unwrap() == text, "run `make generate`");
        }
    }
}
