//! `make demo`: sakeeper and the example policy on a throwaway control plane.

use sakeeper_tests::api::{accounts, bindings, name_of, pull_secrets, secrets};
use sakeeper_tests::tools::{repository, sakeeper_binary, tool};
use sakeeper_tests::{Plane, wait_for};
use std::io::IsTerminal;
use tokio::signal::unix::{SignalKind, signal};

const NAMESPACES: [(&str, &str); 4] = [
    ("team-web", "ci: 'true', team: web"),
    ("team-data", "team: data"),
    ("team-old", "frozen: 'true'"),
    ("sandbox", ""),
];

const GRANTS: &str = "--allow-role ClusterRole/edit --allow-secret infra/registry";

fn main() {
    // From here on a signal waits for us, so that the clean-up always runs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| runtime.block_on(async { signal(kind).unwrap() }));

    println!("Starting etcd and kube-apiserver on loopback...");
    let plane = Plane::start();
    let policy =
        std::fs::read_to_string(repository().join("policies/default/policy.yaml")).unwrap();
    let policy = policy.split_once('\n').unwrap().1;
    let policy_file = plane.files.write("policy.yaml", policy);
    println!("Running sakeeper with this policy:\n\n{policy}");
    println!("Waiting for sakeeper to compile the built-in policy and read the cluster...\n");
    plane.create_registry_secret();
    let controller = plane.files.start(&format!("--policy policy.yaml {GRANTS}"));
    for (name, labels) in NAMESPACES {
        plane.create_namespace(name, labels);
    }
    controller.settle(&plane);
    for (name, labels) in NAMESPACES {
        println!("namespace {name} {{{labels}}}");
        show(&plane, name);
    }
    assert_eq!(plane.account_names("team-web"), ["default", "deployer"]);
    let admitted =
        || Some(plane.create_pod("team-data", "default")).filter(|(code, _)| *code == 201);
    let (_, pod) = wait_for("a pod is admitted", admitted);
    let secret = pull_secrets(&pod["spec"])[0];
    let [copy, source] = ["team-data", "infra"].map(|name| plane.secret(name, secret).unwrap());
    assert_eq!(copy["data"], source["data"]);
    println!(
        "\nA pod in team-data was admitted with the pull secret {secret}, a copy of the one in infra."
    );

    let (kubectl, sakeeper) = (kubectl(), sakeeper_binary());
    println!("\nTo look around while the demo runs:\n");
    println!("  export KUBECONFIG={}", plane.kubeconfig("admin"));
    println!("  {kubectl} label namespace team-data ci=true");
    println!("  {kubectl} get serviceaccounts --all-namespaces");
    println!("  {} explain team-old --policy {policy_file} {GRANTS}", sakeeper.display());
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        println!("\nEdits to that policy file apply as you save. Ctrl-C stops and cleans up.");
        runtime.block_on(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
    } else {
        println!("\nThere is no terminal, so the demo ends here.");
    }
}

fn show(plane: &Plane, namespace: &str) {
    let found = plane.list(&accounts(namespace));
    if found.is_empty() {
        println!("  out of scope: no accounts");
    }
    for account in found {
        println!(
            "  ServiceAccount {:<9} imagePullSecrets {:?}",
            name_of(&account),
            pull_secrets(&account)
        );
    }
    for secret in plane.list(&secrets(namespace)) {
        println!("  Secret         {}", name_of(&secret));
    }
    for binding in plane.list(&bindings(namespace)) {
        println!("  RoleBinding    {}", name_of(&binding));
    }
}

/// The one beside the API server if there is one, because it may not be on the user's PATH.
fn kubectl() -> String {
    let beside =
        std::path::Path::new(tool("kube-apiserver").get_program()).with_file_name("kubectl");
    if beside.is_file() { beside.display().to_string() } else { "kubectl".to_owned() }
}
