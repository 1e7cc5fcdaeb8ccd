//! The real binary, run in a folder of its own.

use crate::process::Process;
use crate::tools::{self, free_port};
use crate::{assert_mentions, wait_until};
use serde_json::Value;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use tempfile::TempDir;

static SERIAL: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn serial() -> usize {
    SERIAL.fetch_add(1, Ordering::Relaxed)
}

/// A policy document around a spec, which is a YAML map without its braces.
pub fn document(spec: &str) -> String {
    format!(
        "apiVersion: sakeeper.dev/v1alpha1\nkind: ServiceAccountPolicy\nmetadata: {{name: test}}\nspec: {{{}}}\n",
        spec.replace('\n', " ")
    )
}

/// The flags for a webhook on loopback. They have the longest timeout, so that a busy test
/// machine is not mistaken for an outage.
pub fn serving_at(port: u16) -> String {
    format!(
        "--webhook-address 127.0.0.1:{port} --webhook-url https://127.0.0.1:{port} --webhook-timeout 30s"
    )
}

pub struct Workspace(TempDir);

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl Workspace {
    /// In memory where the system offers that, because etcd lives here too.
    pub fn new() -> Self {
        let roomy = rustix::fs::statvfs("/dev/shm")
            .is_ok_and(|disk| disk.f_bavail * disk.f_frsize > 4 << 30);
        if roomy {
            Self(TempDir::with_prefix_in("sakeeper-", "/dev/shm").unwrap())
        } else {
            Self::on_disk()
        }
    }

    /// For files that will be executed.
    pub fn on_disk() -> Self {
        Self(TempDir::with_prefix("sakeeper-").unwrap())
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn fresh_path(&self, stem: &str) -> PathBuf {
        self.path(&format!("{stem}-{}", serial()))
    }

    /// Replaces a file in one step, as an editor does, and returns its full path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let (path, draft) = (self.path(name), self.fresh_path("draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `policy.yaml`.
    pub fn policy(&self, spec: &str) {
        self.write("policy.yaml", document(spec));
    }

    /// `arguments` are split at spaces. Nothing of the user's environment gets through.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(tools::sakeeper_binary());
        command.args(arguments.split_whitespace()).current_dir(self.dir()).env_clear();
        command.env("HOME", self.dir()).env("KUBECONFIG", self.path("sakeeper.kubeconfig"));
        command.env("SAKEEPER_CACHE_DIR", tools::build_dir().join("module-cache"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments), b"")
    }

    /// Runs it on a pseudo-terminal, at which `typed` is typed.
    pub fn run_on_terminal(&self, arguments: &str, typed: &str) -> Outcome {
        const SPAWN: &str =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let (wrapped, mut python) = (self.command(arguments), tools::tool("python3"));
        python.args(["-c", SPAWN]).env("TERM", "xterm").current_dir(self.dir());
        python.envs(wrapped.get_envs().filter_map(|(key, value)| Some((key, value?))));
        Outcome::of(python.arg(wrapped.get_program()).args(wrapped.get_args()), typed.as_bytes())
    }

    /// Starts `sakeeper run`.
    pub fn spawn(&self, arguments: &str) -> Controller {
        Controller::spawn(self.command(&format!("run --log-level debug {arguments}")), self)
    }

    /// Starts `sakeeper run` and waits until it is ready.
    pub fn start(&self, arguments: &str) -> Controller {
        let controller = self.spawn(arguments);
        controller.wait_until_ready();
        controller
    }
}

/// A command that has ended.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        assert_mentions(&format!("{}{}", self.stdout, self.stderr), parts);
        self
    }

    /// It failed with exactly one message, which has these parts.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        let messages = self.stderr.lines().filter(|line| !line.contains(" INFO ")).count();
        assert_eq!((messages, self.stdout.as_str()), (1, ""), "\n{}", self.stderr);
        self.exits(2).says(parts);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }
}

/// A running `sakeeper run`.
pub struct Controller {
    process: Process,
    admin: String,
    http: reqwest::blocking::Client,
    arguments: Vec<String>,
}

impl std::ops::Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Controller {
    pub fn spawn(mut command: Command, files: &Workspace) -> Self {
        let admin = format!("127.0.0.1:{}", free_port());
        let arguments =
            command.get_args().map(|argument| argument.to_str().unwrap().to_owned()).collect();
        let http = tools::http();
        let process = Process::spawn(
            command.args(["--admin-address", &admin]),
            &files.fresh_path("sakeeper"),
        );
        Self { process, admin, http, arguments }
    }

    /// A page of the admin port; the code is 0 while nothing listens.
    pub fn page(&self, path: &str) -> (u16, String) {
        self.assert_running();
        match self.http.get(format!("http://{}{path}", self.admin)).send() {
            Ok(response) => (response.status().as_u16(), response.text().unwrap()),
            Err(_) => (0, String::new()),
        }
    }

    pub fn wait_until_ready(&self) {
        wait_until("sakeeper is ready", || self.page("/readyz").0 == 200);
    }

    /// The sum of the series whose line has all the parts.
    pub fn metric(&self, parts: &[&str]) -> f64 {
        sum(&self.page("/metrics").1, parts)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, parts: &[&str], value: f64) {
        wait_until(&format!("{parts:?} is {value}"), || self.metric(parts) == value);
    }

    pub fn wait_until_idle(&self) {
        wait_until("the queue is idle", || {
            let page = self.page("/metrics").1;
            let of_accounts = |name| sum(&page, &[name, "\"serviceaccount\""]);
            of_accounts("workqueue_adds_total") > 0.0
                && sum(&page, &["workqueue_depth", "\"serviceaccount"]) == 0.0
                && sum(&page, &["workqueue_unfinished_work_seconds", "\"serviceaccount"]) == 0.0
        });
    }

    /// The values that it was given for a flag, as `--flag VALUE` or as `--flag=VALUE`.
    pub fn values_of(&self, flag: &str) -> Vec<&str> {
        let pairs = self.arguments.windows(2).filter(|pair| pair[0] == flag);
        let joined = self
            .arguments
            .iter()
            .filter_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
        pairs.map(|pair| pair[1].as_str()).chain(joined).collect()
    }

    pub(crate) fn has_flag(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument.split('=').next() == Some(flag))
    }
}

fn sum(page: &str, parts: &[&str]) -> f64 {
    let series = page
        .lines()
        .filter(|line| !line.starts_with('#') && parts.iter().all(|p| line.contains(p)));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
