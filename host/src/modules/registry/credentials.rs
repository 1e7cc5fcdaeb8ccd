//! A registry's entry in a Docker config file.

use super::session::setup;
use super::{RegistryOptions, Result};
use crate::modules::thread::on_own_thread;
use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use std::env::var_os;
use std::path::PathBuf;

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
    let folder = var_os("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(PathBuf::from(var_os("HOME")?).join(".docker")));
    let usual = folder.map(|folder| folder.join("config.json")).filter(|file| file.exists());
    let Some(file) = options.registry_config.clone().or(usual) else { return Ok(Credential::None) };
    let registry = registry.to_owned();
    let look_up = move || {
        let bytes = crate::files::read(&file).map_err(|error| error.to_string());
        let found =
            bytes.and_then(|bytes| entry(&crate::document::yaml::decode(&bytes)?, &registry));
        found.map_err(|why| setup(format!("the Docker config file {}: {why}", file.display())))
    };
    match tokio::time::timeout(options.registry_timeout, on_own_thread(look_up)).await {
        Ok(found) => found.map_err(setup)?,
        Err(_) => {
            Ok(Credential::HelperFailed("it did not answer within --registry-timeout".into()))
        }
    }
}

fn entry(config: &str, registry: &str) -> std::result::Result<Credential, String> {
    let keys = if is_docker_hub(registry) { &HUB_KEYS[..] } else { &[registry] };
    let mut outcome = Credential::None;
    for key in keys {
        let failure = match docker_credential::get_credential_from_reader(config.as_bytes(), key) {
            Ok(credential) => return Ok(Credential::Found(credential)),
            Err(Error::ConfigReadError) => return Err("it is not valid JSON".into()),
            Err(Error::CredentialDecodingError) => return Err("`auth` is not USER:PASSWORD in base64".into()),
            Err(Error::CredentialMismatchError) => {
                return Err("`auth` differs from `username` and `password`; keep one".into());
            }
            Err(Error::NoCredentialConfigured | Error::ConfigNotFound) => continue,
            Err(Error::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => continue,
            Err(Error::HelperFailure { helper, stdout, stderr }) => {
                // The protocol has errors on standard output, where an answer with a secret also goes.
                let said = stderr.lines().chain(stdout.lines().filter(|_| !stdout.contains('{')));
                format!("{helper}: {}", Vec::from_iter(said).join(" "))
            }
            Err(Error::MalformedHelperResponse) => "its answer has no Username and Secret".into(),
            Err(Error::HelperCommunicationError) => {
                "it could not be run; put the docker-credential-NAME of credHelpers or credsStore on PATH".into()
            }
        };
        outcome = Credential::HelperFailed(crate::model::printable(&failure));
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
                assert_eq!(entry(&config, registry).as_ref(), Ok(&expected), "{key} {registry}");
            }
            assert_eq!(entry(&config, "docker.io.example.com"), Ok(Credential::None));
        }
    }
}
