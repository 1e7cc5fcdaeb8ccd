//! Runs a kubeconfig's exec plugin, and reads the ExecCredential that it prints.

use http::HeaderValue;
use kube::config::{ExecConfig, ExecInteractiveMode};
use sakeeper_engine::document::yaml;
use sakeeper_engine::model::printable;
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::Duration;

pub struct ExecPlugin {
    command: String,
    config: ExecConfig,
    /// What it is told of the cluster, if it asks.
    cluster_info: Value,
}

#[derive(Clone, Default)]
pub struct Credential {
    pub token: Option<String>,
    pub certificate: Option<ClientCertificate>,
}

/// Both are in PEM.
#[derive(Clone, PartialEq)]
pub struct ClientCertificate {
    pub chain: String,
    pub key: String,
}

impl Credential {
    pub fn authorization(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.token.as_ref()?)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

impl ExecPlugin {
    pub fn new(config: ExecConfig, cluster_info: Value) -> Result<Self, String> {
        if config.api_version.is_none() {
            return Err("user.exec: missing field `apiVersion`".to_owned());
        }
        let command = config.command.clone().ok_or("user.exec: missing field `command`")?;
        Ok(Self { command, config, cluster_info })
    }

    /// What it issues, and how long that lasts. The errors quote nothing of its output.
    pub fn run(&self) -> Result<(Credential, Duration), String> {
        let issued = self.output().and_then(|output| read_credential(&output));
        issued.map_err(|why| printable(&format!("{}: {why}", self.command)))
    }

    fn output(&self) -> Result<Vec<u8>, String> {
        let is_interactive = self.is_interactive()?;
        let mut command = Command::new(&self.command);
        command.args(self.config.args.iter().flatten());
        for variable in self.config.env.iter().flatten() {
            if let Some(name) = variable.get("name") {
                command.env(name, variable.get("value").map_or("", String::as_str));
            }
        }
        command.env("KUBERNETES_EXEC_INFO", self.exec_info(is_interactive).to_string());
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        command.stderr(Stdio::inherit());
        let hint = self.config.install_hint.as_deref().unwrap_or("Install it");
        let output = command.output().map_err(|error| format!("{error}. {hint}"))?;
        if !output.status.success() {
            return Err(format!("it failed with {}", output.status));
        }
        Ok(output.stdout)
    }

    fn is_interactive(&self) -> Result<bool, &'static str> {
        let has_terminal = std::io::stdin().is_terminal();
        match self.config.interactive_mode {
            Some(ExecInteractiveMode::Never) => Ok(false),
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                Err("its interactiveMode is Always, but there is no terminal")
            }
            _ => Ok(has_terminal),
        }
    }

    fn exec_info(&self, is_interactive: bool) -> Value {
        let cluster =
            if self.config.provide_cluster_info { &self.cluster_info } else { &Value::Null };
        json!({
            "apiVersion": self.config.api_version,
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive, "cluster": cluster},
        })
    }
}

fn read_credential(output: &[u8]) -> Result<(Credential, Duration), String> {
    let answer = yaml::documents(output).unwrap_or_default().pop().unwrap_or_default();
    let field = |key: &str| {
        answer["status"][key].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let token = field("token");
    let certificate = match (field("clientCertificateData"), field("clientKeyData")) {
        (Some(chain), Some(key)) => Some(ClientCertificate { chain, key }),
        _ => None,
    };
    if token.is_none() && certificate.is_none() {
        return Err("it printed no ExecCredential with a token or a certificate".to_owned());
    }
    let lifetime = match field("expirationTimestamp") {
        Some(end) => time_until(&end).ok_or("its expirationTimestamp is not a time")?,
        None => Duration::MAX,
    };
    Ok((Credential { token, certificate }, lifetime))
}

/// Zero for a time in the past.
fn time_until(timestamp: &str) -> Option<Duration> {
    let end: jiff::Timestamp = timestamp.parse().ok()?;
    Some(end.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}
