//! Finds and reads the kubeconfig by client-go's rules, into kube's types.
//!
//! Two of kube 5.3's steps are done here. `Kubeconfig::read_from` reads without a size limit,
//! takes an empty path for the file's folder, and panics on damaged UTF-16.
//! `Config::from_custom_kubeconfig` fails on a `NO_PROXY` that kubectl takes, such as `a,b,`.

use super::credentials::Credentials;
use super::exec_plugin::ExecPlugin;
use super::proxy;
use base64::prelude::*;
use http::HeaderValue;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sakeeper_engine::document::yaml;
use sakeeper_engine::model::with_causes;
use sakeeper_modules::files;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use url::Url;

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
    let mut kubeconfig = Kubeconfig::default();
    for path in &paths {
        let merged = match files::read(path) {
            Ok(bytes) => merge_file(kubeconfig, &bytes, path),
            Err(error) if error.kind() == ErrorKind::NotFound && explicit.is_none() => continue,
            // A pod's user often may not enter the image's home.
            Err(_) if is_in_pod && !is_chosen => continue,
            Err(error) => Err(error.to_string()),
        };
        kubeconfig = merged.map_err(|why| format!("{}: {why}", path.display()))?;
    }
    match context.or(kubeconfig.current_context.as_deref()) {
        Some(context) => for_context(&kubeconfig, context),
        None if explicit.is_none() && is_in_pod => for_own_service_account(),
        None => {
            let paths: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
            let paths = paths.join(", ");
            Err(format!("no current-context is set in {paths}, or there is no such file"))
        }
    }
}

/// Of several files, the first that has an entry wins.
fn merge_file(mut merged: Kubeconfig, bytes: &[u8], path: &Path) -> Result<Kubeconfig, String> {
    for mut document in yaml::documents(bytes)? {
        if !document.is_object() {
            return Err("it is not a kubeconfig".to_owned());
        }
        drop_empty_values(&mut document);
        allow_contexts_without_cluster(&mut document);
        let mut next: Kubeconfig = yaml::typed(&document, "")?;
        resolve_paths(&mut next, path.parent().unwrap_or(path));
        merged = merged.merge(next).map_err(|error| error.to_string())?;
    }
    Ok(merged)
}

/// To client-go, an empty value is an absent one.
fn drop_empty_values(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_values),
        Value::Object(fields) => {
            let is_required = |key: &str| matches!(key, "name" | "extension");
            fields.retain(|key, value| is_required(key) || !(value.is_null() || *value == ""));
            fields.values_mut().for_each(drop_empty_values);
        }
        _ => {}
    }
}

/// `kubectl config set-context` writes such contexts, and kube would refuse the whole file.
fn allow_contexts_without_cluster(document: &mut Value) {
    let Some(Value::Array(entries)) = document.get_mut("contexts") else { return };
    for entry in entries {
        if let Some(Value::Object(context)) = entry.get_mut("context") {
            context.entry("cluster").or_insert("".into());
        }
    }
}

/// A path is relative to the folder of the file that has it.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let resolve = |path: &mut Option<String>| {
        if let Some(path) = path {
            *path = folder.join(&*path).display().to_string();
        }
    };
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
        resolve(&mut cluster.certificate_authority);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        resolve(&mut user.client_certificate);
        resolve(&mut user.client_key);
        resolve(&mut user.token_file);
        // A command without a slash is looked for on PATH.
        if let Some(exec) = &mut user.exec
            && exec.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            resolve(&mut exec.command);
        }
    }
}

fn for_own_service_account() -> Result<(Config, Credentials), String> {
    let mut config = Config::incluster().map_err(|error| with_causes(&error))?;
    let credentials = Credentials::take_from(&mut config.auth_info, None);
    Ok((config, credentials))
}

fn for_context(kubeconfig: &Kubeconfig, name: &str) -> Result<(Config, Credentials), String> {
    let context = kubeconfig.contexts.iter().find(|entry| entry.name == name);
    let context = context.and_then(|entry| entry.context.as_ref());
    let context = context.ok_or_else(|| format!("it has no context {name:?}"))?;
    let cluster = kubeconfig.clusters.iter().find(|entry| entry.name == context.cluster);
    let cluster = cluster.and_then(|entry| entry.cluster.as_ref());
    let cluster = cluster.ok_or_else(|| format!("it has no cluster {:?}", context.cluster))?;
    let user =
        kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    let user = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();

    let (mut config, credentials) = for_cluster(cluster, user)?;
    if let Some(namespace) = &context.namespace {
        config.default_namespace.clone_from(namespace);
    }
    Ok((config, credentials))
}

fn for_cluster(cluster: &Cluster, mut user: AuthInfo) -> Result<(Config, Credentials), String> {
    let authority = certificate_authority(cluster)?;
    let server = cluster.server.as_deref().ok_or("the cluster has no server")?;
    let server = if server.contains("://") { server.into() } else { format!("http://{server}") };
    let url = Url::parse(&server).map_err(|why| format!("server {server:?}: {why}"))?;

    let mut config =
        Config::new(server.parse().map_err(|why| format!("server {server:?}: {why}"))?);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.root_cert = authority.as_deref().map(certificates).transpose()?;
    let from_environment = || proxy::for_server(&url, |name| env::var(name).ok());
    if let Some(proxy) = cluster.proxy_url.clone().or_else(from_environment) {
        // The error leaves out the URL, which may hold a password.
        config.proxy_url = Some(proxy.parse().map_err(|_| "the proxy's URL is not valid")?);
    }

    if url.scheme() != "https" {
        user = only_impersonation(user);
    }
    let has_certificate =
        user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let plugin = match user.exec.take() {
        Some(exec) if !has_certificate => {
            Some(ExecPlugin::new(exec, cluster_info(cluster, &server, authority))?)
        }
        _ => None,
    };
    let credentials = Credentials::take_from(&mut user, plugin);
    // kube would panic on it.
    if let Some(token) = &user.token
        && HeaderValue::from_str(token.expose_secret()).is_err()
    {
        return Err("user.token has a line break or another control character".to_owned());
    }
    config.auth_info = user;
    Ok((config, credentials))
}

/// As with kubectl, a server without TLS gets no credentials. It is still told whom to impersonate.
fn only_impersonation(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// In PEM.
fn certificate_authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = &cluster.certificate_authority_data {
        let decoded = BASE64_STANDARD.decode(data.replace(['\n', '\r'], ""));
        return Ok(Some(decoded.map_err(|_| "certificate-authority-data is not base64")?));
    }
    let Some(file) = &cluster.certificate_authority else { return Ok(None) };
    files::read(file.as_ref()).map(Some).map_err(|why| format!("{file}: {why}"))
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, &'static str> {
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if all.is_empty() {
        return Err("the certificate authority has no certificate in PEM");
    }
    Ok(all)
}

/// The `spec.cluster` of an ExecCredential.
fn cluster_info(cluster: &Cluster, server: &str, authority: Option<Vec<u8>>) -> Value {
    let mut extensions = cluster.extensions.iter().flatten();
    let for_plugin = extensions.find(|entry| entry.name == "client.authentication.k8s.io/exec");
    json!({
        "server": server,
        "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": for_plugin.map(|entry| &entry.extension),
    })
}
