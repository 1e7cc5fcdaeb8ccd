//! A registry's entry in a Docker config file.

use super::error::{RegistryError, Result};
use super::options::RegistryOptions;
use crate::files;
use crate::text::decode;
use crate::thread::on_own_thread;
use anyhow::bail;
use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use std::env::var_os;
use std::path::{Path, PathBuf};

/// Docker writes the first of these for Docker Hub, and podman the second.
const HUB_KEYS: [&str; 2] = ["https://index.docker.io/v1/", "docker.io"];

#[derive(Debug, PartialEq)]
pub enum Credential {
    None,
    Found(DockerCredential),
    /// The repository may be public, so this is no error yet.
    HelperFailed(String),
}

pub fn is_docker_hub(registry: &str) -> bool {
    ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&registry)
}

/// On a thread of its own, because a helper is a program, which may never end.
pub async fn find(options: &RegistryOptions, registry: &str) -> Result<Credential> {
    let Some(file) = options.registry_config.clone().or_else(default_config_file) else {
        return Ok(Credential::None);
    };
    let registry = registry.to_owned();
    let look_up = move || {
        entry_in_file(&file, &registry).map_err(|why| {
            RegistryError::Setup(format!("the Docker config file {}: {why}", file.display()))
        })
    };
    match tokio::time::timeout(options.registry_timeout, on_own_thread(look_up)).await {
        Ok(found) => found.map_err(RegistryError::setup)?,
        Err(_) => {
            Ok(Credential::HelperFailed("it did not answer within --registry-timeout".into()))
        }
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

fn entry_in_file(file: &Path, registry: &str) -> anyhow::Result<Credential> {
    entry(&decode(&files::read(file)?)?, registry)
}

fn entry(config: &str, registry: &str) -> anyhow::Result<Credential> {
    let keys = if is_docker_hub(registry) { &HUB_KEYS[..] } else { &[registry] };
    let mut outcome = Credential::None;
    for key in keys {
        let failure = match docker_credential::get_credential_from_reader(config.as_bytes(), key) {
            Ok(credential) => return Ok(Credential::Found(credential)),
            Err(Error::ConfigReadError) => bail!("it is not valid JSON"),
            Err(Error::CredentialDecodingError) => bail!("`auth` is not USER:PASSWORD in base64"),
            Err(Error::CredentialMismatchError) => {
                bail!("`auth` differs from `username` and `password`; keep one");
            }
            Err(Error::NoCredentialConfigured | Error::ConfigNotFound) => continue,
            // The helper protocol has only this text to say that there are none.
            Err(Error::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => continue,
            Err(Error::HelperFailure { helper, stdout, stderr }) => {
                // The protocol has errors on standard output, where an answer with a secret also goes.
                let mut lines: Vec<&str> = stderr.lines().collect();
                if !stdout.contains('{') {
                    lines.extend(stdout.lines());
                }
                format!("{helper}: {}", lines.join(" "))
            }
            Err(Error::MalformedHelperResponse) => "its answer has no Username and Secret".into(),
            Err(Error::HelperCommunicationError) => {
                "it could not be run; put the docker-credential-NAME of credHelpers or credsStore on PATH".into()
            }
        };
        outcome = Credential::HelperFailed(failure);
    }
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn docker_hub_is_found_under_each_tools_key_and_for_no_other_registry() {
        let expected =
            Credential::Found(DockerCredential::UsernamePassword("u".into(), "p".into()));
        for key in
            ["https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io"]
        {
            let config = format!(r#"{{"auths": {{"{key}": {{"auth": "dTpw"}}}}}}"#);
            for registry in ["docker.io", "index.docker.io", "registry-1.docker.io"] {
                assert_eq!(entry(&config, registry).unwrap(), expected, "{key} {registry}");
            }
            assert_eq!(entry(&config, "docker.io.example.com").unwrap(), Credential::None);
        }
    }
}
