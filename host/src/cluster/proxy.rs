//! Which proxy the environment names for a server, by the rules of Go's `httpproxy`.

use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use url::{Host, Url};

pub fn for_server(server: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| {
        [name.to_ascii_uppercase(), name.to_owned()]
            .iter()
            .find_map(|name| variable(name).filter(|it| !it.is_empty()))
    };
    let proxy = either_case(&format!("{}_proxy", server.scheme()))?;
    let (host, port) = (server.host()?, server.port_or_known_default()?);
    let ip = match host {
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some(IpAddr::V4(ip)),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
    };
    let is_exempt = |entry: &str| {
        let entry = entry.trim().to_ascii_lowercase();
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        if let Ok(address) =
            entry.parse::<IpAddr>().map(|ip| (ip, port).into()).or(entry.parse::<SocketAddr>())
        {
            return (Some(address.ip()), address.port()) == (ip, port);
        }
        let (name, only) = entry.split_once(':').unwrap_or((&entry, ""));
        let is_match = match (name.strip_prefix("*.").or(name.strip_prefix('.')), server.domain()) {
            (Some(parent), Some(domain)) => domain.ends_with(&format!(".{parent}")),
            (None, Some(domain)) => {
                domain == name || (!name.is_empty() && domain.ends_with(&format!(".{name}")))
            }
            (_, None) => false,
        };
        entry == "*" || (is_match && (only.is_empty() || only == port.to_string()))
    };
    let is_local = server.domain() == Some("localhost") || ip.is_some_and(|ip| ip.is_loopback());
    let is_direct =
        is_local || either_case("no_proxy").is_some_and(|list| list.split(',').any(is_exempt));
    (!is_direct).then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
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
