//! The chart, with real Helm, and the image, with real buildah.

use crate::tokens::token_secret;
use crate::webhook::wait_until_amended;
use sakeeper_tests::api::{NAMESPACES, bindings};
use sakeeper_tests::chart::{CHART, HOME, pod_command, write_pod_kubeconfig};
use sakeeper_tests::process::Signal;
use sakeeper_tests::tools::{repository, sakeeper_binary, tool};
use sakeeper_tests::{Controller, Outcome, Plane, Workspace, wait_for, wait_until, yaml};
use serde_json::{Value, json};

pub use sakeeper_tests::chart::{may, pod_spec, token};

pub fn helm(plane: &Plane, command: &str, values: &str) -> Outcome {
    plane.helm(command, CHART, values)
}

/// Installs the chart, and returns the pod spec once the strictest admission level has passed it.
pub fn install(plane: &Plane, values: &str) -> Value {
    plane.create_namespace(HOME, "pod-security.kubernetes.io/enforce: restricted");
    helm(plane, "install", values).exits(0);
    let deployment =
        plane.get(&format!("/apis/apps/v1/namespaces/{HOME}/deployments/sakeeper")).unwrap();
    assert_eq!(deployment["spec"]["replicas"], 2);
    let spec = deployment["spec"]["template"]["spec"].clone();
    plane.create(
        &format!("{NAMESPACES}/{HOME}/pods?dryRun=All"),
        json!({"metadata": {"name": "p"}, "spec": spec}),
    );
    assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    spec
}

/// Runs the chart's pod, and waits until it is ready.
pub fn run_pod(plane: &Plane, spec: &Value, more: &str) -> Controller {
    let controller = Controller::spawn(pod_command(plane, spec, more), &plane.files);
    controller.wait_until_ready();
    controller
}

/// Does the kubelet's and the Job controller's work for the chart's hook, which `uninstall` waits for.
pub fn with_uninstall_hook(plane: &Plane, uninstall: impl FnOnce() + Send) {
    let path = format!("/apis/batch/v1/namespaces/{HOME}/jobs/sakeeper-uninstall");
    std::thread::scope(|scope| {
        scope.spawn(uninstall);
        let pod =
            wait_for("the hook is there", || plane.get(&path))["spec"]["template"]["spec"].take();
        write_pod_kubeconfig(plane);
        let mut command = plane.files.command("");
        let arguments = pod["containers"][0]["args"].as_array().unwrap();
        command.args(arguments.iter().map(|argument| argument.as_str().unwrap()));
        Outcome::of(command.args(["--kubeconfig", "pod.kubeconfig"]), b"").exits(0);
        let done = "status: {succeeded: 1, startTime: '2026-01-01T00:00:00Z', completionTime: '2026-01-01T00:00:00Z',
            conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}";
        let mut done = yaml(&format!("{{{done}}}"));
        // Kubernetes 1.30 refuses the first condition, which later versions require.
        if plane.get("/version").unwrap()["minor"] == "30" {
            done["status"]["conditions"].as_array_mut().unwrap().remove(0);
        }
        plane.patch(&format!("{path}/status"), done);
    });
}

pub fn uninstall(plane: &Plane) {
    with_uninstall_hook(plane, || drop(helm(plane, "uninstall", "").exits(0)));
}

pub fn assert_nothing_was_forbidden(plane: &Plane) {
    let forbidden: Vec<Value> =
        plane.audit().into_iter().filter(|call| call["responseStatus"]["code"] == 403).collect();
    assert_eq!(forbidden, [] as [Value; 0]);
}

const VALUES: &str = "allowedRoles: [ClusterRole/edit, Role/releaser], policy: {name: test, spec: {prune: true, settings: {rules: [
    {match: {selector: ci}, accounts: [{name: ci, roleBindings: [{clusterRole: edit}, {role: releaser}]}]},
    {match: {selector: oops}, accounts: [{name: x, roleBindings: [{clusterRole: admin}]}]}]}}}";

/// Uses each right that the chart grants for namespace `a`.
fn exercise(plane: &Plane) {
    plane.label("a", "ci: x");
    wait_until("both roles are bound", || {
        plane.list(&bindings("a")).iter().filter(|b| b["subjects"][0]["name"] == "ci").count() == 2
    });
    let binding = format!("{}/{}", bindings("a"), crate::fields::CI_BINDING);
    plane.patch(&binding, json!({"subjects": []}));
    wait_until("it is repaired", || plane.get(&binding).unwrap()["subjects"].is_array());
    plane.label("a", "ci: null");
    wait_until("it is withdrawn", || {
        plane.account("a", "ci").is_none() && plane.get(&binding).is_none()
    });
    plane.label("a", "oops: x");
    wait_until("there is an Event", || !plane.list(&format!("{NAMESPACES}/a/events")).is_empty());
    plane.wait_for_status(|status| status["failing"] == 1);
    plane.files.policy(&format!("module: {}", sakeeper_tests::guests::puppet()));
    plane.files.run("policy push").exits(0);
    assert!(!may(
        plane,
        "namespace: a, group: rbac.authorization.k8s.io, resource: clusterroles, name: admin, verb: bind"
    ));
    assert!(!may(plane, "namespace: a, resource: configmaps, verb: get"));
}

fn plane_with_a_role() -> Plane {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    plane.create_namespace("b", "");
    plane.kubectl("create role releaser -n a --verb=get --resource=pods", "").exits(0);
    plane
}

#[test]
fn the_chart_runs_cluster_wide_under_its_own_account() {
    let plane = plane_with_a_role();
    let spec = install(&plane, &format!("{VALUES}, tokenController: {{keySecret: signing}}"));
    plane.files.write("signing/key", plane.files.read("signing.key"));
    let _controller = run_pod(&plane, &spec, "");
    plane.wait_for_account("b", "default");
    let secrets = format!("{NAMESPACES}/b/secrets");
    plane.create(&secrets, token_secret("t", "default"));
    wait_until("the token is there", || plane.list(&secrets)[0]["data"]["token"].is_string());
    exercise(&plane);
    assert_nothing_was_forbidden(&plane);
    assert!(
        plane
            .get(&format!("/apis/policy/v1/namespaces/{HOME}/poddisruptionbudgets/sakeeper"))
            .is_some()
    );

    helm(&plane, "upgrade", "policy: {name: other}, revokeBindings: false").exits(0);
    wait_until("the optional rights are gone", || {
        !may(&plane, "resource: secrets, verb: list")
            && !may(&plane, "group: rbac.authorization.k8s.io, resource: rolebindings, verb: list")
    });
    let monitored = "serviceMonitor: {enabled: true, labels: {release: x}}, registry: {credentialsSecret: c, caConfigMap: a},
        webhook: {enabled: true, tlsSecret: mine}";
    helm(&plane, "template", monitored).exits(0).says(&[
        "kind: ServiceMonitor",
        "    release: \"x\"",
        "--registry-config",
        "mountPath: /etc/sakeeper/tls",
        "\"secretName\":\"mine\"",
    ]);
    helm(&plane, "template", "namespace: [a]").exits(1).says(&["namespace"]);
    uninstall(&plane);
    assert!(plane.account("b", "default").is_some());
}

#[test]
fn the_chart_runs_with_rights_only_in_listed_namespaces() {
    let plane = plane_with_a_role();
    let spec = install(&plane, &format!("{VALUES}, namespaces: [a]"));
    let _controller = run_pod(&plane, &spec, "");
    exercise(&plane);
    assert_nothing_was_forbidden(&plane);
    assert!(plane.account_names("b").is_empty());
    for beyond in [
        "namespace: b, resource: serviceaccounts",
        "resource: namespaces",
        "namespace: a, resource: secrets",
    ] {
        assert!(!may(&plane, &format!("{beyond}, verb: list")), "{beyond}");
    }
}

/// Each new replica has to become ready beside the old one, which leads until it is stopped.
#[test]
fn every_value_can_change_in_a_rolling_update() {
    let plane = plane_with_a_role();
    let mut replica = run_pod(&plane, &install(&plane, "webhook: {enabled: false}"), "");
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    for name in ["tls/tls.crt", "tls/ca.crt", "registry-ca/ca.crt"] {
        plane.files.write(name, issued.cert.pem());
    }
    plane.files.write("tls/tls.key", issued.signing_key.serialize_pem());
    plane.files.write("signing/key", plane.files.read("signing.key"));
    plane.files.write("registry/.dockerconfigjson", "{}");
    let hooked = "policy: {spec: {settings: {rules: [{accounts: [{name: '*', imagePullSecrets: [r]}]}]}}}, webhook";
    let upgrades = [
        format!("{hooked}: {{enabled: true}}"),
        format!("{hooked}: {{enabled: true, protection: deny, tlsSecret: mine}}"),
        format!("{hooked}: {{enabled: true}}, namespaces: [a]"),
        "namespaces: [a, b], allowedRoles: [ClusterRole/edit], tokenController: {keySecret: k}".to_owned(),
        "policy: {name: other}, webhook: {enabled: false}, confineSecrets: false, registry: {credentialsSecret: c, caConfigMap: a}".to_owned(),
        "replicas: 1, logFormat: text, extraArgs: [--workers=2], image: {tag: next, pullPolicy: Always},
         imagePullSecrets: [{name: p}], resources: {limits: {memory: 2Gi}}, priorityClassName: high,
         podAnnotations: {a: b}, nodeSelector: {a: b}, tolerations: [{operator: Exists}]".to_owned(),
    ];
    for values in upgrades {
        replica.wait_for_metric(&["leader_election_master_status"], 1.0);
        helm(&plane, "upgrade", &values).exits(0);
        let next = run_pod(&plane, &pod_spec(&plane), "");
        assert_eq!(next.metric(&["leader_election_master_status"]), 0.0, "{values}");
        assert_eq!(std::mem::replace(&mut replica, next).stop(Signal::TERM), Some(0), "{values}");
        replica.wait_for_metric(&["leader_election_master_status"], 1.0);
        plane.wait_for_account("a", "default");
        plane.delete_account("a", "default");
        plane.wait_for_account("a", "default");
        if values.starts_with(hooked) {
            wait_until_amended(&plane, "a");
        }
    }
}

#[test]
fn the_image_does_the_main_job_and_finds_the_api_server_by_name() {
    let (plane, work) = (Plane::start(), Workspace::on_disk());
    install(&plane, "");
    let deploy = repository().join("host/deploy");
    Outcome::of(
        tool("bash")
            .arg(deploy.join("stage-image"))
            .arg(sakeeper_binary())
            .arg(work.path("context")),
        b"",
    )
    .exits(0);
    work.write("account/token", token(&plane));
    work.write("account/namespace", HOME);
    work.write("account/ca.crt", plane.files.read("certs/apiserver.crt"));
    work.write("trust.json", std::fs::read(deploy.join("buildah-trust.json")).unwrap());
    let buildah = |arguments: &str| {
        let mut command = tool("buildah");
        command
            .args(["--storage-driver", "vfs", "--root"])
            .arg(work.path("store"))
            .arg("--runroot")
            .arg(work.path("run"));
        command
            .args(arguments.split_whitespace())
            .current_dir(work.dir())
            .env("BUILDAH_ISOLATION", "chroot");
        command.env("CONTAINERS_HELPER_BINARY_DIR", repository().join(".tools/env/lib/podman"));
        Outcome::of(&mut command, b"").exits(0)
    };
    work.write("Containerfile", std::fs::read(deploy.join("Containerfile")).unwrap());
    buildah("build --signature-policy trust.json --file Containerfile --tag sakeeper context");
    buildah("from --signature-policy trust.json --pull=never --name job --ulimit nofile=1024:1024 --ulimit nproc=4096:4096
             --add-host kubernetes.default.svc:127.0.0.1 sakeeper");
    let image = buildah("inspect --type image sakeeper").json()["OCIv1"]["config"].take();
    assert_eq!(image["User"], "65532:65532");
    plane.create_namespace("a", "");
    buildah(&format!(
        "run --env KUBERNETES_SERVICE_HOST=kubernetes.default.svc
         --env KUBERNETES_SERVICE_PORT={} --env KUBECONFIG= --volume {}:/var/run/secrets/kubernetes.io/serviceaccount:ro
         job -- {} run --once --policy-name default",
        plane.port,
        work.path("account").display(),
        image["Entrypoint"][0].as_str().unwrap(),
    ));
    assert_eq!(plane.account_names("a"), ["default"]);
}
