//! What no policy wants is gone, whatever the reason. The API server's authorizer judges access.

use crate::revocation::condition;
use crate::several::{named, wait_until_ready};
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::api::{bindings, pull_secrets, secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Plane, assert_mentions, wait_until, yaml};
use serde_json::json;

pub const GRANTS: &str =
    "--allow-role ClusterRole/edit --allow-subject Group/oidc:* --allow-secret infra/registry";
/// The README's rule.
pub const TEAM: &str = r#"settings: {scope: {selector: team}, rules: [{
    secrets: [{from: infra/registry}], accounts: [{name: '*', imagePullSecrets: [registry]}, {name: deployer}],
    bindings: [{name: team-edit, clusterRole: edit, subjects: [{kind: Group, name: "oidc:${namespace.labels.team}"}]}]}]}"#;

/// Each namespace is labelled for the team of its own name.
pub fn plane_with(teams: &[&str]) -> Plane {
    let plane = Plane::start();
    plane.install_crd();
    plane.fill_in_edit();
    plane.create_registry_secret();
    teams.iter().for_each(|team| plane.create_namespace(team, &format!("team: {team}")));
    plane
}

pub fn may_edit(plane: &Plane, team: &str, namespace: &str) -> bool {
    plane.may_on_secrets(&format!("Group/oidc:{team}"), "create", namespace)
}

#[track_caller]
fn wait_until_granted(plane: &Plane, team: &str) {
    wait_until(&format!("{team} has its access and its copy"), || {
        may_edit(plane, team, team) && plane.secret(team, "registry").is_some()
    });
}

#[track_caller]
fn wait_until_revoked(plane: &Plane, team: &str) {
    wait_until(&format!("{team} has lost its access and its copy"), || {
        !may_edit(plane, team, team) && plane.secret(team, "registry").is_none()
    });
    plane.wait_for_pull_secrets(team, "default", &[]);
}

#[test]
fn leaving_the_scope_revokes_also_beside_a_second_policy_and_after_a_rename_and_so_does_a_deletion()
{
    let teams = ["web", "data", "shop", "last"];
    let plane = plane_with(&teams);
    plane.set_named_policy("first", TEAM);
    let controller = plane.files.start(&format!("--all-policies {GRANTS}"));
    teams.iter().for_each(|team| wait_until_granted(&plane, team));
    plane.label("web", "team: null");
    wait_until_revoked(&plane, "web");

    plane.set_named_policy("narrow", "settings: {scope: {names: [infra]}}");
    wait_until_ready(&plane, "narrow");
    plane.label("data", "team: null");
    wait_until_revoked(&plane, "data");

    let before = plane.writes().len();
    plane.set_named_policy("renamed", TEAM);
    plane.delete(&format!("{POLICIES}/first"));
    wait_until("the old name is gone", || plane.named_policy("first").is_none());
    assert!(plane.writes()[before..].iter().all(|write| write.starts_with("patch ")));
    plane.label("shop", "team: null");
    wait_until_revoked(&plane, "shop");

    // The last policy is no special case.
    for name in ["narrow", "renamed"] {
        plane.delete(&format!("{POLICIES}/{name}"));
        wait_until("it is gone", || plane.named_policy(name).is_none());
    }
    wait_until_revoked(&plane, "last");
    assert_eq!(plane.count_accounts("deployer"), 4, "only `prune` deletes accounts");
    assert_eq!(controller.stop(Signal::TERM), Some(0));
}

#[test]
fn an_empty_label_and_an_empty_list_of_subjects_revoke() {
    let plane = plane_with(&["web", "data"]);
    plane.set_policy(TEAM);
    let _controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    ["web", "data"].iter().for_each(|team| wait_until_granted(&plane, team));
    plane.kubectl("label --overwrite ns web team=", "").exits(0);
    wait_until("the old team has lost it", || !may_edit(&plane, "web", "web"));
    assert!(plane.secret("web", "registry").is_some(), "what could be computed stays");

    let subject = r#"{kind: Group, name: "oidc:${namespace.labels.team}"}"#;
    plane.set_policy(&TEAM.replace(subject, ""));
    plane.wait_for_verdict("Accepted");
    wait_until("the last leaver has lost it", || !may_edit(&plane, "data", "data"));
    assert_eq!(plane.get(&format!("{}/team-edit", bindings("data"))), None);
}

#[test]
fn a_binding_that_a_finalizer_holds_has_no_subject_even_if_the_tenant_adds_one() {
    let plane = plane_with(&["web", "data"]);
    plane.set_policy(TEAM);
    let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    let path = |team| format!("{}/team-edit", bindings(team));
    for team in ["web", "data"] {
        wait_until_granted(&plane, team);
        plane.patch(&path(team), yaml("metadata: {finalizers: [example.com/stay]}"));
    }
    plane.label("web", "team: null");
    wait_until_revoked(&plane, "web");
    plane.patch(&path("web"), yaml("subjects: [{kind: Group, name: 'oidc:web'}]"));
    wait_until("it is emptied again", || plane.get(&path("web")).unwrap()["subjects"].is_null());

    // With no right to bind the role, the binding cannot be emptied, so it loses its finalizer.
    controller.stop(Signal::TERM);
    let _controller = plane.files.start("--policy-name test --revoke-bindings");
    wait_until("the role is revoked", || !may_edit(&plane, "data", "data"));
}

#[test]
fn copies_stay_while_their_source_is_missing_or_has_no_keys() {
    let plane = plane_with(&["web"]);
    plane.set_policy(TEAM);
    let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    wait_until_granted(&plane, "web");
    let copy = plane.secret("web", "registry");
    let recreate = || {
        plane.delete(&format!("{}/registry", secrets("infra")));
        plane.create(&secrets("infra"), json!({"metadata": {"name": "registry"}}));
    };
    assert_eq!(plane.writes_after(&controller, recreate), NO_WRITES);
    assert_eq!(plane.secret("web", "registry"), copy);
    plane.wait_for_status(|status| {
        condition(status, "SourceMissing").to_string().contains("no keys")
    });
}

#[test]
fn two_installs_leave_each_other_alone_and_each_revokes_its_own() {
    let plane = plane_with(&["web"]);
    let other = TEAM.replace("team-edit", "on-call").replace("${namespace.labels.team}", "on-call");
    let other = other.replace("deployer", "pager").replace("selector: team", "selector: paged");
    plane.label("web", "paged: x");
    plane.set_named_policy("platform", &format!("prune: true, {TEAM}"));
    plane.files.policy(&format!("prune: true, {other}"));
    let installs = ["--policy-name platform", "--policy policy.yaml"];
    let installs = installs.map(|policy| plane.files.start(&format!("{policy} {GRANTS}")));
    wait_until("both have access", || {
        may_edit(&plane, "web", "web") && may_edit(&plane, "on-call", "web")
    });
    installs.iter().cycle().take(4).for_each(|install| install.settle(&plane));
    assert!(
        !plane.writes().iter().any(|write| write.starts_with("delete")),
        "{:#?}",
        plane.writes()
    );
    for install in &installs {
        assert_eq!(plane.writes_after(install, || plane.label("web", "touched: x")), NO_WRITES);
    }

    plane.label("web", "paged: null");
    wait_until("one has revoked", || !may_edit(&plane, "on-call", "web"));
    installs.iter().for_each(|install| install.settle(&plane));
    assert_eq!(plane.account_names("web"), ["default", "deployer"]);
    wait_until_granted(&plane, "web");
    plane.label("web", "team: null");
    wait_until_revoked(&plane, "web");
}

#[test]
fn a_resource_takes_over_from_a_file_that_was_tried_first_and_reports_what_a_gone_install_left() {
    let plane = plane_with(&["web", "data"]);
    plane.files.policy(TEAM);
    plane.files.run(&format!("run --once --policy policy.yaml {GRANTS}")).exits(0);
    plane.set_named_policy("first", &format!("onDelete: Orphan, {TEAM}"));
    let controller = plane.files.start(&format!("--policy-name first {GRANTS}"));
    controller.settle(&plane);
    plane.label("web", "team: null");
    wait_until_revoked(&plane, "web");

    controller.stop(Signal::TERM);
    plane.delete(&format!("{POLICIES}/first"));
    plane.set_policy("settings: {scope: {names: [infra]}}");
    let _controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    let status = plane.wait_for_status(|status| status["leftovers"] == 4);
    assert_mentions(&status["leftoverNamespaces"].to_string(), &["data", "policy first is gone"]);
}

#[test]
fn what_two_installs_share_goes_when_both_lose_the_grant() {
    let (plane, names) = (plane_with(&["web"]), ["first", "second"]);
    names.iter().for_each(|name| plane.set_named_policy(name, TEAM));
    let once = |name: &str, grants: &str| {
        plane.files.run(&format!("run --once --policy-name {name} {grants}"))
    };
    names.iter().for_each(|name| drop(once(name, GRANTS).exits(0)));
    wait_until_granted(&plane, "web");
    names
        .iter()
        .for_each(|name| drop(once(name, "--revoke-bindings --revoke-secret registry").exits(1)));
    wait_until("the access is gone", || !may_edit(&plane, "web", "web"));
    assert_eq!(plane.secret("web", "registry"), None);
}

#[test]
fn a_deletion_prunes_neither_by_a_refused_spec_nor_what_a_successor_cannot_answer_for() {
    let plane = plane_with(&["web"]);
    plane.set_policy(TEAM);
    let _controller = plane.files.start(&format!("--all-policies {GRANTS}"));
    wait_until_ready(&plane, "test");
    let delete = || {
        plane.delete(&format!("{POLICIES}/test"));
        wait_until("it is gone", || plane.named_policy("test").is_none());
        wait_until_revoked(&plane, "web");
        assert_eq!(plane.account_names("web"), ["default", "deployer"]);
    };
    // The second time no version was ever accepted, as after a restore.
    for _ in 0..2 {
        plane.set_policy("prune: true, settings: {oops: 1}");
        plane.wait_for_verdict("SettingsRefused");
        delete();
    }

    plane.set_policy(&format!("prune: true, {TEAM}"));
    wait_until_ready(&plane, "test");
    let puzzled = r#"{rules: [{accounts: [{name: deployer, labels: {a: "${namespace.labels.no}"}}]}], scope: {names: [web]}}"#;
    plane.set_named_policy("renamed", &format!("settings: {puzzled}"));
    wait_until_ready(&plane, "renamed");
    delete();
}

#[test]
fn a_document_that_left_the_files_while_nothing_ran_is_withdrawn_unless_it_asked_for_orphan() {
    let plane = plane_with(&["web", "data"]);
    let only = |team: &str| TEAM.replace("selector: team", &format!("names: [{team}]"));
    let stays = named("stays", "settings: {scope: {names: [infra]}}");
    let (web, data) =
        (named("web", &only("web")), named("data", &format!("onDelete: Orphan, {}", only("data"))));
    plane.files.write("policy.yaml", [&*stays, &web, &data].join("---\n"));
    let once = || plane.files.run(&format!("run --once --policy policy.yaml {GRANTS}")).exits(0);
    once();
    wait_until_granted(&plane, "web");
    let record =
        plane.secret("web", "registry").unwrap()["metadata"]["annotations"][OWNERSHIP].take();
    assert_mentions(record.as_str().unwrap(), &[r#""file:web""#]);

    plane.files.write("policy.yaml", stays);
    once().says(&["policy data is gone"]);
    wait_until_revoked(&plane, "web");
    assert!(may_edit(&plane, "data", "data"));
}

#[test]
fn an_account_that_argo_cd_takes_by_its_label_is_no_longer_ours_to_delete() {
    let plane = plane_with(&["web"]);
    plane.set_policy(&format!("prune: true, {TEAM}"));
    let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    plane.wait_for_account("web", "deployer");
    let theirs = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer, namespace: web,
        labels: {app.kubernetes.io/instance: shop}}}";
    plane.kubectl("apply --field-manager argocd-controller -f -", theirs).exits(0);
    plane.label("web", "team: null");
    wait_until_revoked(&plane, "web");
    controller.settle(&plane);
    assert!(pull_secrets(&plane.account("web", "deployer").unwrap()).is_empty());
}

#[test]
fn while_the_namespace_watch_is_down_no_access_is_put_back_and_no_new_data_is_copied() {
    let plane = plane_with(&["web", "data"]);
    plane.files.policy(TEAM);
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start(&format!("--policy policy.yaml {GRANTS}"));
    ["web", "data"].iter().for_each(|team| wait_until_granted(&plane, team));
    let is_of_namespaces = |path: &str| path == sakeeper_tests::api::NAMESPACES;
    proxy.rule(move |request| match is_of_namespaces(request.uri.path()) {
        true => Action::status(500),
        false => Action::Forward,
    });
    proxy.close_connections();
    controller.wait_for_line(&["WARN", "namespaces", "500"]);

    plane.label("web", "team: null");
    let before = plane.writes().len();
    let rotated = json!({"stringData": {".dockerconfigjson": r#"{"auths": {"new": {}}}"#}});
    let source = plane.patch(&format!("{}/registry", secrets("infra")), rotated);
    let version = format!("infra/registry@{}", sakeeper_tests::api::version_of(&source));
    plane.delete(&format!("{}/team-edit", bindings("web")));
    // Accounts are still repaired, which shows that a turn has seen all of the above.
    controller.wait_for_line(&["reconciled", "namespace=web", &version]);
    plane.delete_account("web", "default");
    plane.wait_for_account("web", "default");
    assert!(plane.writes()[before..].iter().all(|write| write.contains("serviceaccounts")));

    proxy.heal();
    wait_until_revoked(&plane, "web");
    wait_until("the other is rotated", || {
        plane.secret("data", "registry").unwrap()["data"] == source["data"]
    });
    assert!(!plane.writes()[before..].iter().any(|write| write.starts_with("patch secrets web/")));
}
