use super::helpers::{DECLARED, Sample, run};
use crate::{Expression, Fuel};
use serde_json::{Value as Json, json};

fn as_json(source: &str) -> Result<Json, String> {
    let expression = Expression::parse(source);
    expression.check(DECLARED).map_err(|error| error.message)?;
    let fuel = Fuel::new(100_000_000);
    let value = expression.evaluate(&Sample, &fuel).and_then(|value| value.to_json(&fuel));
    value.map_err(|error| error.message)
}

#[test]
fn the_examples_of_the_specification_hold() {
    let mut count = 0;
    let mut wrong = Vec::new();
    for line in include_str!("../../cel-spec/examples.jsonl").lines() {
        let (name, source, mut expected): (String, String, Json) =
            serde_json::from_str(line).unwrap();
        if let Some(Json::String(number)) = expected.get_mut("double") {
            *number = number.parse::<f64>().unwrap().to_string();
        }
        // Kubernetes gives -1 for a search that starts past the end.
        if name.ends_with("indexof_out_of_range") {
            expected = json!(true);
        }
        let actual = run(&Expression::parse(&source));
        if actual.clone().unwrap_or(json!({"error": true})) != expected {
            wrong.push(format!("{name}: {source} gives {actual:?}, not {expected}"));
        }
        count += 1;
    }
    assert!(count > 1000 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_reserved_word_can_be_a_variable_and_a_key() {
    for (source, expected) in [
        ("namespace.name + ' namespace'", json!("web namespace")),
        ("{'namespace': 'x', '_amespace': 'y'}._amespace + namespace.name", json!("yweb")),
        ("namespace.labels.namespace + namespace.labels.if", json!("ni")),
        (
            "namespace.labels.?namespace.orValue('none') + namespace.?labels.?if.value()",
            json!("ni"),
        ),
        ("has(namespace.labels.namespace) ? namespace.name : ''", json!("web")),
        ("{'map': ['a']}.map.map(all, all)", json!(["a"])),
    ] {
        assert_eq!(as_json(source), Ok(expected), "{source}");
    }
}

#[test]
fn json_goes_in_as_dyn_and_a_value_comes_out_as_json() {
    for (source, expected) in [
        ("json.ports[0] + 1", json!(81)),
        ("json.ports.map(port, type(port) == int)", json!([true, false])),
        ("json.owner == null && json.spec.on && !has(json.spec.off)", json!(true)),
        ("json.spec.transformMap(key, value, [key])", json!({"on": ["on"]})),
        ("{'a': json.spec, ?'b': json.?other}", json!({"a": {"on": true}})),
        ("[1.5].filter(x, x > 2.0).sum() + 0.5", json!(0.5)),
    ] {
        assert_eq!(as_json(source), Ok(expected), "{source}");
    }
    for source in ["json.?spec", "{1: 2}", "b'a'", "1.0 / 0.0", "json.other", "json.spec + 1"] {
        assert!(as_json(source).is_err(), "{source}");
    }
}

#[test]
fn only_the_paths_that_the_result_depends_on_are_read() {
    for (source, expected) in [
        ("has(json.a.b) && 'c' in json.a", "json.a.b json.a.c"),
        ("json.?a[?'b'].c.orValue(json['d'])", "json.a.b.c json.d"),
        ("json.a[json.b].size()", "json.a json.b"),
        ("json.a.all(json, json.b)", "json.a"),
    ] {
        let expression = Expression::parse(source);
        let paths: Vec<String> =
            expression.reads().iter().map(|read| read.path.join(".")).collect();
        assert_eq!(paths.join(" "), expected);
    }
}
