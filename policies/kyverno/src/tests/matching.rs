use super::helpers::{ON_NAMESPACE, accounts, generate_account, load};
use sakeeper_guest::v2::*;

/// Whether a rule with this `match` and `exclude` applies to the test namespace.
fn applies(clauses: String) -> bool {
    let rule = format!("{clauses}, {}", generate_account("x"));
    accounts(&[&rule]).len() == 1
}

#[test]
fn match_and_exclude_choose_as_kyverno_does() {
    for (resources, matches) in [
        ("name: 'web-*'", true),
        ("names: [a, 'w??-prod']", true),
        ("names: [web]", false),
        ("namespaces: [web-prod]", true),
        ("namespaces: [other]", false),
        ("selector: {matchLabels: {'te*': 'W?*'}}", true),
        ("selector: {matchLabels: {blank: '?*'}}", false),
        ("selector: {matchLabels: {blank: '*'}}", true),
        ("selector: {matchExpressions: [{key: team, operator: NotIn, values: [Web]}]}", false),
        ("selector: {}", true),
        ("namespaceSelector: {matchLabels: {team: Web}}", false),
        ("annotations: {'a.io/*': 'shop*'}", true),
        ("annotations: {a.io/apps: shop}", false),
        ("operations: [CREATE, UPDATE]", true),
    ] {
        let block = format!("{{resources: {{kinds: ['*/Namespace'], {resources}}}}}");
        let miss = "{resources: {kinds: [/v1/Namespace], name: x}}";
        assert_eq!(applies(format!("match: {block}")), matches, "{resources}");
        assert_eq!(applies(format!("match: {{any: [{miss}, {block}]}}")), matches, "{resources}");
        assert!(!applies(format!("match: {{all: [{miss}, {block}]}}")));
        let exclude = format!("exclude: {{any: [{miss}, {{resources: {{{resources}}}}}]}}");
        assert_eq!(applies(format!("{ON_NAMESPACE}, {exclude}")), !matches, "{resources}");
        assert!(applies(format!("{ON_NAMESPACE}, exclude: {{all: [{miss}, {block}]}}")));
    }
    let stored = format!(
        "{ON_NAMESPACE}, exclude: {{resources: {{}}}}, validate: {{}}, mutate: {{}}, {}",
        generate_account("x")
    );
    assert_eq!(accounts(&[&stored]), [Account::new("x")]);
    let policy = load(&[&stored]).unwrap();
    let decision = policy.evaluate(&Request::new(Namespace::new("kube-system")));
    assert!(decision.out_of_scope.is_some());
}
