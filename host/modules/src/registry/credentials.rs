//! The credentials that a Docker config file has for a repository, in the order to try them.
//!
//! The host's helper in `credHelpers` is first, and then come the matching entries of `auths`.
//! `credsStore` is asked only if there is neither.

use super::error::{RegistryError, Result};
use super::keyring::{is_docker_hub, matching_keys};
use super::options::RegistryOptions;
use crate::files;
use crate::text::decode;
use crate::thread::on_own_thread;
use anyhow::{anyhow, bail};
use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use oci_spec::distribution::Reference;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::env::var_os;
use std::path::{Path, PathBuf};

/// A helper knows Docker Hub by the first of these if Docker logged in, and the second if podman did.
const HUB_SERVERS: [&str; 2] = ["https://index.docker.io/v1/", "docker.io"];

#[derive(Debug, Default, PartialEq)]
pub struct Credentials {
    pub found: Vec<DockerCredential>,
    /// The repository may be public, so this is no error yet.
    pub helper_failure: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Value>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

/// On a thread of its own, because a helper is a program, which may never end.
pub async fn find(options: &RegistryOptions, reference: &Reference) -> Result<Credentials> {
    let Some(file) = options.registry_config.clone().or_else(default_config_file) else {
        return Ok(Credentials::default());
    };
    let reference = reference.clone();
    let look_up = move || {
        find_in_file(&file, &reference).map_err(|why| {
            RegistryError::Setup(format!("the Docker config file {}: {why}", file.display()))
        })
    };
    match tokio::time::timeout(options.registry_timeout, on_own_thread(look_up)).await {
        Ok(found) => found.map_err(RegistryError::setup)?,
        Err(_) => Ok(Credentials {
            found: Vec::new(),
            helper_failure: Some("it did not answer within --registry-timeout".into()),
        }),
    }
}

/// Docker's own, if it exists.
fn default_config_file() -> Option<PathBuf> {
    let folder = match var_os("DOCKER_CONFIG") {
        Some(folder) => PathBuf::from(folder),
        None => PathBuf::from(var_os("HOME")?).join(".docker"),
    };
    let file = folder.join("config.json");
    if file.exists() { Some(file) } else { None }
}

fn find_in_file(file: &Path, reference: &Reference) -> anyhow::Result<Credentials> {
    find_in(&decode(&files::read(file)?)?, reference.registry(), reference.repository())
}

fn find_in(config: &str, registry: &str, repository: &str) -> anyhow::Result<Credentials> {
    // The parser's own message may quote a password.
    let config: Config =
        serde_json::from_str(config).map_err(|_| anyhow!("it is not valid JSON"))?;
    let auths = config.auths.unwrap_or_default();
    let helpers = config.cred_helpers.unwrap_or_default();
    let servers = if is_docker_hub(registry) { &HUB_SERVERS[..] } else { &[registry] };

    let mut credentials = Credentials::default();
    let mut has_helper = false;
    for server in servers {
        if let Some(helper) = helpers.get(*server).filter(|helper| !helper.is_empty()) {
            has_helper = true;
            credentials.ask_helper(helper, server);
        }
    }

    let mut broken_entry = None;
    for key in matching_keys(auths.keys().map(String::as_str), registry, repository) {
        match read_entry(auths.get(key).and_then(Value::as_object)) {
            Ok(Some(credential)) => credentials.add(credential),
            Ok(None) => {}
            Err(why) => broken_entry = Some(anyhow!("{why} (under {key:?})")),
        }
    }
    if let Some(why) = broken_entry {
        if credentials.found.is_empty() {
            return Err(why);
        }
        tracing::warn!("ignoring an entry of the Docker config file: {why}");
    }

    if let Some(store) = config.creds_store.filter(|store| !store.is_empty()) {
        for server in servers {
            if !has_helper && credentials.found.is_empty() {
                credentials.ask_helper(&store, server);
            }
        }
    }
    Ok(credentials)
}

impl Credentials {
    /// A registry may lock an account whose wrong password it gets again and again.
    fn add(&mut self, credential: DockerCredential) {
        if !self.found.contains(&credential) {
            self.found.push(credential);
        }
    }

    fn ask_helper(&mut self, helper: &str, server: &str) {
        let failure = match look_up(&json!({"credsStore": helper}), server) {
            Ok(credential) => return self.add(credential),
            // The helper protocol has only this text to say that there are none.
            Err(Error::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => return,
            Err(Error::HelperFailure { helper, stdout, stderr }) => {
                // The protocol has errors on standard output, where an answer with a secret also goes.
                let mut lines: Vec<&str> = stderr.lines().collect();
                if !stdout.contains('{') {
                    lines.extend(stdout.lines());
                }
                format!("{helper}: {}", lines.join(" "))
            }
            Err(Error::MalformedHelperResponse) => "its answer has no Username and Secret".into(),
            Err(_) => {
                "it could not be run; put the docker-credential-NAME of credHelpers or credsStore on PATH".into()
            }
        };
        self.helper_failure = Some(failure);
    }
}

/// `None` for the empty entry that Docker writes when `credsStore` has the password.
fn read_entry(entry: Option<&Map<String, Value>>) -> anyhow::Result<Option<DockerCredential>> {
    let mut fields = entry.cloned().unwrap_or_default();
    // Some tools write `"auth": ""` beside a username and a password.
    fields.retain(|name, value| name == "password" || *value != "");
    match look_up(&json!({"auths": {"entry": fields}}), "entry") {
        Ok(credential) => Ok(Some(credential)),
        Err(Error::NoCredentialConfigured) => Ok(None),
        Err(Error::CredentialDecodingError) => bail!("`auth` is not USER:PASSWORD in base64"),
        Err(Error::CredentialMismatchError) => {
            bail!("`auth` differs from `username` and `password`; keep one")
        }
        Err(_) => bail!("a field is not a string"),
    }
}

/// The library matches keys by other rules than the kubelet, so it is given one choice at a time.
fn look_up(config: &Value, server: &str) -> std::result::Result<DockerCredential, Error> {
    docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(user: &str) -> DockerCredential {
        DockerCredential::UsernamePassword(user.into(), "p".into())
    }

    fn found(config: &Value, registry: &str) -> Vec<DockerCredential> {
        find_in(&config.to_string(), registry, "org/app").unwrap().found
    }

    #[test]
    fn docker_hub_is_found_under_each_tools_key_and_for_no_other_registry() {
        for key in
            ["https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io"]
        {
            let config = json!({"auths": {key: {"auth": "dTpw"}}});
            for registry in ["docker.io", "index.docker.io", "registry-1.docker.io"] {
                assert_eq!(found(&config, registry), [password("u")], "{key} {registry}");
            }
            assert_eq!(found(&config, "docker.io.example.com"), []);
        }
    }

    #[test]
    fn an_empty_a_broken_or_a_repeated_entry_hides_no_other() {
        let config = json!({"auths": {
            "example.com/org/app": {},
            "example.com/org/": {"auth": "?"},
            "example.com/org": {"auth": "", "identitytoken": "", "username": "org", "password": "p"},
            "example.com": {"auth": "dTpw"},
            "*.com": {"username": "u", "password": "p"},
            "other.com": {"auth": 1},
        }});
        assert_eq!(found(&config, "example.com"), [password("org"), password("u")]);
    }

    #[test]
    fn a_broken_entry_is_named_if_there_is_no_other() {
        let config = r#"{"auths": {"example.com/org": {"auth": "?"}}}"#;
        let error = find_in(config, "example.com", "org/app").unwrap_err().to_string();
        assert!(error.contains("base64") && error.contains("example.com/org"), "{error}");
    }
}
