//! The runbooks for a move, a staged change and an audit, as they are written.

use crate::manual::{blocks, run_script};
use crate::packaging::{install, run_pod};
use crate::several::wait_until_ready;
use reqwest::Method;
use sakeeper_tests::api::{Api, accounts};
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Plane, assert_mentions, wait_until};
use serde_json::json;

const TEAMS: &str = "allowedRoles: [ClusterRole/edit], allowedSubjects: ['Group/oidc:*'],
    policy: {spec: {settings: {scope: {selector: team}, rules: [{name: team, accounts: [{name: ci}], bindings: [
        {name: team, clusterRole: edit, subjects: [{kind: Group, name: 'oidc:${namespace.labels.team}'}]}]}]}}}";

fn block(language: &str, title: &str) -> String {
    let kind = format!("{language} title=\"{title}\"");
    let [only] = blocks("docs/runbooks.md", &kind).try_into().unwrap();
    only
}

/// Runs it in the plane's folder, and returns what it prints.
fn run(plane: &Plane, title: &str) -> String {
    let script = block("sh", title).replace("host/", &format!("{}/host/", repository().display()));
    run_script(plane, &format!("cd {}\n{script}", plane.files.dir().display())).stdout
}

#[test]
fn a_namespace_moves_to_another_team_and_an_audit_shows_it() {
    let plane = Plane::start();
    plane.create_namespace("shop", "team: web");
    plane.create_namespace("site", "team: web");
    let controller = run_pod(&plane, &install(&plane, TEAMS), "");
    wait_until_ready(&plane, "default");
    let with_new_token = || {
        let request = plane.create(&format!("{}/ci/token", accounts("shop")), json!({"spec": {}}));
        Api::new(plane.server.clone(), request["status"]["token"].as_str().unwrap())
    };
    let answer_to = |api: &Api| api.call(Method::GET, "/api", None).0;
    // The server remembers a token that worked for some seconds, so the old team's is not tried yet.
    let old_teams = with_new_token();
    assert_eq!(answer_to(&with_new_token()), 200);

    let access = run(&plane, "move");
    assert!(access.contains("Group/oidc:data") && !access.contains("oidc:web"), "{access}");
    run(&plane, "tokens");
    wait_until("the old token is refused", || answer_to(&old_teams) == 401);
    plane.wait_for_account("shop", "ci");
    wait_until("a new token works", || answer_to(&with_new_token()) == 200);

    let of_web = run(&plane, "audit");
    assert!(of_web.contains("site") && !of_web.contains("shop"), "{of_web}");
    assert_mentions(&plane.files.read("access.csv"), &["Group/oidc:data", "Group/oidc:web"]);
    assert_eq!(controller.lines_with(&["access revoked", "Group/oidc:web", "shop"]).len(), 1);
}

#[test]
fn a_change_goes_to_dev_first() {
    let plane = Plane::start();
    plane.create_namespace("dev", "env: dev");
    plane.create_namespace("prod", "env: prod");
    let _controller = run_pod(&plane, &install(&plane, ""), "");
    wait_until_ready(&plane, "default");
    let has_no_token = |namespace: &str| {
        plane.account(namespace, "default").unwrap()["automountServiceAccountToken"] == false
    };
    let values = block("yaml", "values.yaml");
    plane.files.write("values.yaml", &values);
    assert_mentions(&run(&plane, "roll out"), &["~ ServiceAccount default in dev\n"]);
    assert!(has_no_token("dev") && !has_no_token("prod"));
    plane.files.write("values.yaml", values.replace("env=dev", "env"));
    assert_mentions(&run(&plane, "roll out"), &["~ ServiceAccount default in prod\n"]);
    assert!(has_no_token("dev") && has_no_token("prod"));
}
