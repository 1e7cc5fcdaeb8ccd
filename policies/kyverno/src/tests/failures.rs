use super::helpers::{
    ON_ACCOUNT, ON_NAMESPACE, OWN_NAMESPACE, decide, generate_account, load, namespace,
};
use sakeeper_guest::v2::*;

#[test]
fn a_rule_that_fails_keeps_only_what_it_could_have_made() {
    let failing = format!(
        "{ON_NAMESPACE}, {}",
        generate_account("ci-{{request.object.metadata.labels.none}}")
    );
    let pulling = format!(
        "{ON_ACCOUNT}, mutate: {{patchStrategicMerge: {{imagePullSecrets: [{{name: r}}]}}}}"
    );
    let decision = decide(&[&failing, &pulling]);
    assert_eq!(decision.accounts.len(), 2);
    assert_eq!(
        decision.problems[0].keeps,
        [Account::new("ci-*"), Account::amend("ci-*").pull_secret("r")].map(Kept::from)
    );
}

#[test]
fn the_second_rule_to_generate_an_object_differently_fails() {
    let first = generate_x_with_label("a");
    let second = generate_x_with_label("b");
    let decision = decide(&[&first, &second]);
    assert_eq!(decision.problems[0].message, "rule p/r1 failed: rule p/r0 generates a different x");
}

fn generate_x_with_label(value: &str) -> String {
    let data = format!("data: {{metadata: {{labels: {{k: {value}}}}}}}");
    format!("{ON_NAMESPACE}, generate: {{kind: ServiceAccount, name: x, {OWN_NAMESPACE}, {data}}}")
}

#[test]
fn a_list_that_is_too_long_fails_its_rule() {
    let entry = r#"
        list: "split(request.object.metadata.annotations.l, ',')",
        kind: ServiceAccount, name: '{{element}}'"#;
    let rule = format!("{ON_NAMESPACE}, generate: {{foreach: [{{{entry}, {OWN_NAMESPACE}}}]}}");
    let policy = load(&[&rule]).unwrap();
    for (length, why) in [(2000, "too many elements"), (100_000, "over 32 KiB")] {
        let request = Request::new(namespace().with_annotation("l", "a,".repeat(length)));
        let decision = policy.evaluate(&request);
        assert!(decision.problems[0].message.contains(why));
    }
}
