//! Finds and reads the kubeconfig by client-go's rules.
//!
//! kube 5.3's loader fails on a missing file in the list, takes an empty value for a set one, needs
//! a scheme on the server, and chooses proxies differently.

use super::credentials::{Credentials, Plugin};
use super::proxy;
use crate::document::yaml;
use crate::model::with_causes;
use base64::prelude::*;
use kube::Config;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// In each list: what an entry holds, and its fields that are paths.
const LISTS: [(&str, &str, &[&str]); 3] = [
    ("contexts", "context", &[]),
    ("clusters", "cluster", &["/certificate-authority"]),
    ("users", "user", &["/client-certificate", "/client-key", "/tokenFile", "/exec/command"]),
];

pub fn load(
    explicit: Option<&Path>,
    context: Option<&str>,
) -> Result<(Config, Credentials), String> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let is_chosen = explicit.is_some() || listed.is_some();
    let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let paths: Vec<PathBuf> = match (explicit, listed) {
        (Some(file), _) => vec![file.to_owned()],
        (None, Some(list)) => env::split_paths(&list).collect(),
        (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    let mut files = Vec::new();
    for path in &paths {
        match crate::files::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && explicit.is_none() => {}
            // A pod's user often may not enter the image's home.
            Err(_) if is_in_pod && !is_chosen => {}
            read => {
                let parsed =
                    read.map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes, path));
                files.extend(parsed.map_err(|why| format!("{}: {why}", path.display()))?);
            }
        }
    }
    // Of several files, the first that has a thing wins.
    let find = |list: usize, name: &Value| {
        let (list, key, _) = LISTS[list];
        let mut entries = files.iter().filter_map(|file| file[list].as_array()).flatten();
        let found = entries.find(|entry| entry["name"] == *name).map(|entry| &entry[key]);
        found.ok_or(format!("it has no {key} {name}"))
    };
    let current = files.iter().find_map(|file| file["current-context"].as_str());
    let Some(name) = context.or(current) else {
        if explicit.is_none() && is_in_pod {
            let mut config = Config::incluster().map_err(|error| with_causes(&error))?;
            let credentials = Credentials::take_from(&mut config.auth_info, None);
            return Ok((config, credentials));
        }
        let looked = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
        return Err(format!("no current-context is set in {looked}, or there is no such file"));
    };
    let context = find(0, &name.into())?;
    connect(
        context,
        find(1, &context["cluster"])?,
        find(2, &context["user"]).unwrap_or(&Value::Null),
    )
}

fn parse(bytes: &[u8], path: &Path) -> Result<Vec<Value>, String> {
    let mut documents = yaml::documents(bytes)?;
    for document in &mut documents {
        if !document.is_object() {
            return Err("it is not a kubeconfig".to_owned());
        }
        drop_empty(document);
        for (list, key, paths) in LISTS {
            for entry in document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                for field in paths {
                    // A command without a slash is looked for on PATH.
                    if let Some(Value::String(text)) = entry.pointer_mut(&format!("/{key}{field}"))
                        && (text.contains('/') || !field.starts_with("/exec"))
                    {
                        *text = path.with_file_name("").join(&*text).display().to_string();
                    }
                }
            }
        }
    }
    Ok(documents)
}

/// To client-go, an empty value is an absent one.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && *value != "");
            fields.values_mut().for_each(drop_empty);
        }
        _ => {}
    }
}

fn connect(
    context: &Value,
    cluster: &Value,
    user: &Value,
) -> Result<(Config, Credentials), String> {
    let text = |key: &str| cluster[key].as_str();
    let authority = match (text("certificate-authority-data"), text("certificate-authority")) {
        (Some(data), _) => {
            let decoded = BASE64_STANDARD.decode(data.replace(['\n', '\r'], ""));
            Some(decoded.map_err(|_| "certificate-authority-data is not base64")?)
        }
        (_, Some(file)) => {
            Some(crate::files::read(file.as_ref()).map_err(|why| format!("{file}: {why}"))?)
        }
        _ => None,
    };
    let is_insecure = cluster["insecure-skip-tls-verify"] == true;
    let server = text("server").ok_or("the cluster has no server")?;
    let server = if server.contains("://") { server.into() } else { format!("http://{server}") };
    let url = url::Url::parse(&server).map_err(|why| format!("server {server:?}: {why}"))?;
    let mut user = user.as_object().cloned().unwrap_or_default();
    // As with kubectl, a server without TLS gets no credentials. It is still told whom to impersonate.
    if url.scheme() != "https" {
        user.retain(|key, _| key == "as" || key.starts_with("as-"));
    }

    let mut config =
        Config::new(server.parse().map_err(|why| format!("server {server:?}: {why}"))?);
    config.default_namespace = context["namespace"].as_str().unwrap_or("default").to_owned();
    config.accept_invalid_certs = is_insecure;
    config.tls_server_name = text("tls-server-name").map(str::to_owned);
    if let Some(pem) = &authority {
        let all = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec());
        config.root_cert = Some(Vec::from_iter(all)).filter(|all| !all.is_empty());
        config.root_cert.as_ref().ok_or("the certificate authority has no certificate in PEM")?;
    }
    let through = text("proxy-url")
        .map(str::to_owned)
        .or_else(|| proxy::for_server(&url, |name| env::var(name).ok()));
    // The error leaves out the URL, which may hold a password.
    config.proxy_url =
        through.map(|url| url.parse().map_err(|_| "the proxy's URL is not valid")).transpose()?;

    let has_certificate =
        ["client-certificate", "client-certificate-data"].iter().any(|key| user.contains_key(*key));
    let plugin = user.remove("exec").filter(|_| !has_certificate).map(|exec| {
        let mut about = json!({"server": server, "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem))});
        for key in ["tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"] {
            about[key] = cluster[key].clone();
        }
        let mut extensions = cluster["extensions"].as_array().into_iter().flatten();
        let extension = extensions.find(|it| it["name"] == "client.authentication.k8s.io/exec");
        about["config"] = extension.map(|it| it["extension"].clone()).unwrap_or_default();
        yaml::typed::<Plugin>(&exec, "user.exec").map(|plugin| Plugin { cluster: about, ..plugin })
    });
    config.auth_info = yaml::typed(&user.into(), "user")?;
    let credentials = Credentials::take_from(&mut config.auth_info, plugin.transpose()?);
    Ok((config, credentials))
}
