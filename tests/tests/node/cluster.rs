//! A control plane, a registry and one real node, in a network namespace of their own.
//!
//! The node is a virtual machine under software emulation, so it runs anywhere. The API server has
//! the Service address of `kubernetes` and a route to the pods, so neither kube-proxy nor DNS is needed.

use base64::prelude::*;
use rustix::thread::{UnshareFlags, unshare_unsafe};
use sakeeper_tests::plane::WITH_AUDIT_LOG;
use sakeeper_tests::process::Process;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::tools::{build_dir, repository, tool};
use sakeeper_tests::{Outcome, Plane, Workspace, wait_until};
use serde_json::json;
use std::path::PathBuf;

/// Below `private/` it asks for a password. init.sh has these addresses too.
pub const REGISTRY: &str = "192.168.77.1:5000";
pub const CREDENTIALS: &str = "puller:correct-horse";
pub const PODS: &str = "10.244.0.0/24";

pub struct Cluster {
    // Dropped in this order.
    _processes: [Process; 3],
    _registry: (Proxy, Registry),
    pub plane: Plane,
}

impl Cluster {
    pub fn start() -> Self {
        enter_new_network();
        let flags = [
            "--bind-address=0.0.0.0",
            "--advertise-address=192.168.77.1",
            "--kubelet-preferred-address-types=InternalIP",
        ];
        let flags = [&WITH_AUDIT_LOG[..], &flags].concat();
        let plane = Plane::launch_at("10.0.0.1", 443, Workspace::on_disk(), &flags);
        let node = boot_node(&plane);
        let registry = serve_images(&plane.files);
        let manager = plane.controller_manager(
            "*",
            &["--root-ca-file=certs/apiserver.crt", "--node-monitor-grace-period=10m"],
        );
        let scheduler = plane.component("kube-scheduler", &[]);
        wait_until("the node takes pods", || {
            node.assert_running();
            let found = plane.get("/api/v1/nodes/node").unwrap_or_default();
            let mut conditions = found["status"]["conditions"].as_array().into_iter().flatten();
            conditions
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
                && found["spec"]["taints"].is_null()
        });
        Self { _processes: [node, manager, scheduler], _registry: registry, plane }
    }
}

/// Whatever this thread starts from now on is in it too, and it ends with the last of them.
fn enter_new_network() {
    // SAFETY: only unsharing the table of file descriptors is unsafe.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("the node test needs root");
    ip("link set lo up");
    ip("address add 10.0.0.1/32 dev lo");
    ip("tuntap add node mode tap");
    ip("address add 192.168.77.1/24 dev node");
    ip("link set node up");
    ip(&format!("route add {PODS} via 192.168.77.2"));
}

pub fn ip(arguments: &str) {
    Outcome::of(tool("ip").args(arguments.split(' ')), b"").exits(0);
}

fn run(files: &Workspace, program: &str, arguments: &str) {
    let mut command = tool(program);
    command.args(arguments.split_whitespace()).current_dir(files.dir()).env("HOME", files.dir());
    Outcome::of(&mut command, b"").exits(0);
}

/// A file that `make test-node` provides.
fn provided(path: PathBuf) -> String {
    assert!(path.is_file(), "{} is missing; run `make test-node`", path.display());
    path.display().to_string()
}

fn of_the_disk(name: &str) -> String {
    provided(repository().join(".tools/node").join(name))
}

fn boot_node(plane: &Plane) -> Process {
    let files = &plane.files;
    plane.kubeconfig("admin");
    let kubeconfig = plane.kubectl("config view --flatten --raw", "").exits(0).stdout;
    files.write("extra/kubeconfig", kubeconfig);
    files.write("extra/init.sh", include_str!("init.sh"));
    std::fs::copy(tool("kubelet").get_program(), files.path("extra/kubelet")).unwrap();
    run(files, "mkfs.ext4", "-q -d extra extra.img 256M");

    let mut qemu = tool("qemu-system-x86_64");
    qemu.current_dir(files.dir());
    qemu.args("-accel tcg -cpu Westmere -smp 2 -m 3G -nographic -no-reboot".split(' '));
    qemu.args(["-kernel", &of_the_disk("kernel"), "-initrd", &of_the_disk("initrd")]);
    qemu.args(["-append", "root=/dev/vda rw init=/sbin/node-init console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off"]);
    for disk in [of_the_disk("root.img"), "extra.img".to_owned()] {
        qemu.args(["-drive", &format!("file={disk},format=raw,if=virtio,snapshot=on")]);
    }
    qemu.args(["-nic", "tap,ifname=node,script=no,downscript=no,model=virtio-net-pci"]);
    Process::spawn(&mut qemu, &files.path("node.log"))
}

/// The image from `make image`, and one that only sleeps, both as a public and as a private one.
fn serve_images(files: &Workspace) -> (Proxy, Registry) {
    let registry = Registry::start(files);
    let host = &registry.address;
    let image = provided(build_dir().with_file_name("node-image.tar"));
    Outcome::of(tool("crane").args(["push", &image, &format!("{host}/public/sakeeper:1")]), b"")
        .exits(0);

    std::fs::copy(of_the_disk("busybox"), files.path("sleep")).unwrap();
    run(files, "tar", "-cf sleep.tar sleep");
    let sleep = format!("{host}/public/sleep:1");
    run(files, "crane", &format!("append --new_layer sleep.tar --new_tag {sleep}"));
    run(
        files,
        "crane",
        &format!("mutate --entrypoint /sleep,86400 --set-platform linux/amd64 {sleep}"),
    );
    run(files, "crane", &format!("copy {sleep} {host}/private/app:1"));

    let front = Proxy::plain_at(REGISTRY, &registry.url());
    let expected = format!("Basic {}", BASE64_STANDARD.encode(CREDENTIALS));
    front.rule(move |request| {
        let is_known =
            request.headers.get("authorization").is_some_and(|given| *given == *expected);
        if is_known || !request.uri.path().starts_with("/v2/private/") {
            return Action::Forward;
        }
        let challenge = ("www-authenticate", r#"Basic realm="private""#.to_owned());
        Action::Answer(401, vec![challenge], json!({"errors": []}).to_string().into())
    });
    (front, registry)
}
