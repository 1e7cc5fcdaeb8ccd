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
    let recipes: [String; 13] = blocks("docs/recipes.md", "yaml").try_into().unwrap();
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
    check_the_recipes_for_objects(&plane, &recipes[8..]);
}

fn check_the_recipes_for_objects(plane: &Plane, recipes: &[String]) {
    let follow = |index: usize, grants: &str| {
        plane.files.write("policy.yaml", &recipes[index]);
        plane.files.run(&format!("run --once --policy policy.yaml {grants}")).exits(0);
    };
    let core = |path: &str| plane.get(&format!("/api/v1/namespaces/team-a/{path}")).unwrap();

    follow(0, "--allow-resource networkpolicies.networking.k8s.io");
    let path = "/apis/networking.k8s.io/v1/namespaces/team-a/networkpolicies/default-deny";
    let spec = plane.get(path).unwrap()["spec"].take();
    assert_eq!(spec["policyTypes"], yaml("[Ingress, Egress]"));
    assert!(spec["ingress"].is_null());
    assert_eq!(spec["egress"][0]["ports"][0], yaml("{protocol: UDP, port: 53}"));

    for (labels, cpu) in [("tier: null", "8"), ("tier: gold", "64")] {
        plane.label("team-a", labels);
        follow(1, "--allow-resource resourcequotas --allow-resource limitranges");
        assert_eq!(core("resourcequotas/tier")["spec"]["hard"]["requests.cpu"], cpu);
    }
    let limits = core("limitranges/default-requests");
    assert_eq!(limits["spec"]["limits"][0]["defaultRequest"]["cpu"], "100m");

    let bundle = "{metadata: {name: ca-bundle}, data: {ca.crt: bundle}}";
    plane.create("/api/v1/namespaces/infra/configmaps", yaml(bundle));
    let tls = "{metadata: {name: tls}, type: kubernetes.io/tls,
        stringData: {ca.crt: ca, tls.crt: certificate, tls.key: private}}";
    plane.create("/api/v1/namespaces/infra/secrets", yaml(tls));
    follow(2, "--allow-configmap infra/ca-bundle --allow-secret infra/tls=trust");
    assert_eq!(core("configmaps/ca-bundle")["data"], yaml("{ca.crt: bundle}"));
    let trust = core("secrets/trust");
    assert_eq!(trust["data"], yaml("{ca.crt: Y2E=}"));
    assert_eq!(trust["type"], "Opaque");
    assert_eq!(trust["metadata"]["labels"]["use"], "ca");

    let roles = "--allow-resource roles.rbac.authorization.k8s.io/log-reader";
    follow(3, &format!("{roles} --allow-role Role/log-reader --allow-subject Group/oidc:*"));
    let review = yaml(
        "spec: {groups: ['oidc:web'],
          resourceAttributes: {namespace: team-a, verb: get, resource: pods, subresource: log}}",
    );
    wait_until("the team may read logs", || {
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        plane.create(reviews, review.clone())["status"]["allowed"] == true
    });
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
            Some("app.py" | "policy.js") => continue,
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
    home.write("shop.yaml", SHOP);
    home.run("eval --policy my-policy/policy.yaml -f shop.yaml --stats").exits(0).says(&[PRINTED]);
}

const SHOP: &str = "{apiVersion: v1, kind: Namespace, \
    metadata: {name: shop, labels: {team: web}, annotations: {envs: dev prod}}}";
const PRINTED: &str = "log info: web gets 2 environments";

fn tutorial_file(language: &str, file: &str) -> String {
    blocks("docs/tutorial.md", &format!("{language} title=\"{file}\"")).remove(0)
}

/// A build takes a minute, so one module holds three policies and the settings choose among them:
/// the scaffold's, the tutorial's, and one with bugs.
struct Language {
    name: &'static str,
    compiler: &'static str,
    extension: &'static str,
    main_file: &'static str,
    tutorial: String,
    chooser: &'static str,
    buggy: &'static str,
}

const PYTHON_CHOOSER: &str = r#"
import buggy, scaffold, tutorial

def chosen(settings):
    if b"environments" in settings:
        return tutorial.Decide()
    return buggy.Decide() if b"bug" in settings else scaffold.Decide()

class Decide:
    def configure(self, settings):
        return chosen(settings.encode()).configure(settings)
    def describe(self, settings):
        return chosen(settings or b"").describe(settings)
    def evaluate(self, settings, request):
        return chosen(settings).evaluate(settings, request)
"#;

const PYTHON_BUGGY: &str = r#"import json, sakeeper, scaffold
@sakeeper.policy
class Decide(scaffold.Decide):
    def configure(self, settings):
        print("reading", end="")
        return json.loads(json.loads(settings)["bug"]).encode()
    def evaluate(self, settings, request):
        print("looking at", request.namespace.name)
        if settings == b"bug in the result":
            return None
        return owner(request.namespace)
def owner(namespace):
    return dict(namespace.labels)["owner"]
"#;

const JAVASCRIPT_CHOOSER: &str = r#"
import { decide as buggy } from "./buggy.js";
import { decide as scaffold } from "./scaffold.js";
import { decide as tutorial } from "./tutorial.js";

function chosen(settings) {
  const text = typeof settings === "string" ? settings : new TextDecoder().decode(settings);
  if (text.includes("environments")) return tutorial;
  return text.includes("bug") ? buggy : scaffold;
}

export const decide = {
  configure: (settings) => chosen(settings).configure(settings),
  describe: (settings) => chosen(settings ?? "").describe(settings),
  evaluate: (settings, request) => chosen(settings).evaluate(settings, request),
};
"#;

const JAVASCRIPT_BUGGY: &str = r#"import { policy } from "./sakeeper.js";
export const decide = policy({
  describe: () => ({ name: "buggy", version: "0" }),
  configure(settings) {
    console.log("reading");
    return new TextEncoder().encode(JSON.parse(JSON.parse(settings).bug));
  },
  evaluate(settings, { namespace }) {
    console.log("looking at", namespace.name);
    if (new TextDecoder().decode(settings) === "bug in the result") {
      const rest = { bindings: [], secrets: [], others: [], problems: [] };
      return { tag: "in-scope", val: { accounts: new Set(), ...rest } };
    }
    return owner(namespace);
  },
});
function owner(namespace) {
  return new Map(namespace.labels).get("owner").trim();
}
"#;

/// Leaves the module in the folder `team-rules`.
fn build_three_policies(files: &Workspace, language: &Language) {
    let Language { name, compiler, extension, main_file, .. } = language;
    files.run(&format!("policy new team-rules --language {name}")).exits(0);
    files.run("policy build team-rules").refuses(&[&format!("cannot run {compiler}; run `")]);
    let main_file = format!("team-rules/{main_file}");
    files.write(&format!("team-rules/scaffold.{extension}"), files.read(&main_file));
    files.write(&format!("team-rules/tutorial.{extension}"), &language.tutorial);
    files.write(&format!("team-rules/buggy.{extension}"), language.buggy);
    files.write(&main_file, language.chooser);
    let folder = PathBuf::from(tool(compiler).get_program()).with_file_name("");
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    Outcome::of(files.command("policy build team-rules").env("PATH", path), b"").exits(0);
}

const TEST: &str = "policy test team-rules --cache-dir cache";
const EVAL: &str = "eval --policy team-rules/policy.yaml -f shop.yaml --cache-dir cache";

fn check_the_scaffold_and_the_tutorial(files: &Workspace) {
    files.run(TEST).exits(0).says(&["2 passed, 0 failed"]);
    files
        .run("policy inspect team-rules --cache-dir cache")
        .says(&["name:      team-rules", "sakeeper:policy@2.0.0"]);
    let slip = files.read("team-rules/policy.yaml").replace("pullSecret", "pullsecret");
    files.write("team-rules/policy.yaml", slip);
    files.run(TEST).exits(1).says(&["refused its settings", "give exactly one key"]);

    for file in ["policy.yaml", "tests/cases.yaml"] {
        files.write(&format!("team-rules/{file}"), tutorial_file("yaml", file));
    }
    files.run(TEST).exits(0).says(&["1 passed, 0 failed"]);
    files.write("shop.yaml", SHOP);
    files.run(&format!("{EVAL} --stats")).exits(0).says(&["ci-prod", PRINTED]);
}

/// `bug` is JSON for a string, and the buggy policy crashes in `configure` on anything else.
fn choose_bug(files: &Workspace, bug: &str) {
    let document = tutorial_file("yaml", "policy.yaml");
    let document = document.replace("environments: [dev, prod]", &format!("bug: '{bug}'"));
    files.write("team-rules/policy.yaml", document);
}

fn check_a_bug_in_evaluate(files: &Workspace, bug: &str, cause: &[&str]) {
    choose_bug(files, &format!("{bug:?}"));
    for command in [EVAL, TEST] {
        let outcome = files.run(command).exits(1).says(cause);
        outcome.says(&["the policy crashed in evaluate", "log info: looking at shop"]);
    }
}

fn check_a_bug_in_configure(files: &Workspace, cause: &str) {
    choose_bug(files, "no JSON");
    let crash = format!("the policy crashed in configure: {cause}");
    files.run(TEST).exits(1).says(&[&crash]);
    let outcome = files.run(&format!("{EVAL} --log-level debug")).exits(2);
    outcome.says(&[&crash, "policy log in configure: info: reading"]);
}

#[test]
fn a_new_python_policy_passes_its_cases_and_the_tutorials_and_shows_its_bugs() {
    let files = Workspace::new();
    let python = Language {
        name: "python",
        compiler: "componentize-py",
        extension: "py",
        main_file: "app.py",
        tutorial: tutorial_file("python", "app.py"),
        chooser: PYTHON_CHOOSER,
        buggy: PYTHON_BUGGY,
    };
    build_three_policies(&files, &python);
    check_the_scaffold_and_the_tutorial(&files);
    let exception = "evaluate: buggy.py:13: KeyError: 'owner' (called from buggy.py:11)";
    check_a_bug_in_evaluate(&files, "bug", &[exception]);
    check_a_bug_in_evaluate(&files, "bug in the result", &["a result of the wrong type"]);
    check_a_bug_in_configure(&files, "buggy.py:6: JSONDecodeError: Expecting value");
}

#[test]
fn a_new_javascript_policy_passes_its_cases_and_the_tutorials_and_shows_its_bugs() {
    let files = Workspace::new();
    let javascript = Language {
        name: "javascript",
        compiler: "jco",
        extension: "js",
        main_file: "policy.js",
        tutorial: tutorial_file("js", "policy.js"),
        chooser: JAVASCRIPT_CHOOSER,
        buggy: JAVASCRIPT_BUGGY,
    };
    build_three_policies(&files, &javascript);
    check_the_scaffold_and_the_tutorial(&files);
    let exception = ["evaluate: buggy.js:18: TypeError: ", "(called from buggy.js:14, policy.js:"];
    check_a_bug_in_evaluate(&files, "bug", &exception);
    check_a_bug_in_evaluate(&files, "bug in the result", &["`accounts` in the decision must be"]);
    check_a_bug_in_configure(&files, "buggy.js:6: SyntaxError: ");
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

    let grants = "allowedRoles: [ClusterRole/edit], allowedSubjects: [Group/oidc:payments], allowedSecrets: [infra/registry],
        allowedResources: [networkpolicies.networking.k8s.io]";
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
    let guardrails = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies";
    let counts = || [bindings("shop").as_str(), guardrails].map(|path| plane.list(path).len());
    wait_until("shop has all that its label gives", || counts() == [1, 1]);
    plane.label("shop", "team: null");
    wait_until("it has lost that", || counts() == [0, 0]);
    assert!(plane.account("shop", "deployer").is_some());
    assert_nothing_was_forbidden(&plane);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut pages = vec![repository().join("README.md"), repository().join("CHANGELOG.md")];
    let in_docs = std::fs::read_dir(repository().join("docs")).unwrap();
    pages.extend(in_docs.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()));
    let mut broken = Vec::new();
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        let prose = String::from_iter(text.split("```").step_by(2));
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = std::fs::read_to_string(page).unwrap();
    text.lines().filter_map(|line| line.strip_prefix("## ")).any(|heading| {
        let mut spelt = heading.to_lowercase().replace(' ', "-");
        spelt.retain(|letter| letter.is_alphanumeric() || letter == '-');
        spelt == anchor
    })
}
