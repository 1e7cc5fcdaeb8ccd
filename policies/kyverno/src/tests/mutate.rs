use super::helpers::{ON_ACCOUNT, ON_NAMESPACE, OWN_NAMESPACE, accounts, generate_account};
use sakeeper_guest::v2::*;

#[test]
fn a_mutation_adds_what_is_absent_sees_earlier_ones_and_reaches_generated_accounts() {
    let add_if_absent = "mutate: {patchStrategicMerge: {
        metadata: {labels: {+(tier): base}},
        +(automountServiceAccountToken): false,
        +(imagePullSecrets): [{name: r}]}}";
    let first = format!("{ON_ACCOUNT}, {add_if_absent}");
    let later = r#"
        match: {resources: {
            kinds: [ServiceAccount],
            selector: {matchLabels: {tier: base}},
            namespaceSelector: {matchLabels: {team: Web}}}},
        mutate: {patchesJson6902: "- {op: add, path: /imagePullSecrets/-, value: {name: s}}\n- op: add\n  path: /metadata/annotations/a.io~1b\n  value: {{ request.object.metadata.name }}"}"#;
    let generated = format!("{ON_NAMESPACE}, {}", generate_account("ci"));
    assert_eq!(
        accounts(&[&first, later, &generated]),
        [Account::new("ci"), Account::amend("default")].map(with_both_patches)
    );
}

fn with_both_patches(account: Account) -> Account {
    let name = account.name.clone();
    account
        .label("tier", "base")
        .automount_token(false)
        .pull_secret("r")
        .pull_secret("s")
        .annotation("a.io/b", name)
}

#[test]
fn match_chooses_the_trigger_and_not_the_targets() {
    let excluding = format!("{ON_NAMESPACE}, exclude: {{resources: {{names: [web-prod]}}}}");
    assert_eq!(patched_accounts(ON_NAMESPACE, OWN_NAMESPACE), ["app", "default"]);
    assert_eq!(patched_accounts(&excluding, OWN_NAMESPACE), [""; 0]);
    assert_eq!(patched_accounts(&excluding, "name: default"), ["default"]);
    assert_eq!(patched_accounts(ON_NAMESPACE, "namespace: other"), [""; 0]);
    assert_eq!(
        patched_accounts(ON_NAMESPACE, "namespace: 'web-*', selector: {matchLabels: {tier: own}}"),
        ["app"]
    );
    assert_eq!(
        patched_accounts(
            ON_NAMESPACE,
            "preconditions: {all: [{key: '{{target.metadata.name}}', operator: NotEquals, value: app}]}"
        ),
        ["default"]
    );
    assert_eq!(
        patched_accounts(
            "match: {resources: {kinds: [ServiceAccount], name: app}}",
            "name: default, namespace: '{{request.namespace}}'"
        ),
        ["default"]
    );
}

/// The names of the accounts that a rule with these clauses and this target patches.
fn patched_accounts(clauses: &str, target: &str) -> Vec<String> {
    let targets = format!("targets: [{{kind: ServiceAccount, {target}}}]");
    let patch = "patchStrategicMerge: {metadata: {labels: {me: '{{target.metadata.name}}'}}}";
    let rule = format!("{clauses}, mutate: {{{targets}, {patch}}}");
    accounts(&[&rule]).iter().map(|account| account.labels["me"].clone()).collect()
}
