//! Several real policies on one namespace.

use super::policies::named;
use crate::metrics::Metrics;
use crate::policy_set::{Policy, PolicySet};
use fastrand::Rng;
use sakeeper_engine::model::Grants;
use sakeeper_engine::planning::{Follows, Peers, Plan};
use sakeeper_engine::testing::Objects;

fn shown(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn the_order_of_loading_does_not_matter_and_a_pattern_amends_what_another_policy_creates() {
    let specs = [
        (
            "ci",
            "[{name: ci, labels: {by: ci}}, {name: '*', match: {selector: '!seen'}, imagePullSecrets: [a]}]",
            0,
        ),
        ("platform", "[{name: '*', labels: {by: platform, seen: x}, imagePullSecrets: [b]}]", 0),
        (
            "security",
            "[{name: '*', labels: {seen: security}, automountServiceAccountToken: false}]",
            1,
        ),
    ];
    let mut policies = Vec::from_iter(specs.map(|(name, accounts, priority)| {
        let spec = format!("priority: {priority}, settings: {{ensureDefault: false, rules: [{{accounts: {accounts}}}]}}");
        named(name, &spec)
    }));
    for seed in 0..12 {
        Rng::with_seed(seed).shuffle(&mut policies);
        let peers = Peers { follows: Follows::AllResources, others: Some(Default::default()) };
        let mut set = PolicySet::empty(peers, Grants::default().into(), Metrics::new());
        for policy in &policies {
            set.insert(policy.clone());
        }
        let mut objects = Objects::default();
        objects.label("ns", "");
        let plan = set.preview(&objects.snapshot("ns")).await.plan;
        let expected = concat!(
            r#"create ServiceAccount ci: + labels[by]: "ci", + labels[seen]: "security", "#,
            r#"+ imagePullSecrets: "a", + imagePullSecrets: "b", + automountServiceAccountToken: false"#
        );
        assert_eq!(shown(&plan), [expected]);
        let losers = Vec::from_iter(plan.notes.iter().map(|note| note.policies.join(",")));
        assert_eq!(losers, ["platform", "platform"]);
        assert!(plan.changes.iter().all(|change| objects.apply("ns", change)));
        assert_eq!(shown(&set.preview(&objects.snapshot("ns")).await.plan), [""; 0]);

        // The others' values stay on its account while it cannot answer.
        let silent = set.with(Policy::unloaded(&"ci".into(), Default::default()));
        assert_eq!(shown(&silent.preview(&objects.snapshot("ns")).await.plan), [""; 0]);
    }
}
