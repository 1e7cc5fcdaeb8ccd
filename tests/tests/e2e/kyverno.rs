//! Moving in: `policy import`, the module, and `adopt`.

use crate::manual::{blocks, run_script};
use sakeeper_tests::api::{NAMESPACES, RBAC, accounts, bindings, pull_secrets, secrets};
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

const LABELS: &str =
    "labels: {app.kubernetes.io/managed-by: kyverno, generate.kyverno.io/policy-name: tenants,
    generate.kyverno.io/trigger-kind: Namespace, policy.kyverno.io/synchronize: enable, cost: web}";

fn network_policies(namespace: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")
}

fn quotas(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/resourcequotas")
}

fn cluster_policy(rules: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{generateExistingOnPolicyUpdate: true, rules: [{rules}]}}}}"
    )
}

#[test]
fn the_manuals_page_moves_a_cluster_in_with_no_lapse_and_then_revokes() {
    let plane = Plane::start();
    plane.patch(&format!("{RBAC}/clusterroles/edit"), yaml("{rules: [{apiGroups: [''], resources: [secrets], verbs: [create]}], aggregationRule: null}"));
    plane.create_registry_secret();
    let source = plane.patch(
        &format!("{}/registry", secrets("infra")),
        yaml(&format!("{{metadata: {{{LABELS}}}}}")),
    );
    plane.create_namespace("skipped", "team: data");
    plane.create_namespace("shop", "team: web");
    let left = |path: String, name: &str, rest: &str| {
        plane.create(&path, yaml(&format!("{{metadata: {{name: {name}, {LABELS}}}, {rest}}}")));
        format!("{path}/{name}")
    };
    let paths = [
        left(accounts("shop"), "deployer", "imagePullSecrets: [{name: registry}]"),
        left(
            bindings("shop"),
            "team-edit",
            "roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: Group, name: 'oidc:web'}, {kind: ServiceAccount, name: deployer}]",
        ),
        left(
            secrets("shop"),
            "registry",
            &format!("type: {}, data: {}", source["type"], source["data"]),
        ),
        left(
            network_policies("shop"),
            "default-deny",
            "spec: {podSelector: {}, policyTypes: [Ingress]}",
        ),
        left(quotas("shop"), "tenant", "spec: {hard: {pods: '99'}}"),
        left(accounts("shop"), "unwanted", ""),
    ];
    // Before 1.13, a clone could keep this label of its source's.
    plane.patch(&paths[2], yaml("{metadata: {labels: {app.kubernetes.io/managed-by: Helm}}}"));
    let objects = || paths.clone().map(|path| plane.get(&path).unwrap_or_default());
    let token = plane.kubectl("create token deployer -n shop", "").exits(0).stdout;
    let has_access = || {
        let review = plane.create(
            "/apis/authentication.k8s.io/v1/tokenreviews",
            json!({"spec": {"token": token.trim()}}),
        );
        review["status"]["authenticated"] == true
            && ["Group/oidc:web", "User/system:serviceaccount:shop:deployer"]
                .iter()
                .all(|it| plane.may_on_secrets(it, "create", "shop"))
    };
    wait_until("Kyverno's binding is in force", has_access);
    let before = objects();

    plane.files.write("policies.yaml", &blocks("docs/kyverno.md", "yaml")[0]);
    let [import, plan, adopt, run, revoke, _, _] =
        blocks("docs/kyverno.md", "sh").try_into().unwrap();
    let grants = import.lines().last().unwrap();
    let cache = sakeeper_tests::tools::build_dir().join("module-cache");
    let step = |script: &str| {
        run_script(
            &plane,
            &format!(
                "cd {}; export SAKEEPER_CACHE_DIR={}; {grants}\n{script}",
                plane.files.dir().display(),
                cache.display()
            ),
        )
    };
    plane
        .files
        .run("policy import policies.yaml")
        .exits(2)
        .says(&["rule tenants/require-owner cannot run: validate"]);
    plane.files.run("policy import policies.yaml --ignore-rule require-owner").exits(2).says(&[
        "rule tenants/default-deny passes over existing namespaces",
        "--existing-namespaces skip",
    ]);
    let told = step(&import)
        .says(&[
            "rule tenants/default-deny skips 1 existing namespace",
            "tenants/access differs from Kyverno: drift",
            "tenants/registry differs from Kyverno: when the source is deleted",
        ])
        .stderr;
    for flag in told.lines().filter(|line| line.starts_with("  --")) {
        assert_mentions(grants, &[flag.trim()]);
    }
    let (_, values) = told.split_once("As values for the chart:\n").unwrap();
    assert_eq!(
        yaml(values),
        json!({
            "allowedResources": ["networkpolicies.networking.k8s.io", "resourcequotas"],
            "allowedRoles": ["ClusterRole/edit"],
            "allowedSecrets": ["infra/registry"],
            "allowedSubjects": ["Group/oidc:*"],
        })
    );
    plane.create_namespace("new", "team: api, pods: '5'");
    step(&plan).says(&["+ ServiceAccount deployer in new", "BindingConflict in shop"]);
    step(&format!("{} || test $? = 1", adopt.trim().strip_suffix("--yes").unwrap()))
        .says(&["5 objects to adopt, of 7", "- labels[generate.kyverno.io/policy-name]"]);
    assert_eq!(objects(), before);

    for script in [&adopt, &adopt, &run] {
        step(script);
        assert!(has_access());
    }
    let (after, mut writes) = (objects(), plane.audit());
    writes.retain(|call| {
        call["objectRef"]["namespace"] == "shop"
            && !["get", "list"].contains(&call["verb"].as_str().unwrap())
    });
    assert!(writes.iter().all(|call| call["verb"] == "patch"), "{writes:?}");
    for (before, after) in before.iter().zip(&after).take(4) {
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(
            after["metadata"]["labels"],
            json!({"cost": "web", "sakeeper.dev/created": "true"})
        );
    }
    assert_eq!((&after[5], plane.secret("infra", "registry")), (&before[5], Some(source)));
    let pods = |namespace| plane.list(&quotas(namespace))[0]["spec"]["hard"]["pods"].take();
    assert_eq!(["shop", "skipped", "new"].map(pods), ["99", "20", "5"]);
    assert_eq!(["skipped", "new"].map(|name| plane.list(&network_policies(name)).len()), [0, 1]);
    assert_eq!(
        (plane.account_names("skipped"), plane.secret("skipped", "registry")),
        (vec![], None)
    );
    assert_eq!(
        plane.secret("new", "registry").unwrap()["metadata"]["labels"],
        json!({"cost": "web", "sakeeper.dev/created": "true"})
    );

    step(&revoke);
    let [account, binding, copy, network_policy, quota, _] = objects();
    assert_eq!((network_policy, &quota), (Value::Null, &after[4]));
    assert_eq!((pull_secrets(&account), binding, copy), (vec![], Value::Null, Value::Null));
    plane.files.write(
        "policy.yaml",
        plane.files.read("policy.yaml").replacen("\nspec:\n", "\nspec:\n  prune: true\n", 1),
    );
    step(run.lines().next().unwrap());
    assert_eq!(plane.account_names("shop"), ["unwanted"]);
}

#[test]
fn skip_leaves_out_only_the_objects_that_a_policy_in_cel_had_not_made() {
    let plane = Plane::start();
    plane.create_namespace("bare", "team: a");
    plane.create_namespace("half", "team: a");
    plane.create_namespace("unlabelled", "");
    plane.create(&format!("{NAMESPACES}/half/configmaps"), yaml("{metadata: {name: team}}"));
    plane.files.write(
        "in.yaml",
        r#"
apiVersion: policies.kyverno.io/v1beta1
kind: GeneratingPolicy
metadata: {name: teams}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
    objectSelector: {matchLabels: {team: a}}
  generate:
    - expression: generator.Apply(object.metadata.name, [resource.Get('v1', 'configmaps', 'infra', 'ca')])
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: team, namespace: (( object.metadata.name ))}
          ---
          apiVersion: example.com/v1
          kind: NotInstalled
          metadata: {name: a, namespace: (( object.metadata.name ))}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno}, data: {resourceFilters: '[*/*,old-*,*]'}}
"#,
    );
    plane.create_namespace("old-shop", "team: a");
    let imported = plane.files.run("policy import in.yaml --existing-namespaces skip").exits(0);
    let imported = imported.says(&[
        "rule teams skips 2 existing namespaces",
        "--allow-resource configmaps/team",
        "allowedConfigMaps:\n  - \"infra/ca\"",
    ]);
    assert_eq!(
        yaml(&imported.stdout)["spec"]["settings"]["skipExisting"],
        json!({"teams": ["bare", "half/ConfigMap/ca", "half/NotInstalled/a"]})
    );

    plane.files.write("policy.yaml", &imported.stdout);
    let namespaces = ["bare", "half", "new"].map(|name| {
        format!("{{kind: Namespace, metadata: {{name: {name}, labels: {{team: a}}}}}}")
    });
    plane.files.write("ns.yaml", namespaces.join("\n---\n"));
    let decisions = plane.files.run("eval --policy policy.yaml -f ns.yaml -o json").exits(0).json();
    let count = |index: usize, list: &str| decisions[index][list].as_array().map_or(0, Vec::len);
    assert_eq!([0, 1, 2].map(|index| count(index, "objects")), [0, 1, 2]);
    assert_eq!([0, 1, 2].map(|index| count(index, "configMaps")), [0, 0, 1]);
}

#[test]
fn add_if_absent_leaves_an_accounts_own_value_and_does_not_chase_ours() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "");
    plane.create_account("a", "own", "automountServiceAccountToken: true, imagePullSecrets: [{name: own}], metadata: {labels: {k: own}}");
    plane.create_account(
        "a",
        "bare",
        "metadata: {annotations: {field.sakeeper.dev/automountServiceAccountToken: 'true'}}",
    );
    let patch = "{metadata: {labels: {+(k): 'no'}}, +(automountServiceAccountToken): false, +(imagePullSecrets): [{name: '007'}]}";
    let rule = format!(
        "{{name: r, match: {{resources: {{kinds: [ServiceAccount], annotations: {{}}}}}}, mutate: {{patchStrategicMerge: {patch}}}}}"
    );
    plane.files.write("in.yaml", cluster_policy(&rule));
    let imported = plane
        .files
        .run("policy import in.yaml --name test")
        .exits(0)
        .says(&["pull secrets are added"])
        .stdout;
    plane.kubectl("apply -f -", &imported).exits(0);
    let controller = plane.files.start("--policy-name test");
    let bare = plane.wait_for_pull_secrets("a", "bare", &["007"]);
    assert_eq!(
        (&bare["automountServiceAccountToken"], &bare["metadata"]["labels"]["k"]),
        (&json!(false), &json!("no"))
    );
    controller.settle(&plane);
    assert_eq!(plane.writes(), ["patch serviceaccounts a/bare 200"]);
    plane.files.run("explain a --policy-name test").exits(0).says(&["rule p/r applies"]);

    plane.set_policy(&format!(
        "module: kyverno, settings: {{policies: [{}]}}",
        cluster_policy("{name: v, validate: {deny: {conditions: [1]}}}")
    ));
    assert_mentions(
        &plane.wait_for_verdict("SettingsRefused").to_string(),
        &["rule p/v cannot run"],
    );
    plane.set_policy("module: kyverno, settings: {policies: []}");
    assert_eq!(
        plane.wait_for_pull_secrets("a", "bare", &[])["automountServiceAccountToken"],
        Value::Null
    );
}

#[test]
fn import_names_every_rule_that_cannot_run_and_wraps_what_kubectl_prints() {
    let files = Workspace::new();
    let rules = Vec::from_iter((0..150).map(|n| {
        format!(
            "{{name: rule-{n}, match: {{resources: {{kinds: [Pod]}}}}, validate: {{message: m}}}}"
        )
    }));
    files.write("many.yaml", cluster_policy(&rules.join(", ")));
    let refused =
        files.run("policy import many.yaml --ignore-rule rule-0 --ignore-rule p/rule-1").exits(2);
    assert_eq!(
        (refused.stdout.as_str(), refused.stderr.matches("cannot run: validate").count()),
        ("", 148)
    );

    let rule = "{name: r, match: {resources: {kinds: [Namespace]}}, generate: {kind: ServiceAccount, name: ci, namespace: '{{request.namespace}}'}}";
    let mut stored = yaml(&cluster_policy(rule));
    (stored["status"], stored["metadata"]["creationTimestamp"]) =
        (json!({"ready": true}), Value::Null);
    let list = json!({"kind": "List", "items": [stored, {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}]});
    let imported = Outcome::of(&mut files.command("policy import -"), list.to_string().as_bytes())
        .exits(0)
        .says(&["passing over a ClusterRole"]);
    assert!(
        !imported.stderr.contains("existing namespaces") && !imported.stdout.contains("ready"),
        "{}",
        imported.stdout
    );
    files.write(
        "ns.yaml",
        "{kind: Namespace, metadata: {name: a}}\n---\n{kind: Namespace, metadata: {name: kyverno}}",
    );
    let eval = |policy: &str| {
        Outcome::of(&mut files.command("eval --policy - -f ns.yaml -o json"), policy.as_bytes())
            .exits(0)
            .json()
    };
    let decisions = eval(&imported.stdout);
    assert_eq!(
        (&decisions[0]["accounts"], &decisions[1]["inScope"]),
        (&json!([{"name": "ci"}]), &json!(false))
    );
    assert_eq!(
        eval(&imported.stdout.replace("  settings:\n", "  settings:\n    excludeNamespaces: []\n"))
            [1]["inScope"],
        true
    );

    for (text, why) in [
        ("", "no ClusterPolicy"),
        ("[1]", "in.yaml: it is not a manifest"),
        ("a: [", "in.yaml: not valid YAML"),
    ] {
        files.write("in.yaml", text);
        files.run("policy import in.yaml").refuses(&[why]);
    }
    files.write("in.yaml", cluster_policy(rule).replace("ClusterPolicy", "Policy"));
    files
        .run("policy import in.yaml")
        .exits(2)
        .says(&["rule p/r cannot run: the document is a Policy"]);
}
