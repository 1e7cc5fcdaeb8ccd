//! Parsers for flag values.

use crate::model::names::{check_namespace_name, is_object_name};
use std::time::Duration;

/// A duration such as `15s`, of at least a millisecond and at most ten years.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let sane = Duration::from_millis(1)..=Duration::from_secs(10 * 365 * 86400);
    sane.contains(&duration).then_some(duration).ok_or("give between 1ms and 10 years".to_owned())
}

/// `HOST:PORT`, or `:PORT` for every interface, as Kubernetes' own flags allow.
pub fn address(text: &str) -> Result<std::net::SocketAddr, String> {
    let any = || if std::net::UdpSocket::bind("[::]:0").is_ok() { "[::]" } else { "0.0.0.0" };
    let text = if text.starts_with(':') { format!("{}{text}", any()) } else { text.to_owned() };
    let found = std::net::ToSocketAddrs::to_socket_addrs(&text).ok().and_then(|mut all| all.next());
    found.ok_or("write HOST:PORT, such as 127.0.0.1:8080".to_owned())
}

pub fn namespace_name(text: &str) -> Result<String, String> {
    check_namespace_name(text.trim()).map(|()| text.trim().to_owned())
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let name = Some(text).filter(|name| is_object_name(name));
    name.map(str::to_owned).ok_or("a name is lower-case letters, digits, '-' and '.'")
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite()).ok_or("give a number")
}

pub fn registry_host(text: &str) -> Result<String, String> {
    let reference = format!("oci://{text}/r:t").parse::<crate::document::OciRef>().ok();
    let host = reference.map(|it| it.registry).filter(|host| host == text);
    host.ok_or(
        "write the host alone, such as registry.example.com or registry.example.com:5000".into(),
    )
}
