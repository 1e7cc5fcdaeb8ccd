//! What the manual shows is what happens.

use crate::WITH_EDIT;
use crate::packaging::{assert_nothing_was_forbidden, install, run_pod};
use crate::webhook::wait_until_amended;
use sakeeper_tests::api::{bindings, pull_secrets};
use sakeeper_tests::guests::with_rust;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::tools::{repository, sakeeper_binary, tool};
use sakeeper_tests::{Outcome, Plane, Workspace, wait_for, wait_until, yaml};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The fenced blocks of one language in a page.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")).map(Into::into))
        .collect()
}

#[test]
fn the_recipes_do_their_jobs() {
    let plane = Plane::start();
    plane.create_namespace("team-a", "ci: 'true', team: web");
    plane.fill_in_edit();
    plane.create_account("team-a", "app", "");
    plane.create_registry_secret();
    let recipes: [String; 8] = blocks("docs/recipes.md", "yaml").try_into().unwrap();
    let follow = |index: usize, account: &str| {
        plane.files.write("policy.yaml", &recipes[index]);
        let subjects = "--allow-subject Group/oidc:* --allow-subject ServiceAccount/argocd/argocd-application-controller";
        plane
            .files
            .run(&format!("run --once {WITH_EDIT} {subjects} --allow-secret infra/registry"))
            .exits(0);
        plane.account("team-a", account).unwrap()
    };
    assert_eq!(pull_secrets(&follow(0, "app")), ["registry"]);
    assert!(plane.secret("team-a", "registry").is_some());
    assert_eq!(follow(1, "default")["automountServiceAccountToken"], false);
    follow(2, "deployer");
    let binding = &plane.list(&bindings("team-a"))[0];
    assert_eq!(
        (&binding["roleRef"]["name"], &binding["subjects"][0]["name"]),
        (&"edit".into(), &"deployer".into())
    );
    let annotations = &follow(3, "workload")["metadata"]["annotations"];
    assert_eq!(annotations["eks.amazonaws.com/role-arn"], "arn:aws:iam::111122223333:role/team-a");

    let may_edit = |subject: &str| plane.may_on_secrets(subject, "create", "team-a");
    follow(4, "default");
    wait_until("the team may edit", || may_edit("Group/oidc:web") && !may_edit("Group/oidc:data"));
    follow(5, "flux");
    for account in ["team-a:flux", "argocd:argocd-application-controller"] {
        wait_until("it may deploy", || may_edit(&format!("User/system:serviceaccount:{account}")));
    }
    plane.annotate("team-a", yaml("{example.com/apps: 'Shop, billing,'}"));
    assert_eq!(follow(6, "shop")["metadata"]["labels"]["app"], "shop");
    assert!(plane.account("team-a", "billing").is_some());
    assert_eq!(pull_secrets(&follow(7, "app")), ["registry"]);
    plane.patch_account("team-a", "app", "metadata: {annotations: {example.com/no-registry: ''}}");
    assert_eq!(
        (pull_secrets(&follow(7, "app")).len(), pull_secrets(&follow(7, "default")).len()),
        (0, 1)
    );
    plane.annotate("team-a", yaml("{example.com/no-registry: ''}"));
    assert!(pull_secrets(&follow(7, "default")).is_empty());
}

#[test]
fn the_tutorial_leads_from_an_empty_folder_to_accounts() {
    let (plane, home) = (Plane::start(), Workspace::on_disk());
    let install = Outcome::of(tool("install").arg(sakeeper_binary()).arg(home.dir()), b"");
    install.exits(0);
    let mut script =
        "set -euo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n".to_owned();
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        script += &match info.split('"').nth(1) {
            Some(file) => format!("cat > {file} <<'END'\n{body}END\n"),
            None => body.to_owned(),
        };
    }
    let mut bash = shell(&plane, home.dir(), &script);
    bash.current_dir(home.dir());
    Outcome::of(&mut bash, b"").exits(0).says(&[
        "2 passed, 0 failed",
        "1 passed, 0 failed",
        "name:      my-policy",
        "is active",
    ]);
    assert_eq!(plane.account("shop", "ci-prod").unwrap()["metadata"]["labels"]["team"], "web");
}

/// bash as an administrator of the plane, with the `sakeeper` in `bin`.
fn shell(plane: &Plane, bin: &Path, script: &str) -> Command {
    let kubectl = PathBuf::from(tool("kubectl").get_program());
    let path = format!(
        "{}:{}:{}",
        bin.display(),
        std::env::var("PATH").unwrap(),
        kubectl.with_file_name("").display()
    );
    let mut bash = tool("bash");
    with_rust(&mut bash).args(["-ec", script]).current_dir(repository()).env("PATH", path);
    bash.env("KUBECONFIG", plane.kubeconfig("admin")).env("CARGO_NET_OFFLINE", "true");
    for folder in ["KUBECACHEDIR", "XDG_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        bash.env(folder, plane.files.path(folder));
    }
    bash
}

#[track_caller]
pub fn run_script(plane: &Plane, script: &str) -> Outcome {
    Outcome::of(&mut shell(plane, sakeeper_binary().parent().unwrap(), script), b"").exits(0)
}

#[test]
fn install_upgrade_and_uninstall_with_clean_up_work_as_written() {
    let plane = Plane::start();
    let [install, upgrade, clean_up, uninstall] =
        blocks("docs/operations.md", "sh").try_into().unwrap();
    let run = |script: &str| run_script(&plane, script);
    plane.create_namespace("a", "ci: x");
    let spec = serde_json::json!({"spec": yaml(&format!("{{{}}}", crate::fields::CI))});
    run(&install);
    run(&upgrade);
    let deployment =
        plane.get("/apis/apps/v1/namespaces/sakeeper-system/deployments/sakeeper").unwrap();
    let _controller = run_pod(&plane, &deployment["spec"]["template"]["spec"], "");
    plane.patch(&format!("{POLICIES}/default"), spec);
    wait_until("the role is bound", || !plane.list(&bindings("a")).is_empty());
    run(&clean_up);
    crate::packaging::with_uninstall_hook(&plane, || drop(run(&uninstall)));
    assert_eq!(
        (plane.account_names("a"), plane.list(&bindings("a"))),
        (vec!["default".to_owned()], vec![])
    );
}

#[test]
fn the_readmes_policy_has_the_effect_that_it_shows() {
    let plane = Plane::start();
    plane.create_namespace("shop", "team: payments");
    plane.create_namespace("web", "");
    plane.create_registry_secret();
    plane.files.write("policy.yaml", &blocks("README.md", "yaml")[0]);
    let session = &blocks("README.md", "console")[0];
    let (command, shown) = session.strip_prefix("$ sakeeper ").unwrap().split_once('\n').unwrap();
    assert_eq!(plane.files.run(command).exits(1).stdout, shown);

    let grants = "allowedRoles: [ClusterRole/edit], allowedSubjects: [Group/oidc:payments], allowedSecrets: [infra/registry]";
    let spec = yaml(&blocks("README.md", "yaml")[0])["spec"].take();
    let pod = install(&plane, &format!("{grants}, policy: {{spec: {spec}}}"));
    let _controller = run_pod(&plane, &pod, "");
    wait_until_amended(&plane, "web");
    let controllers = "serviceaccount-controller,deployment-controller,replicaset-controller";
    let _peer = plane.controller_manager(controllers, &["--kube-api-qps=1000"]);
    plane.wait_for_account("default", "default");
    for account in ["default", "app"] {
        let namespaces = Vec::from_iter((0..10).map(|n| format!("{account}-{n}")));
        plane.apply_workloads(&namespaces, account, "registry.example.com/app");
        for namespace in namespaces {
            assert_eq!(pull_secrets(&plane.wait_for_pod(&namespace)["spec"]), ["registry"]);
            wait_for("its Secret is there", || plane.secret(&namespace, "registry"));
        }
    }
    assert_nothing_was_forbidden(&plane);
}
