mod fuzz;

use super::*;
use crate::fuel::Fuel;
use sakeeper_guest::v2::{Inputs, Namespace};
use serde_json::{Value as Json, json};

fn run(source: &str) -> Result<Json, String> {
    let namespace = Namespace::new("web").with_label("team", "a").with_annotation("apps", "x, Y,");
    let variables = Variables::new(ObjectMeta::of_namespace(&namespace));
    let node = parse::parse(source, 0..source.len());
    let value = evaluate(&node, &variables, &Fuel::new(10_000_000));
    value.map(to_json).map_err(|error| error.message)
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => value.into(),
        Value::String(value) => value.into(),
        Value::Int(value) => json!({"int": value.to_string()}),
        Value::Uint(value) => json!({"uint": value.to_string()}),
        Value::Double(value) => json!({"double": value.to_string()}),
        Value::Bytes(value) => json!({"bytes": value}),
        Value::Type(name) => json!({"type": name}),
        Value::List(list) => list.iter().copied().map(to_json).collect(),
        Value::Map(entries) => {
            let pairs: Vec<[Json; 2]> =
                entries.iter().map(|&(key, value)| [to_json(key), to_json(value)]).collect();
            json!({"map": pairs})
        }
        other => format!("{other:?}").into(),
    }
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
        let actual = run(&source);
        if actual.clone().unwrap_or(json!({"error": true})) != expected {
            wrong.push(format!("{name}: {source} gives {actual:?}, not {expected}"));
        }
        count += 1;
    }
    assert!(count > 1000 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn namespace_is_a_variable_but_stays_a_word_in_strings_and_keys() {
    for (source, expected) in [
        ("namespace.name + ' namespace'", json!("web namespace")),
        ("{'namespace': 'x'}.namespace", json!("x")),
        ("namespace['labels'].team + namespace.?labels.?other.orValue('-')", json!("a-")),
        ("has(namespace.labels.team) && !('other' in namespace.labels)", json!(true)),
        ("namespace.labels.map(key, key)", json!(["kubernetes.io/metadata.name", "team"])),
        (
            "namespace.annotations.apps.split(',').map(a, a != '', a.trim().lowerAscii())",
            json!(["x", "y"]),
        ),
        ("namespace.labels == {'team': 'a', 'kubernetes.io/metadata.name': 'web'}", json!(true)),
    ] {
        assert_eq!(run(source), Ok(expected), "{source}");
    }
}

#[test]
fn what_can_never_work_is_refused_with_its_position() {
    for (source, cause, position) in [
        ("namespace.name ==", "Syntax error", "line 1, column 18"),
        ("'é' == namespace.name &&\n nope", "unknown variable", "line 2, column 2"),
        ("'é' + nope", "unknown variable", "line 1, column 7"),
        ("namespace.name.toLower()", "unknown function", "line 1, column 16"),
        ("namespace.name.split()", "takes 1 or 2", "line 1, column 16"),
        ("trim(namespace.name)", "is a method", "line 1, column 1"),
        ("namespace.metadata.name", "use name, labels or annotations", "line 1, column 1"),
        ("namespace.name.matches('(')", "no regular expression", "line 1, column 16"),
        ("true && item == 1", "add a forEach", "line 1, column 9"),
        ("has(account.labels.a)", "cannot read `account`", "line 1, column 20"),
        (&"1 + ".repeat(200), "Syntax error", "line 1, column 801"),
        (&format!("{}1", "1 + ".repeat(200)), "too deeply", "line 1, column 1"),
    ] {
        let node = parse::parse(source, 0..source.len());
        let mut inputs = Inputs::default();
        let mut validation =
            Validation { has_account: false, has_item: false, inputs: &mut inputs };
        let error = validation.check_tree(&node).unwrap_err();
        assert!(error.message.contains(cause), "{source}: {error:?}");
        assert_eq!(error.position.unwrap().to_string(), position, "{source}");
    }
}

#[test]
fn a_brace_in_a_string_or_a_map_ends_no_template_and_what_is_filled_in_stays_text() {
    let namespace = Namespace::new("web").with_annotation("note", "${namespace.name}");
    let variables = Variables::new(ObjectMeta::of_namespace(&namespace));
    for (source, expected) in [
        ("<${'}' + {'a': 'b'}.a}>", "<}b>"),
        ("$${x} $5 ${ namespace.name }${1 + 1}", "${x} $5 web2"),
        ("${namespace.annotations.note}", "${namespace.name}"),
    ] {
        let text: Text = source.parse().unwrap();
        assert_eq!(text.render(&variables, &Fuel::new(100_000)).unwrap(), expected);
    }
}
