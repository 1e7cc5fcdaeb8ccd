//! Which proxy the environment names for a server, by the rules of Go's `httpproxy`.

use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use url::{Host, Url};

pub fn for_server(server: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| {
        let non_empty = |name: &str| variable(name).filter(|value| !value.is_empty());
        non_empty(&name.to_ascii_uppercase()).or_else(|| non_empty(name))
    };
    let proxy = either_case(&format!("{}_proxy", server.scheme()))?;
    let no_proxy = either_case("no_proxy").unwrap_or_default();
    let is_local = server.domain() == Some("localhost")
        || ip_address(server).is_some_and(|ip| ip.is_loopback());
    if is_local || no_proxy.split(',').any(|entry| exempts(entry, server)) {
        return None;
    }
    Some(if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(entry: &str, server: &Url) -> bool {
    let entry = entry.trim().to_ascii_lowercase();
    let ip = ip_address(server);
    let Some(port) = server.port_or_known_default() else { return true };
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    if let Ok(address) = entry.parse::<IpAddr>() {
        return ip == Some(address);
    }
    if let Ok(address) = entry.parse::<SocketAddr>() {
        return ip == Some(address.ip()) && port == address.port();
    }
    let (name, only_port) = entry.split_once(':').unwrap_or((&entry, ""));
    let is_port_covered = only_port.is_empty() || only_port == port.to_string();
    is_port_covered && server.domain().is_some_and(|domain| covers_domain(name, domain))
}

/// `example` covers itself and its subdomains; `.example` and `*.example` only the subdomains.
fn covers_domain(name: &str, domain: &str) -> bool {
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => domain.ends_with(&format!(".{parent}")),
        None => domain == name || (!name.is_empty() && domain.ends_with(&format!(".{name}"))),
    }
}

fn ip_address(server: &Url) -> Option<IpAddr> {
    match server.host()? {
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some(IpAddr::V4(ip)),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_takes_names_addresses_networks_and_ports() {
        for (no_proxy, server, is_direct) in [
            ("", "localhost", true),
            ("", "127.0.0.9", true),
            ("", "[::1]", true),
            (",", "k8s.example", false),
            ("a, *", "192.0.2.1", true),
            ("Example", "k8s.example", true),
            ("example", "example", true),
            ("example", "anexample", false),
            (".example", "example", false),
            ("*.example", "k8s.example", true),
            ("k8s.example:443", "k8s.example", true),
            ("k8s.example:80", "k8s.example", false),
            ("bad/99,192.0.2.0/24", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1", false),
            ("2001:db8::1", "[2001:db8::1]:6443", true),
            ("2.1", "192.0.2.1", false),
        ] {
            let variable = |name: &str| match name {
                "https_proxy" => Some("proxy:3128".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            };
            let proxy = super::for_server(&format!("https://{server}").parse().unwrap(), variable);
            assert_eq!(
                proxy.as_deref(),
                (!is_direct).then_some("http://proxy:3128"),
                "{no_proxy} {server}"
            );
        }
    }
}
