use super::helpers::{namespace, yaml};
use crate::object::Object;
use crate::operators::Operator;
use crate::variables::Variables;
use serde_json::json;

#[test]
fn operators_try_durations_and_quantities_before_wildcards() {
    // Each is a key, an operator, a value, and whether the condition holds.
    let cases = yaml(
        r#"[
            [1h, Equals, 60m, true],
            [1h, Equals, 3600, true],
            [1Gi, Equals, 1024Mi, true],
            [100m, Equals, "0.1", true],
            [web, Equals, "w*", true],
            ["w*", Equals, web, false],
            ["12", NotEquals, "", true],
            ["12", Equals, "1*", false],
            [true, Equals, "true", false],
            [true, NotEquals, "true", true],
            [2, Equals, "2", true],
            [null, NotEquals, a, false],
            [[a], Equals, [a], true],
            [web, AnyIn, ["w*"], true],
            ["w*", AnyIn, [web], true],
            [web, AnyNotIn, ["w*"], false],
            [[a, b], AnyIn, [b], true],
            [[a, b], AllIn, [b], false],
            [[a, b], AnyNotIn, [b], true],
            [[a, b], AllNotIn, [b], false],
            [a, AnyIn, '["a"]', true],
            [a, AnyNotIn, b, true],
            [5, AnyIn, 1-10, true],
            [a, In, [a], true],
            [a, NotIn, [b], true],
            [[a], In, ["*"], false],
            ["10", GreaterThan, 9, true],
            [1Gi, LessThanOrEquals, 1G, false],
            [1h30m, GreaterThan, 89m, true],
            [1.10.0, GreaterThanOrEquals, 1.9.0, true],
            [x, LessThan, 1, false],
            [59, DurationLessThan, 1m, true]
        ]"#,
    );
    for case in cases.as_array().unwrap() {
        let operator = Operator::parse(case[1].as_str().unwrap()).unwrap();
        assert_eq!(operator.holds(&case[0], &case[2]), case[3], "{case}");
    }
}

#[test]
fn variables_have_kyvernos_functions_and_a_tenants_text_stays_text() {
    let hostile = namespace()
        .with_annotation("quote", "') || ('x")
        .with_annotation("braces", "{{request.name}}");
    let variables = Variables::for_trigger(&Object::from_namespace(hostile), "web-prod");
    // In the cases below, M is short for the namespace's metadata.
    let render =
        |text: &str| variables.render(&json!(text.replace('M', "request.object.metadata")));
    for (text, expected) in [
        ("a-{{ to_lower(M.labels.team) }}-{{request.namespace}}", "a-web-web-prod"),
        ("{{ M.labels.none || M.other.key || 'fallback' }}", "fallback"),
        ("{{ M.labels.blank || 'x' }}", "x"),
        (
            r#"{{ M.annotations."a.io/apps" | split(@, ',') | [?@ != 'shop'] | map(&to_upper(@), @) | join('', @) }}"#,
            "CART",
        ),
        ("{{ split('{{ request.name }}', '-')[1] }}", "prod"),
        ("{{ M.labels.{{ 'team' }} }}", "Web"),
        ("{{ M.annotations.braces }}", "{{request.name}}"),
        (r"\{{ kept }} {{ length('abc') }}", "{{ kept }} 3"),
        ("{{ replace('aaa', 'a', 'b', `2`) }} {{ replace_all('aaa', 'a', 'b') }}", "bba bbb"),
        (
            "{{ trim('-.a-b.', '.-') }} {{ trim_prefix('aab', 'a') }} {{ truncate('héllo', `2`) }}",
            "a-b ab hé",
        ),
        (
            "{{ regex_replace_all('^(.{3})-.*', request.name, '${1}x') }} {{ regex_replace_all_literal('e', 'web', '$0') }}",
            "webx w$0b",
        ),
        (
            "{{ regex_match('^web', request.name) }} {{ pattern_match('?', 'ab') }} {{ equal_fold('a', 'A') }} {{ compare('a', 'b') }}",
            "true false true -1",
        ),
        (
            "{{ base64_decode(base64_encode('é')) }} {{ to_boolean('True') }} {{ parse_json('[7]')[0] }}",
            "é true 7",
        ),
        (
            "{{ items(object_from_lists(['a'], ['b']), 'k', 'v')[0].v }} {{ lookup(M.labels, 'team') }} {{ label_match({team: 'Web'}, M.labels) }}",
            "b Web true",
        ),
    ] {
        assert_eq!(render(text), Ok(json!(expected)), "{text}");
    }
    for (text, why) in [
        ("{{ M.labels.none }}", "no key \"none\""),
        ("{{ to_lower(M.labels.none) }}", "no key"),
        ("{{ to_lower(`1`) || 'x' }}", "wrong type"),
        ("{{ to_lower('{{ M.annotations.quote }}') }}", "would change the expression"),
        ("a{{ split('a', '-')[3] }}", "is null"),
    ] {
        assert!(render(text).unwrap_err().contains(why), "{text}: {:?}", render(text));
    }
}
