//! `make demo`: sakeeper and the example policy on a throwaway control plane.

use sakeeper_tests::Plane;
use sakeeper_tests::api::{accounts, bindings, name_of, pull_secrets};
use sakeeper_tests::tools::{repository, sakeeper_binary, tool};
use std::io::IsTerminal;
use tokio::signal::unix::{SignalKind, signal};

const NAMESPACES: [(&str, &str); 4] = [
    ("team-web", "ci: 'true', team: web"),
    ("team-data", "team: data"),
    ("team-old", "frozen: 'true'"),
    ("sandbox", ""),
];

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
    let controller = plane.files.start("--policy policy.yaml --allow-role ClusterRole/edit");
    for (name, labels) in NAMESPACES {
        plane.create_namespace(name, labels);
    }
    controller.settle(&plane);
    for (name, labels) in NAMESPACES {
        println!("namespace {name} {{{labels}}}");
        show(&plane, name);
    }
    assert_eq!(plane.account_names("team-web"), ["default", "deployer"]);

    let (kubectl, sakeeper) = (kubectl(), sakeeper_binary());
    println!("\nTo look around while the demo runs:\n");
    println!("  export KUBECONFIG={}", plane.kubeconfig("admin"));
    println!("  {kubectl} label namespace team-data ci=true");
    println!("  {kubectl} get serviceaccounts --all-namespaces");
    println!("  {} explain team-old --policy {policy_file}", sakeeper.display());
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
