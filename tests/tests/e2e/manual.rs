//! What the manual shows is what happens.

use crate::WITH_EDIT;
use sakeeper_tests::Plane;
use sakeeper_tests::api::{bindings, pull_secrets};
use sakeeper_tests::tools::repository;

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
