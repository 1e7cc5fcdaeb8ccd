use super::helpers::{ON_ACCOUNT, ON_NAMESPACE, accounts, decide, generate_account, load};

fn conditions(expressions: &[&str]) -> String {
    let mut list = Vec::new();
    for (index, expression) in expressions.iter().enumerate() {
        list.push(format!("{{name: c{index}, expression: {expression:?}}}"));
    }
    format!("celPreconditions: [{}]", list.join(", "))
}

fn generate_if(expressions: &[&str]) -> String {
    format!("{ON_NAMESPACE}, {}, {}", conditions(expressions), generate_account("x"))
}

#[test]
fn a_rule_runs_only_where_all_are_true() {
    let is_web = "object.metadata.labels.team == 'Web'";
    let fails = "object.metadata.labels.missing == ''";
    for (expressions, expected) in [
        ([is_web, "'shop' in object.metadata.annotations['a.io/apps'].split(',')"], 1),
        (["!('frozen' in object.metadata.labels)", "!('a' in object.metadata.annotations)"], 1),
        ([is_web, "object.metadata.name.endsWith('-dev')"], 0),
        ([fails, "false"], 0),
    ] {
        assert_eq!(accounts(&[&generate_if(&expressions)]).len(), expected, "{expressions:?}");
    }

    let decision = decide(&[&generate_if(&[is_web, fails])]);
    assert_eq!(decision.accounts, []);
    assert!(decision.problems[0].message.contains("celPrecondition c1: no such key: \"missing\""));
}

#[test]
fn an_account_is_chosen_by_its_own_fields() {
    let condition = conditions(&[
        "object.metadata.namespace == 'web-prod'",
        "object.?imagePullSecrets.orValue([]).exists(secret, secret.name == 'own')",
    ]);
    let patch = "mutate: {patchStrategicMerge: {automountServiceAccountToken: false}}";
    let amended = accounts(&[&format!("{ON_ACCOUNT}, {condition}, {patch}")]);
    assert_eq!(amended.len(), 1);
    assert_eq!(amended[0].name, "app");
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (expression, cause) in [
        ("object.metadata.labels.frozen != true", "write != 'true' (line 1, column 31)"),
        ("object.metadata.name", "not true or false"),
        ("has(object.metadata.uid)", "unknown field \"uid\""),
        ("[object.metadata].size() > 0", "object.metadata is not known"),
        ("request.userInfo.username == 'a'", "unknown field \"userInfo\""),
        ("isURL(object.metadata.name)", "URL library"),
    ] {
        let refusal = load(&[&generate_if(&[expression])]).err().unwrap();
        assert!(refusal.contains("celPrecondition c0: ") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_target_in_another_namespace_cannot_depend_on_the_trigger() {
    let condition = conditions(&["object.metadata.name == 'a'"]);
    let mutate = "mutate: {targets: [{kind: ServiceAccount, namespace: infra}], \
        patchStrategicMerge: {automountServiceAccountToken: false}}";
    assert!(load(&[&format!("{ON_NAMESPACE}, {mutate}")]).is_ok());
    assert!(load(&[&format!("{ON_NAMESPACE}, {condition}, {mutate}")]).is_err());
}
