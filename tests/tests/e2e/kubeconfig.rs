//! Whatever kubectl connects with, sakeeper does. kubectl is the judge of each case.

use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

/// Writes `conf/NAME`: the administrator's kubeconfig, with these as its cluster and its user.
fn write(plane: &Plane, name: &str, cluster: &str, user: &str) -> String {
    let mut fields =
        json!({"server": plane.server, "certificate-authority": "../certs/apiserver.crt"});
    fields
        .as_object_mut()
        .unwrap()
        .extend(yaml(&format!("{{{cluster}}}")).as_object().unwrap().clone());
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c", "preferences": {},
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": ""}}],
        "clusters": [{"name": "c", "cluster": fields}],
        "users": [{"name": "u", "user": yaml(&format!("{{{user}}}"))}],
    });
    plane.files.write(&format!("conf/{name}"), config.to_string())
}

/// Whether kubectl and sakeeper can list namespaces. `after` is asked after each.
fn both<T>(plane: &Plane, environment: &[(&str, &str)], after: impl Fn() -> T) -> [(bool, T); 2] {
    let mut kubectl = tool("kubectl");
    kubectl.args(["get", "--raw", "/api/v1/namespaces"]).env_clear().env("HOME", plane.files.dir());
    [(kubectl, 0), (plane.files.command("plan"), 1)].map(|(mut command, success)| {
        command.current_dir(plane.files.dir()).envs(environment.iter().copied());
        let outcome = Outcome::of(&mut command, b"");
        eprintln!("{environment:?}: {}", outcome.stderr);
        (outcome.code == Some(success), after())
    })
}

#[track_caller]
fn assert_agree(plane: &Plane, list: &str, works: bool) {
    assert_eq!(both(plane, &[("KUBECONFIG", list)], || ()), [(works, ()); 2], "{list}");
}

#[test]
fn lists_of_files_empty_values_servers_and_token_files() {
    let plane = Plane::start();
    let (files, port) = (&plane.files, plane.port);
    write(&plane, "good", "", "token: admin");
    write(&plane, "bad", "", "token: wrong");
    files.write("empty", "");
    files.write(
        "unset",
        "{apiVersion: v1, kind: Config, current-context: '', clusters: null, users: null}",
    );
    files.write("broken", "{");
    for (list, works) in [
        ("missing:conf/good", true),
        (":conf/good::conf/good:missing/too", true),
        ("empty:unset:conf/good:conf/bad", true),
        ("conf/bad:conf/good", false),
        ("conf/good:broken", false),
    ] {
        assert_agree(&plane, list, works);
    }
    let plain = Proxy::plain(&plane.server);
    files.write("conf/token", " admin\r\n");
    files.write("conf/blank", "\n");
    for (cluster, user, works) in [
        ("", "tokenFile: token", true),
        ("", "tokenFile: token, token: wrong", true),
        ("", "tokenFile: missing, token: admin", true),
        ("", "tokenFile: blank", false),
        (
            "certificate-authority-data: '', proxy-url: ''",
            "token: admin, tokenFile: '', client-key: ''",
            true,
        ),
        (&format!("server: '{}'", plain.address), "token: admin", false),
        (&format!("server: 'https://127.0.0.1:{port}/'"), "token: admin", true),
        ("certificate-authority: null, insecure-skip-tls-verify: true", "token: admin", true),
        ("certificate-authority: null", "token: admin", false),
        ("tls-server-name: wrong", "token: admin", false),
        ("", "token: admin, as: limited", false),
        ("", "token: admin, as: limited, as-groups: ['system:masters']", true),
    ] {
        write(&plane, "case", cluster, user);
        eprintln!("{cluster} {user}");
        assert_agree(&plane, "conf/case", works);
    }
}

#[test]
fn a_server_without_tls_gets_no_credentials() {
    let (plane, plugin) = (Plane::start(), Plugin::new());
    let (plain, (sent, headers)) = (Proxy::plain(&plane.server), mpsc::channel());
    plain.rule(move |request| {
        let has = |header| request.headers.contains_key(header);
        sent.send((has("authorization"), has("impersonate-user"))).unwrap();
        Action::Forward
    });
    plane.files.write("conf/token", "admin");
    plugin.answer(json!({"token": "admin"}));
    for scheme in ["http://", "HTTP://", ""] {
        for user in
            ["token: admin", "tokenFile: token", "username: a, password: b", &plugin.as_user()]
        {
            let server = format!("server: '{scheme}{}'", plain.address);
            write(&plane, "case", &server, &format!("{user}, as: limited"));
            let seen = || BTreeSet::from_iter(headers.try_iter());
            let expected = (false, BTreeSet::from([(false, true)]));
            let results = both(&plane, &[("KUBECONFIG", "conf/case")], seen);
            assert_eq!(results, [expected.clone(), expected], "{scheme} {user}");
        }
    }
    assert_eq!(plugin.runs(), [""; 0]);
}

/// A proxy that joins every tunnel to the API server, and counts them.
fn tunnel(plane: &Plane) -> (String, Arc<AtomicUsize>) {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), plane.port);
    let (address, count) =
        (listener.local_addr().unwrap().to_string(), Arc::new(AtomicUsize::new(0)));
    let counted = count.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            counted.fetch_add(1, Ordering::Relaxed);
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
                std::thread::spawn(move || {
                    (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                });
            }
        }
    });
    (address, count)
}

#[test]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let plane = Plane::start();
    let (proxy, tunnels) = tunnel(&plane);
    let url = format!("http://{proxy}");
    // This machine too, but by an address that Go does not count as loopback.
    let remote = format!("server: 'https://0.0.0.0:{}', tls-server-name: kubernetes", plane.port);
    write(&plane, "local", "", "token: admin");
    write(&plane, "remote", &remote, "token: admin");
    write(&plane, "proxied", &format!("proxy-url: '{url}'"), "token: admin");
    let with_port = format!("0.0.0.0:{}", plane.port);
    for (file, variables, is_used) in [
        ("local", &[("HTTPS_PROXY", url.as_str())][..], false),
        ("remote", &[("HTTPS_PROXY", &url)], true),
        ("remote", &[("HTTPS_PROXY", ""), ("https_proxy", &proxy)], true),
        ("remote", &[("HTTP_PROXY", &url), ("ALL_PROXY", &url)], false),
        ("remote", &[("HTTPS_PROXY", &url), ("no_proxy", "not/valid, 0.0.0.0/8")], false),
        ("remote", &[("HTTPS_PROXY", &url), ("NO_PROXY", &with_port)], false),
        ("remote", &[("HTTPS_PROXY", &url), ("NO_PROXY", "0.0.0.0:1,.example")], true),
        ("proxied", &[("NO_PROXY", "*")], true),
    ] {
        let file = format!("conf/{file}");
        let environment = [variables, &[("KUBECONFIG", &file)]].concat();
        let results = both(&plane, &environment, || tunnels.swap(0, Ordering::Relaxed) > 0);
        assert_eq!(results, [(true, is_used); 2], "{environment:?}");
    }
}

/// A plugin that notes each run, waits while there is a file `wait`, and prints the file `answer`.
struct Plugin(Workspace);

impl Plugin {
    fn new() -> Self {
        let files = Workspace::on_disk();
        let script = "#!/bin/sh\ncd \"$FOLDER\"; echo \"$1 $KUBERNETES_EXEC_INFO\" >> runs
            while [ -e wait ]; do /bin/sleep 0.1; done; /bin/cat answer\n";
        std::fs::set_permissions(files.write("plugin", script), PermissionsExt::from_mode(0o755))
            .unwrap();
        Self(files)
    }

    fn as_user(&self) -> String {
        format!(
            "exec: {{apiVersion: client.authentication.k8s.io/v1, command: {:?}, args: [hello],
              env: [{{name: FOLDER, value: {:?}}}], interactiveMode: IfAvailable, provideClusterInfo: true}}",
            self.0.path("plugin"),
            self.0.dir()
        )
        .replace('\n', " ")
    }

    fn answer(&self, status: Value) {
        let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        self.0.write("answer", answer.to_string());
    }

    fn runs(&self) -> Vec<String> {
        std::fs::read_to_string(self.0.path("runs"))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }
}

fn in_seconds(seconds: u32) -> String {
    let mut date = tool("date");
    date.args(["-u", "+%FT%TZ", "-d", &format!("{seconds} seconds")]);
    Outcome::of(&mut date, b"").exits(0).stdout.trim().to_owned()
}

#[test]
fn a_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    let (certificate, plugin) = (subject.self_signed(&key).unwrap().pem(), Plugin::new());
    let plane =
        Plane::start_with(&[&format!("--client-ca-file={}", plugin.0.write("ca", &certificate))]);
    write(&plane, "exec", "", &plugin.as_user());
    for status in [
        json!({"token": "admin"}),
        json!({"token": "admin", "expirationTimestamp": in_seconds(3600)}),
        json!({"clientCertificateData": certificate, "clientKeyData": key.serialize_pem()}),
    ] {
        plugin.answer(status);
        let [kubectl, ours] = both(&plane, &[("KUBECONFIG", "conf/exec")], || plugin.runs().len());
        assert_eq!((kubectl.0, ours), (true, (true, kubectl.1 + 1)));
    }
    let [kubectl, ours] = [0, plugin.runs().len() - 1]
        .map(|run| yaml(plugin.runs()[run].strip_prefix("hello ").unwrap()));
    for field in [
        "/apiVersion",
        "/kind",
        "/spec/interactive",
        "/spec/cluster/server",
        "/spec/cluster/certificate-authority-data",
    ] {
        assert_eq!(ours.pointer(field), kubectl.pointer(field), "{field}");
    }
    let before = plugin.runs().len();
    plane.files.start("--kubeconfig conf/exec --leader-elect").settle(&plane);
    assert_eq!(plugin.runs().len(), before + 1);

    plugin.answer(json!({}));
    assert_agree(&plane, "conf/exec", false);
    write(
        &plane,
        "hint",
        "",
        &plugin.as_user().replace("plugin\"", "absent\", installHint: Ask Platform"),
    );
    plane.files.run("plan --kubeconfig conf/hint").refuses(&["absent", "Ask Platform"]);
}

#[test]
fn nothing_waits_for_a_plugin_while_the_token_is_good_and_a_rejected_token_is_replaced() {
    let (plane, plugin) = (Plane::start(), Plugin::new());
    write(&plane, "exec", "", &plugin.as_user());
    // It is renewed when half of this has passed.
    plugin.answer(json!({"token": "sakeeper", "expirationTimestamp": in_seconds(30)}));
    let controller = plane
        .files
        .start("--kubeconfig conf/exec --leader-elect --leader-elect-retry-period 200ms");
    plugin.0.write("wait", "");
    wait_until("it is running again", || plugin.runs().len() == 2);
    let renewals =
        || controller.metric(&["sakeeper_api_requests_total", "update", "leases", "200"]);
    let before = renewals();
    plane.create_namespace("a", "");
    plane.wait_for_account("a", "default");
    wait_until("the Lease is renewed", || renewals() > before);
    assert_eq!((controller.page("/readyz").0, plugin.runs().len()), (200, 2));

    plugin.answer(json!({"token": "revoked"}));
    std::fs::remove_file(plugin.0.path("wait")).unwrap();
    controller.wait_for_line(&["rejected the credentials"]);
    plugin.answer(json!({"token": "standby"}));
    plane.create_namespace("b", "");
    plane.wait_for_account("b", "default");
}
