//! `make demo`: sakeeper and the example policy on a throwaway control plane.

use sakeeper_tests::api::{accounts, bindings, name_of, pull_secrets, secrets};
use sakeeper_tests::tools::{free_port, repository, sakeeper_binary, tool};
use sakeeper_tests::{Plane, wait_until};
use std::io::IsTerminal;
use tokio::signal::unix::{SignalKind, signal};

const NAMESPACES: [(&str, &str); 4] = [
    ("team-web", "ci: 'true', team: web"),
    ("team-data", "team: data"),
    ("team-old", "frozen: 'true'"),
    ("sandbox", ""),
];

const GRANTS: &str = "--allow-role ClusterRole/edit --allow-secret infra/registry";
const PEERS: &str = "serviceaccount-controller,deployment-controller,replicaset-controller";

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
    let address = format!("127.0.0.1:{}", free_port());
    let webhook = format!("--webhook-address {address} --webhook-url https://{address}");
    let controller = plane.files.start(&format!("--policy policy.yaml {GRANTS} {webhook}"));
    wait_until("the webhook is called", || {
        plane.kubectl("create serviceaccount probe --dry-run=server", "").exits(0);
        controller.metric(&["sakeeper_admission_requests_total", "mutate"]) > 0.0
    });
    println!("Starting kube-controller-manager, which races sakeeper to create `default`...\n");
    let _peer = plane.controller_manager(PEERS, &[]);
    plane.wait_for_account("default", "default");
    for (name, labels) in NAMESPACES {
        plane.create_namespace(name, labels);
        plane.wait_for_account(name, "default");
    }
    controller.settle(&plane);
    for (name, labels) in NAMESPACES {
        println!("namespace {name} {{{labels}}}");
        show(&plane, name);
    }
    assert_eq!(plane.account_names("team-web"), ["default", "deployer"]);

    println!("\nApplying the namespace team-new and a Deployment with one `kubectl apply`...");
    plane.apply_workloads(&["team-new".to_owned()], "default", "registry.example.com/app");
    let pod = plane.wait_for_pod("team-new");
    assert_eq!(pull_secrets(&pod["spec"]), ["registry"]);
    let [copy, source] = ["team-new", "infra"].map(|name| plane.secret(name, "registry").unwrap());
    assert_eq!(copy["data"], source["data"]);
    println!(
        "Its first pod was admitted with the pull secret registry, a copy of the one in infra."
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
