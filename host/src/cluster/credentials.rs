//! Credentials that change: a token file or an exec plugin, shared by all of a process's clients.
//!
//! kube 5.3 runs a plugin three times for each client, on the calling thread, and does not trim a
//! token file.

use crate::model::printable;
use http::HeaderValue;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a token file is read, and how long before its end a plugin's token is replaced.
const MINUTE: Duration = Duration::from_secs(60);
/// Whatever was issued or went wrong stands this long, so that nothing runs in a loop.
const SECOND: Duration = Duration::from_secs(1);

pub struct Credentials {
    source: Source,
    current: Mutex<Option<Arc<Issued>>>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

enum Source {
    /// kube sends them.
    Fixed,
    /// The path, and a token to fall back on.
    File(String, Option<String>),
    Plugin(Box<Plugin>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    pub api_version: String,
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: Vec<k8s_openapi::api::core::v1::EnvVar>,
    pub install_hint: Option<String>,
    pub interactive_mode: Option<String>,
    #[serde(default)]
    pub provide_cluster_info: bool,
    #[serde(skip)]
    pub cluster: Value,
}

pub struct Issued {
    pub grant: Result<Grant, String>,
    at: Instant,
    renew_after: Duration,
    lasts: Duration,
}

#[derive(Clone, Default, PartialEq)]
pub struct Grant {
    pub token: Option<String>,
    /// A certificate and its key, in PEM.
    pub identity: Option<(String, String)>,
}

impl Credentials {
    /// Takes over what kube would get wrong. As in client-go, a token comes before a plugin.
    pub fn take_from(user: &mut AuthInfo, plugin: Option<Plugin>) -> Self {
        let source = match (user.token_file.take(), plugin) {
            (Some(file), _) => {
                Source::File(file, user.token.take().map(|it| it.expose_secret().into()))
            }
            (None, Some(plugin)) if user.token.is_none() && user.username.is_none() => {
                Source::Plugin(plugin.into())
            }
            _ => Source::Fixed,
        };
        Self { source, current: Mutex::default(), renewing: Arc::default() }
    }

    /// It waits only if there is nothing valid. Before that, renewal runs in the background.
    pub async fn get(self: &Arc<Self>) -> Arc<Issued> {
        loop {
            let current = self.current.lock().clone();
            if current.as_ref().is_none_or(|it| it.at.elapsed() >= it.renew_after)
                && let Ok(turn) = self.renewing.clone().try_lock_owned()
            {
                let this = self.clone();
                tokio::task::spawn_blocking(move || {
                    this.renew();
                    drop(turn);
                });
            }
            match current.filter(|it| it.at.elapsed() < it.lasts) {
                Some(valid) => return valid,
                None => drop(self.renewing.lock().await),
            }
        }
    }

    /// For credentials that the server has rejected.
    pub fn discard(&self, rejected: &Arc<Issued>) {
        self.current.lock().take_if(|it| Arc::ptr_eq(it, rejected) && it.at.elapsed() >= SECOND);
    }

    fn renew(&self) {
        let (grant, renew_after, lasts) = match &self.source {
            Source::Fixed => (Ok(Grant::default()), Duration::MAX, Duration::MAX),
            Source::File(path, fallback) => {
                let token = read_token(path).or_else(|why| fallback.clone().ok_or(why));
                (
                    token.map(|token| Grant { token: Some(token), identity: None }),
                    MINUTE,
                    Duration::MAX,
                )
            }
            Source::Plugin(plugin) => match plugin.run() {
                Ok((grant, lasts)) => {
                    (Ok(grant), lasts.saturating_sub(MINUTE).max(lasts / 2), lasts)
                }
                Err(why) => (Err(printable(&format!("{}: {why}", plugin.command))), SECOND, SECOND),
            },
        };
        let mut current = self.current.lock();
        let left = |it: &Issued| it.lasts.saturating_sub(it.at.elapsed());
        let (grant, renew_after, lasts) = match current.as_deref() {
            _ if grant.is_ok() => (grant, renew_after, lasts),
            // What still works outlasts a renewal that failed.
            Some(old) if old.grant.is_ok() && !left(old).is_zero() => {
                (old.grant.clone(), SECOND * 5, left(old))
            }
            _ => (grant, SECOND, SECOND),
        };
        let [renew_after, lasts] = [renew_after, lasts].map(|time| time.max(SECOND));
        *current = Some(Arc::new(Issued { grant, at: Instant::now(), renew_after, lasts }));
    }
}

impl Grant {
    pub fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.token.as_ref()?)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

fn read_token(path: &str) -> Result<String, String> {
    let bytes = crate::files::read(path.as_ref()).map_err(|error| format!("{path}: {error}"))?;
    let token = Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|it| !it.is_empty());
    token.ok_or(format!("{path} is empty"))
}

impl Plugin {
    /// What it issues, and how long that lasts. The errors quote nothing of its output.
    fn run(&self) -> Result<(Grant, Duration), String> {
        let interactive =
            self.interactive_mode.as_deref() != Some("Never") && std::io::stdin().is_terminal();
        if self.interactive_mode.as_deref() == Some("Always") && !interactive {
            return Err("its interactiveMode is Always, but there is no terminal".to_owned());
        }
        let spec = json!({"interactive": interactive, "cluster": self.provide_cluster_info.then_some(&self.cluster)});
        let info = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec});
        let output = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().map(|it| (&it.name, it.value.as_deref().unwrap_or_default())))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| {
                format!("{error}. {}", self.install_hint.as_deref().unwrap_or("Install it"))
            })?;
        if !output.status.success() {
            return Err(format!("it failed with {}", output.status));
        }
        let answer = crate::document::yaml::documents(&output.stdout)
            .unwrap_or_default()
            .pop()
            .unwrap_or_default();
        let text = |key: &str| {
            answer["status"][key].as_str().filter(|it| !it.is_empty()).map(str::to_owned)
        };
        let grant = Grant {
            token: text("token"),
            identity: text("clientCertificateData").zip(text("clientKeyData")),
        };
        if grant == Grant::default() {
            return Err("it printed no ExecCredential with a token or a certificate".to_owned());
        }
        let Some(end) = text("expirationTimestamp") else { return Ok((grant, Duration::MAX)) };
        let end: jiff::Timestamp =
            end.parse().map_err(|_| "its expirationTimestamp is not a time")?;
        Ok((grant, end.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()))
    }
}
