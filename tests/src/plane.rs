//! One etcd and one kube-apiserver.

use crate::process::{Process, Signal};
use crate::sakeeper::serial;
use crate::tools::{free_port, tool};
use crate::{Api, Outcome, Workspace, wait_until};
use serde_json::{Value, json};
use std::process::Command;

/// Each user's token is their name. Only `limited` is not an administrator.
const USERS: &str = "admin,admin,1,system:masters
sakeeper,sakeeper,2,system:masters
standby,standby,3,system:masters
peer,system:kube-controller-manager,4,system:masters
limited,limited,5
";

/// The API server's own record of what sakeeper asked, whoever it runs as.
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [admin, system:apiserver, system:kube-controller-manager]}
  - {level: Request}
";

pub const WITH_AUDIT_LOG: [&str; 2] =
    ["--audit-policy-file=audit-policy.yaml", "--audit-log-path=audit.log"];

pub struct Plane {
    pub api: Api,
    pub port: u16,
    flags: Vec<String>,
    // Dropped in this order: the folder goes last.
    server: Option<Process>,
    etcd: Process,
    pub etcd_url: String,
    pub files: Workspace,
}

impl std::ops::Deref for Plane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Plane {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With an audit log, and these flags for the API server.
    pub fn start_with(flags: &[&str]) -> Self {
        // The server's own certificate would be RSA, which takes it a fifth of its start to make.
        let (files, names) =
            (Workspace::new(), ["127.0.0.1", "kubernetes", "kubernetes.default.svc"]);
        let issued = rcgen::generate_simple_self_signed(names.map(String::from)).unwrap();
        files.write("certs/apiserver.crt", issued.cert.pem());
        files.write("certs/apiserver.key", issued.signing_key.serialize_pem());
        Self::launch(files, &[&WITH_AUDIT_LOG, flags].concat())
    }

    pub fn launch(files: Workspace, flags: &[&str]) -> Self {
        Self::launch_at("127.0.0.1", free_port(), files, flags)
    }

    /// `flags` have to make the server listen on `host`, unless that is 127.0.0.1.
    pub fn launch_at(host: &str, port: u16, files: Workspace, flags: &[&str]) -> Self {
        files.write("tokens.csv", USERS);
        files.write("audit-policy.yaml", AUDIT_POLICY);
        let key = rcgen::KeyPair::generate().unwrap();
        files.write("signing.key", key.serialize_pem());
        files.write("signing.pub", key.public_key_pem());
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let etcd = start_etcd(&files, &etcd_url, "etcd");
        let api = Api::new(format!("https://{host}:{port}"), "admin");
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut plane = Self { api, port, flags, server: None, etcd, etcd_url, files };
        plane.start_server();
        if let Ok(expected) = std::env::var("EXPECT_KUBERNETES") {
            assert_eq!(plane.get("/version").unwrap()["gitVersion"], expected);
        }
        plane.kubeconfig("sakeeper");
        plane
    }

    pub fn start_server(&mut self) {
        let mut command = tool("kube-apiserver");
        command.current_dir(self.files.dir()).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // A call to a Service then goes to its pods or fails, and never leaves this machine.
            "--enable-aggregator-routing",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=signing.pub",
            "--service-account-signing-key-file=signing.key",
        ]);
        let mut server =
            Process::spawn(command.args(&self.flags), &self.files.path("apiserver.log"));
        server.talkative = false;
        wait_until("the API server is ready", || {
            server.assert_running();
            self.etcd.assert_running();
            let system = ["default", "kube-system", "kube-public", "kube-node-lease"];
            let mut paths = system.iter().map(|name| format!("/api/v1/namespaces/{name}"));
            self.api.answers("/readyz") && paths.all(|path| self.api.answers(&path))
        });
        self.server = Some(server);
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.server.iter().chain([&self.etcd])
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    pub fn back_up_etcd(&self) {
        self.etcdctl(&["--endpoints", &self.etcd_url, "snapshot", "save", "etcd.snapshot"]);
    }

    /// Goes back to the backup, and restarts the API server.
    pub fn restore_etcd(&mut self) {
        self.kill_server();
        self.restore_only_etcd();
        self.start_server();
    }

    pub fn restore_only_etcd(&mut self) {
        self.etcd.stop(Signal::KILL);
        let folder = format!("etcd-{}", serial());
        self.etcdctl(&["snapshot", "restore", "etcd.snapshot", "--data-dir", &folder]);
        self.etcd = start_etcd(&self.files, &self.etcd_url, &folder);
    }

    fn etcdctl(&self, arguments: &[&str]) {
        Outcome::of(tool("etcdctl").current_dir(self.files.dir()).args(arguments), b"").exits(0);
    }

    /// Writes the kubeconfig of one of the static users.
    pub fn kubeconfig(&self, user: &str) -> String {
        self.kubeconfig_for(user, &self.api.server, json!({"token": user}))
    }

    pub fn kubeconfig_for(&self, name: &str, server: &str, user: Value) -> String {
        self.kubeconfig_trusting("certs/apiserver.crt", name, server, user)
    }

    /// `authority` is a file in the plane's folder.
    pub fn kubeconfig_trusting(
        &self,
        authority: &str,
        name: &str,
        server: &str,
        user: Value,
    ) -> String {
        let authority = self.files.path(authority);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        });
        self.files.write(&format!("{name}.kubeconfig"), config.to_string())
    }

    /// The real kube-controller-manager, with only these controllers.
    pub fn controller_manager(&self, controllers: &str, flags: &[&str]) -> Process {
        let controllers = format!("--controllers={controllers}");
        self.component("kube-controller-manager", &[&[controllers.as_str()], flags].concat())
    }

    /// Another program of the control plane, such as kube-scheduler.
    pub fn component(&self, program: &str, flags: &[&str]) -> Process {
        let mut command = tool(program);
        command.current_dir(self.files.dir()).args([
            "--kubeconfig",
            &self.kubeconfig("peer"),
            "--secure-port=0",
            "--leader-elect=false",
        ]);
        let mut process = Process::spawn(command.args(flags), &self.files.fresh_path(program));
        process.talkative = false;
        process
    }

    /// kubectl or helm, as the administrator.
    pub fn admin_tool(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.env("KUBECONFIG", self.kubeconfig("admin")).env("HOME", self.files.dir());
        command.current_dir(self.files.dir());
        command
    }

    /// Every call in the audit log. A watch is there from the moment it opens.
    pub fn audit(&self) -> Vec<Value> {
        let log = std::fs::read(self.files.path("audit.log"))
            .expect("there is no audit log, so nothing shows what was written");
        // The server may be in the middle of the last line.
        let lines = log.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.map(|line| serde_json::from_slice(line).expect("the audit log is damaged")).collect()
    }

    /// Attempts to write accounts, bindings and Secrets outside Kubernetes' own namespaces, in order, as
    /// in `create serviceaccounts a/default 201`.
    pub fn writes(&self) -> Vec<String> {
        self.writes_to(&["serviceaccounts", "rolebindings", "secrets"])
    }

    /// The same for these resources. A dry run is no write.
    pub fn writes_to(&self, resources: &[&str]) -> Vec<String> {
        let describe = |call: &Value| {
            let object = &call["objectRef"];
            let [verb, resource, namespace, name] =
                [&call["verb"], &object["resource"], &object["namespace"], &object["name"]]
                    .map(|field| field.as_str().unwrap_or_default());
            let is_dry_run = call["requestURI"].as_str().unwrap().contains("dryRun=All");
            let counts = !["get", "list", "watch"].contains(&verb)
                && !is_dry_run
                && resources.contains(&resource)
                && !is_system(namespace);
            counts.then(|| {
                format!("{verb} {resource} {namespace}/{name} {}", call["responseStatus"]["code"])
            })
        };
        self.audit().iter().filter_map(describe).collect()
    }

    /// The writes, sorted, that happen during `action` and until the controller has settled.
    pub fn writes_after(
        &self,
        controller: &crate::Controller,
        action: impl FnOnce(),
    ) -> Vec<String> {
        let before = self.writes().len();
        action();
        controller.settle(self);
        let mut writes = self.writes().split_off(before);
        writes.sort();
        writes
    }
}

fn start_etcd(files: &Workspace, url: &str, folder: &str) -> Process {
    let mut etcd = tool("etcd");
    etcd.current_dir(files.dir()).env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
        &format!("--data-dir={folder}"),
        "--unsafe-no-fsync",
        // It is alone, and would wait up to a second before it elects itself.
        "--heartbeat-interval=10",
        "--election-timeout=100",
        &format!("--listen-client-urls={url}"),
        &format!("--advertise-client-urls={url}"),
        &format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()),
    ]);
    let mut etcd = Process::spawn(&mut etcd, &files.path("etcd.log"));
    etcd.talkative = false;
    etcd
}

pub fn is_system(namespace: &str) -> bool {
    namespace == "default" || namespace.starts_with("kube-")
}
