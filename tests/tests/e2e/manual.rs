//! What the manual shows is what happens.

use crate::WITH_EDIT;
use sakeeper_tests::api::{bindings, pull_secrets};
use sakeeper_tests::guests::with_rust;
use sakeeper_tests::tools::{repository, sakeeper_binary, tool};
use sakeeper_tests::{Outcome, Plane, Workspace};

/// The fenced blocks of one language in a page.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")).map(Into::into))
        .collect()
}

#[test]
fn the_four_recipes_do_their_jobs() {
    let plane = Plane::start();
    plane.create_namespace("team-a", "ci: 'true'");
    plane.create_account("team-a", "app", "");
    let recipes: [String; 4] = blocks("docs/recipes.md", "yaml").try_into().unwrap();
    let follow = |index: usize, account: &str| {
        plane.files.write("policy.yaml", &recipes[index]);
        plane.files.run(&format!("run --once {WITH_EDIT}")).exits(0);
        plane.account("team-a", account).unwrap()
    };
    assert_eq!(pull_secrets(&follow(0, "app")), ["registry"]);
    assert_eq!(follow(1, "default")["automountServiceAccountToken"], false);
    follow(2, "deployer");
    let binding = &plane.list(&bindings("team-a"))[0];
    assert_eq!(
        (&binding["roleRef"]["name"], &binding["subjects"][0]["name"]),
        (&"edit".into(), &"deployer".into())
    );
    let annotations = &follow(3, "workload")["metadata"]["annotations"];
    assert_eq!(annotations["eks.amazonaws.com/role-arn"], "arn:aws:iam::111122223333:role/team-a");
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
    let kubectl = std::path::PathBuf::from(tool("kubectl").get_program());
    let path = format!(
        "{}:{}:{}",
        home.dir().display(),
        std::env::var("PATH").unwrap(),
        kubectl.with_file_name("").display()
    );
    let mut bash = tool("bash");
    with_rust(&mut bash).args(["-c", &script]).current_dir(home.dir()).env("PATH", path);
    bash.env("KUBECONFIG", plane.kubeconfig("admin")).env("KUBECACHEDIR", home.path("kube"));
    bash.env("XDG_CACHE_HOME", home.path("cache")).env("CARGO_NET_OFFLINE", "true");
    Outcome::of(&mut bash, b"").exits(0).says(&[
        "2 passed, 0 failed",
        "1 passed, 0 failed",
        "name:      my-policy",
        "is active",
    ]);
    assert_eq!(plane.account("shop", "ci-prod").unwrap()["metadata"]["labels"]["team"], "web");
}
